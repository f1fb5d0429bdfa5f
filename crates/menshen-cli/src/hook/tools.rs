//! Each host's own tools, as calls of the built-in ones.

use anyhow::{Result, ensure};
use menshen::Call;
use menshen::policy::files::join;
use serde_json::{Map, Value, json};

use crate::host::Host;

#[derive(Clone, Copy)]
enum Kind {
    Shell,
    Read,
    Write,
    Delete,
    Patch,
    List,
    Glob,
    Grep,
    ReadMany,
    Fetch,
    /// The URLs are somewhere in a prompt.
    FetchFromPrompt,
    WebSearch,
    /// A viewer or an editor, by its `command`.
    Editor,
    Bookkeeping,
}

fn tools_of(host: Host) -> &'static [(Kind, &'static str)] {
    match host {
        Host::Claude => &[
            (Kind::Shell, "Bash Shell Monitor"),
            (Kind::Read, "Read NotebookRead"),
            (Kind::Write, "Write Edit MultiEdit NotebookEdit"),
            (Kind::Delete, "Delete"),
            (Kind::List, "LS"),
            (Kind::Glob, "Glob"),
            (Kind::Grep, "Grep"),
            (Kind::Fetch, "WebFetch"),
            (Kind::WebSearch, "WebSearch"),
            (
                Kind::Bookkeeping,
                "Agent Task ListAgents SendMessage Skill ToolSearch ReportFindings ScheduleWakeup CronList CronDelete \
                 TodoWrite TodoRead TaskCreate TaskGet TaskUpdate TaskList TaskStop TaskOutput BashOutput KillShell \
                 KillBash AskUserQuestion EnterPlanMode ExitPlanMode ListMcpResourcesTool RefreshMcpTools \
                 ReadNotifications ProposeSkills ProposeGoal ShowOnboardingRolePicker OfferChromeSetup",
            ),
        ],
        Host::Codex => &[
            (Kind::Shell, "Bash"),
            (Kind::Patch, "apply_patch"),
            (Kind::Read, "view_image"),
            (
                Kind::Bookkeeping,
                "update_plan get_goal create_goal update_goal request_user_input request_user_input_async tool_search \
                 send_message_to_user_async list_agent_models list_mcp_resources list_mcp_resource_templates \
                 clockcurr_time clocksleep spawn_agent send_input wait_agent close_agent resume_agent \
                 collaborationspawn_agent collaborationlist_agents collaborationsend_message \
                 collaborationfollowup_task collaborationinterrupt_agent collaborationwait_agent",
            ),
        ],
        Host::Gemini => &[
            (Kind::Shell, "run_shell_command"),
            (Kind::Read, "read_file"),
            (Kind::Write, "write_file replace"),
            (Kind::List, "list_directory"),
            (Kind::Glob, "glob"),
            (Kind::Grep, "grep_search search_file_content"),
            (Kind::ReadMany, "read_many_files"),
            (Kind::FetchFromPrompt, "web_fetch"),
            (Kind::WebSearch, "google_web_search"),
            (
                Kind::Bookkeeping,
                "update_topic write_todos enter_plan_mode exit_plan_mode invoke_agent activate_skill ask_user \
                 list_background_processes read_background_output complete_task get_internal_docs list_mcp_resources \
                 tracker_create_task tracker_update_task tracker_get_task tracker_list_tasks tracker_add_dependency \
                 tracker_visualize",
            ),
        ],
        Host::Copilot => &[
            (Kind::Shell, "bash write_bash"),
            (Kind::Read, "view"),
            (Kind::Write, "create edit"),
            (Kind::Editor, "str_replace_editor"),
            (Kind::Patch, "apply_patch"),
            (Kind::Glob, "glob"),
            (Kind::Grep, "grep rg"),
            (Kind::Fetch, "web_fetch"),
            (Kind::WebSearch, "web_search"),
            (
                Kind::Bookkeeping,
                "read_bash stop_bash list_bash skill task read_agent list_agents write_agent sql session_store_sql \
                 fetch_copilot_cli_documentation ask_user report_intent update_todo exit_plan_mode task_complete",
            ),
        ],
    }
}

const PATH: &[&str] = &["file_path", "notebook_path", "absolute_path", "path", "paths", "dir_path"];
const CONTENT: &[&str] = &["content", "file_text", "new_string", "new_str", "new_source"];

/// The argument under any of its spellings. The model writes them all, and could give a harmless value under one
/// that the host ignores.
fn argument(input: &Map<String, Value>, names: &[&str]) -> Result<Option<Value>> {
    let mut values = names.iter().filter_map(|name| input.get(*name)).filter(|value| !value.is_null());
    let first = values.next();
    ensure!(
        values.all(|other| Some(other) == first),
        "the call gives more than one of `{}`",
        names.join("`, `")
    );
    Ok(first.cloned())
}

fn texts(value: Option<&Value>) -> Vec<&str> {
    let items = value.map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    items.unwrap_or_default().iter().filter_map(Value::as_str).collect()
}

pub fn call_of(host: Host, name: &str, input: &Map<String, Value>, mut cwd: String) -> Result<Call> {
    let listed = |host| {
        tools_of(host).iter().find(|(_, names)| names.split_ascii_whitespace().any(|known| known == name))
    };
    // Copilot can send Claude's names.
    let kind = listed(host)
        .or_else(|| listed(Host::Claude).filter(|_| host == Host::Copilot))
        .map(|(kind, _)| *kind);
    let patch = texts(input.get("input").or(input.get("patch")).or(input.get("command"))).concat();
    let kind = match kind {
        Some(Kind::Editor) if input.get("command").is_some_and(|command| command == "view") => {
            Some(Kind::Read)
        }
        Some(Kind::Write) if patch.contains("*** Begin Patch") && argument(input, PATH)?.is_none() => {
            Some(Kind::Patch)
        }
        Some(Kind::Shell) if input.contains_key("ws") && !input.contains_key("command") => None,
        kind => kind,
    };
    let path = || argument(input, PATH);
    let folders =
        || Ok::<_, anyhow::Error>(path()?.filter(|path| *path != json!([])).unwrap_or_else(|| ".".into()));
    let (tool, args) = match kind {
        None | Some(Kind::Bookkeeping) => {
            return Ok(Call {
                tool: name.to_owned(),
                args: input.clone(),
                cwd,
                is_bookkeeping: kind.is_some(),
                ..Call::default()
            });
        }
        Some(Kind::Shell) => {
            let folder_name = if host == Host::Gemini { "dir_path" } else { "working_directory" };
            if let Some(folder) = input
                .get(folder_name)
                .and_then(Value::as_str)
                .filter(|_| host == Host::Gemini || name == "Shell")
            {
                cwd = under(&cwd, folder);
            }
            ("shell", json!({ "command": argument(input, &["command", "input"])? }))
        }
        Some(Kind::Read) => ("read_file", json!({ "path": path()? })),
        Some(Kind::Write | Kind::Editor) => {
            let content = CONTENT.iter().find_map(|name| input.get(*name)?.as_str());
            ("write_file", json!({ "path": path()?, "content": content.unwrap_or_default() }))
        }
        Some(Kind::Delete) => ("delete_file", json!({ "path": path()? })),
        Some(Kind::Patch) => {
            ("apply_patch", json!({ "patch": argument(input, &["command", "input", "patch"])? }))
        }
        Some(Kind::List) => ("list_files", json!({ "path": folders()? })),
        Some(Kind::Glob) => {
            let (folders, pattern) = (folders()?, texts(input.get("pattern")).concat());
            let listed: Vec<_> = texts(Some(&folders))
                .into_iter()
                .map(|folder| under(folder, fixed_folder(&pattern)))
                .collect();
            ("list_files", json!({ "path": listed }))
        }
        Some(Kind::Grep) => {
            let written = texts(input.get(if host == Host::Gemini { "include_pattern" } else { "glob" }));
            let globs = written.iter().flat_map(|globs| globs.split_whitespace());
            let globs: Vec<_> = globs
                .flat_map(|glob| if glob.contains('{') { vec![glob] } else { glob.split(',').collect() })
                .collect();
            (
                "search_files",
                json!({ "path": folders()?, "glob": globs, "ignored": input.get("no_ignore") == Some(&Value::Bool(true)) }),
            )
        }
        Some(Kind::ReadMany) => {
            let patterns = [texts(input.get("include")), texts(input.get("paths"))].concat();
            let roots: Vec<_> = patterns
                .iter()
                .map(|pattern| if has_wildcards(pattern) { fixed_folder(pattern) } else { pattern })
                .collect();
            let globs: Vec<_> =
                patterns.iter().map(|pattern| if has_wildcards(pattern) { pattern } else { "*" }).collect();
            ("search_files", json!({ "path": roots, "glob": globs, "ignored": true }))
        }
        Some(Kind::Fetch) => ("fetch", json!({ "url": input.get("url") })),
        Some(Kind::FetchFromPrompt) => {
            let text = [texts(input.get("prompt")), texts(input.get("url"))].concat().join(" ");
            let urls: Vec<_> = text.split_whitespace().filter(|word| word.contains("://")).collect();
            ("fetch", json!({ "url": if urls.is_empty() { vec![""] } else { urls } }))
        }
        Some(Kind::WebSearch) => ("search", json!({ "query": input.get("query") })),
    };
    let Value::Object(args) = args else { anyhow::bail!("the arguments are not an object") };
    Ok(Call { tool: tool.to_owned(), args, cwd, ..Call::default() })
}

fn under(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { join(folder, path) }
}

fn has_wildcards(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{', '(', '\\'])
}

/// The folder above a pattern's first wildcard. A pattern that can climb out of it may reach anywhere.
fn fixed_folder(pattern: &str) -> &str {
    let (fixed, rest) =
        pattern.split_at(pattern.find(['*', '?', '[', '{', '(', '\\']).unwrap_or(pattern.len()));
    match fixed.rfind('/') {
        _ if rest.contains("..") || rest.contains("{/") || rest.contains(",/") => "/",
        Some(slash) => &pattern[..=slash],
        None => "",
    }
}
