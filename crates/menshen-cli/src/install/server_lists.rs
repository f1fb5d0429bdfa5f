//! The MCP servers in a host's settings, and changing how one is started. Every other byte of the file stays.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use menshen::text_file::{TextFile, newline_of};
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut};

use super::Scope;
use super::json_text::JsonText;
use super::places::Places;
use super::spec;
use crate::host::Host;

pub struct Listed {
    pub name: String,
    /// The program and its arguments. Empty for a server that is reached by URL.
    pub words: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub folder: Option<String>,
    pub is_disabled: bool,
    /// As a JSON pointer.
    place: String,
}

enum Document {
    Json(JsonText),
    Toml(Box<DocumentMut>),
}

pub struct ServerList {
    file: TextFile,
    document: Document,
    pub servers: Vec<Listed>,
}

fn step(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// Each file that may list servers, with the places in it that do.
fn files_of(host: Host, scope: Scope, places: &Places) -> Vec<(PathBuf, Vec<String>)> {
    let usual = |path: PathBuf| {
        (path, vec![if host == Host::Codex { "/mcp_servers" } else { "/mcpServers" }.to_owned()])
    };
    let is_moved =
        std::env::var_os(spec::of(host).config_variable.0).is_some_and(|folder| !folder.is_empty());
    let claudes = if is_moved {
        places.config.join(".claude.json")
    } else {
        places.config.with_file_name(".claude.json")
    };
    match (host, scope) {
        (Host::Claude, Scope::User) => vec![usual(claudes)],
        // `claude mcp add` keeps a project's servers in the user's file, unless told otherwise.
        (Host::Claude, Scope::Project) => {
            let local = format!("/projects/{}/mcpServers", step(&places.project.to_string_lossy()));
            vec![usual(places.project.join(".mcp.json")), (claudes, vec![local])]
        }
        (Host::Codex, Scope::User) => vec![usual(places.config.join("config.toml"))],
        (Host::Codex, Scope::Project) => vec![usual(places.project.join(".codex/config.toml"))],
        (Host::Gemini, _) => vec![usual(places.settings(scope))],
        (Host::Copilot, Scope::User) => vec![usual(places.config.join("mcp-config.json"))],
        (Host::Copilot, Scope::Project) => {
            [".mcp.json", ".github/mcp.json"].map(|name| usual(places.project.join(name))).into()
        }
    }
}

impl ServerList {
    pub fn all_of(host: Host, scope: Scope, places: &Places) -> Result<Vec<Self>> {
        let open = |(path, lists): (PathBuf, Vec<String>)| {
            let file = TextFile::read(&path).map_err(anyhow::Error::from);
            let list = file.and_then(|file| {
                (!file.text.trim().is_empty()).then(|| Self::read(host, file, &lists)).transpose()
            });
            list.with_context(|| format!("{} cannot be read, and nothing was changed", path.display()))
                .transpose()
        };
        files_of(host, scope, places).into_iter().filter_map(open).collect()
    }

    fn read(host: Host, file: TextFile, lists: &[String]) -> Result<Self> {
        let (document, whole) = match host {
            Host::Codex => (Document::Toml(Box::new(file.text.parse()?)), toml::from_str(&file.text)?),
            _ => {
                let json = JsonText::parse(file.text.clone(), spec::of(host).syntax)?;
                let whole = json.get("").cloned().unwrap_or_default();
                (Document::Json(json), whole)
            }
        };
        let entries =
            lists.iter().filter_map(|list| Some((list, Value::pointer(&whole, list)?.as_object()?)));
        let servers = entries
            .flat_map(|(list, entries)| entries.iter().map(move |(name, entry)| listed(list, name, entry)));
        Ok(Self { servers: servers.collect::<Result<_>>()?, file, document })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Puts `words` in place of the server's program and its first `count` arguments.
    pub fn restart_with(&mut self, index: usize, count: usize, words: &[String]) -> Result<()> {
        let (server, (program, arguments)) =
            (&self.servers[index], words.split_first().context("a command has a program")?);
        let is_left_bare = arguments.is_empty() && server.words.len() == count + 1;
        match &mut self.document {
            Document::Json(json) => {
                let list = format!("{}/args", server.place);
                json.replace(&format!("{}/command", server.place), &json!(program))?;
                let is_last = json
                    .get(&server.place)
                    .and_then(Value::as_object)
                    .and_then(|entry| entry.keys().next_back())
                    .is_some_and(|key| key == "args");
                match json.get(&list) {
                    None => json.append(&server.place, Some("args"), &json!(arguments)),
                    Some(_) if is_left_bare && is_last => json.remove(&list),
                    Some(_) => json.replace_first(&list, count, arguments),
                }
            }
            Document::Toml(toml) => {
                let entry = toml["mcp_servers"][&server.name]
                    .as_table_like_mut()
                    .context("a server is not a table")?;
                let command = entry
                    .get_mut("command")
                    .and_then(|command| command.as_value_mut())
                    .context("a server has no command")?;
                let decor = command.decor().clone();
                *command = program.into();
                *command.decor_mut() = decor;
                let list = entry
                    .entry("args")
                    .or_insert(toml_edit::value(Array::new()))
                    .as_array_mut()
                    .context("`args` is not a list")?;
                // What stands before the first item stays there, and each later one has a space.
                let lead = list.get(0).and_then(|first| first.decor().prefix().cloned()).unwrap_or_default();
                (0..count).for_each(|_| drop(list.remove(0)));
                list.get_mut(0).into_iter().for_each(|first| first.decor_mut().set_prefix(" "));
                arguments.iter().rev().for_each(|word| {
                    list.insert_formatted(0, toml_edit::Value::from(word).decorated(" ", ""))
                });
                list.get_mut(0).into_iter().for_each(|first| first.decor_mut().set_prefix(lead.clone()));
                is_left_bare.then(|| entry.remove("args"));
                Ok(())
            }
        }
    }

    pub fn save(&self) -> Result<bool> {
        Ok(match &self.document {
            Document::Json(json) => self.file.replace(json.text()),
            Document::Toml(toml) => self
                .file
                .replace(&toml.to_string().replace("\r\n", "\n").replace('\n', newline_of(&self.file.text))),
        }?)
    }
}

fn listed(list: &str, name: &str, entry: &Value) -> Result<Listed> {
    let arguments =
        entry.get("args").map_or(Some(Vec::new()), |list| list.is_array().then(|| menshen::texts(list))?);
    let arguments = arguments.with_context(|| format!("the `args` of {name} are not a list of texts"))?;
    let words = entry["command"]
        .as_str()
        .into_iter()
        .flat_map(|program| [program].into_iter().chain(arguments.clone()));
    let variables = entry["env"].as_object().into_iter().flatten();
    Ok(Listed {
        name: name.to_owned(),
        words: words.map(str::to_owned).collect(),
        variables: variables
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect(),
        folder: entry["cwd"].as_str().map(str::to_owned),
        is_disabled: entry["enabled"] == false || entry["disabled"] == true,
        place: format!("{list}/{}", step(name)),
    })
}
