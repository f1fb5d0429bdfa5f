//! `menshen install HOST --mcp`: puts the gateway in front of each server that the host starts, and takes it away again.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use menshen::Gate;
use menshen::policy::{Server, Transport};

use super::Scope;
use super::command::{is_menshen, spelled};
use super::places::Places;
use super::server_lists::{Listed, ServerList};
use crate::commands::mcp::import;
use crate::host::Host;
use crate::output::{complain, say};

/// How many of its words are the gateway's, up to and with `--`.
fn wrapping_of(server: &Listed) -> Option<usize> {
    let [program, command, ..] = server.words.as_slice() else { return None };
    let end = server.words.iter().position(|word| word == "--").filter(|end| end + 1 < server.words.len())?;
    (is_menshen(program) && command == "mcp").then_some(end + 1)
}

/// Each server is started once, so that its tools get entries: the gateway withholds those that have none.
pub fn wrap_servers(gate: &Gate, host: Host, scope: Scope) -> Result<ExitCode> {
    let (places, mut has_failed) = (Places::find(host)?, false);
    let binary = spelled(&env::current_exe().context("cannot find the path of this program")?)?;
    let policy = gate.machine().named_policy.as_deref().map(spelled).transpose()?;
    gate.sound_policy()?;
    let mut lists = ServerList::all_of(host, scope, &places)?;
    for list in &mut lists {
        for index in 0..list.servers.len() {
            let server = &list.servers[index];
            let (name, own_name) = (server.name.clone(), Server::name_like(&server.name));
            if server.words.is_empty() {
                say(format!(
                    "{name} is reached by URL, and stays as it is. The policy's `[servers]` can guard such a server."
                ));
            } else if server.is_disabled {
                say(format!("{name} is switched off, and stays as it is."));
            } else if is_menshen(&server.words[0]) {
                // The binary may have moved. Options that the user has added stay.
                list.restart_with(index, 0, std::slice::from_ref(&binary))?;
                say(format!("{name} is behind the gateway already."));
            } else {
                // An earlier server's entries are in the policy by now.
                let gate = Gate::open(gate.machine().clone(), &places.current)?;
                match import::write(&gate, &as_the_host_starts(server, own_name.clone(), host, &places)) {
                    Ok(done) => say(done),
                    Err(error) => {
                        complain(&error.context(format!("{name} stays as it is")));
                        has_failed = true;
                        continue;
                    }
                }
                let options = ["mcp", "--name", &own_name, "--host", host.name()]
                    .into_iter()
                    .chain(policy.iter().flat_map(|path| ["--policy", path]));
                let words: Vec<_> = [&*binary]
                    .into_iter()
                    .chain(options)
                    .chain(["--", &server.words[0]])
                    .map(str::to_owned)
                    .collect();
                list.restart_with(index, 0, &words)?;
                say(format!("{name} is now behind the gateway, in {}.", list.path().display()));
            }
        }
        list.save()?;
    }
    if lists.iter().all(|list| list.servers.is_empty()) {
        let hint = if scope == Scope::User { " For this project's, add --project." } else { "" };
        say(format!("These settings of {} name no MCP server.{hint}", host.title()));
        return Ok(ExitCode::SUCCESS);
    }
    if scope == Scope::Project {
        say("Those settings now name a path on this machine, so keep the change out of version control.");
    }
    let own: Vec<_> = [
        "MENSHEN_HOME",
        "MENSHEN_STORE",
        "MENSHEN_AUDIT",
        "MENSHEN_AUDIT_KEY",
        "MENSHEN_USER",
        "XDG_CONFIG_HOME",
        "XDG_STATE_HOME",
    ]
    .into_iter()
    .filter(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
    .collect();
    if host == Host::Codex && !own.is_empty() {
        say(format!(
            "Warning: Codex does not pass {} to a server. Add that to each one's `env_vars`.",
            own.join(", ")
        ));
    }
    say(format!("Restart {}.", host.title()));
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn as_the_host_starts(server: &Listed, name: String, host: Host, places: &Places) -> Server {
    let expanded = |text: &String| match host {
        Host::Codex => text.clone(),
        _ => shellexpand::env_with_context_no_errors(text, |name| env::var(name).ok()).into_owned(),
    };
    let folder =
        places.current.join(server.folder.as_deref().unwrap_or_default()).to_string_lossy().into_owned();
    let mut started = Server::of_command(name, server.words.iter().map(expanded).collect(), folder);
    if let Transport::Command { variables, .. } = &mut started.transport {
        variables.extend(server.variables.iter().map(|(name, value)| (name.clone(), expanded(value))));
    }
    started
}

pub fn unwrap_servers(host: Host, scope: Scope) -> Result<ExitCode> {
    let mut freed = Vec::new();
    for mut list in ServerList::all_of(host, scope, &Places::find(host)?)? {
        for index in 0..list.servers.len() {
            let server = &list.servers[index];
            let Some(count) = wrapping_of(server) else { continue };
            freed.push(server.name.clone());
            list.restart_with(index, count, &[server.words[count].clone()])?;
        }
        list.save()?;
    }
    say(match freed.as_slice() {
        [] => "No server is behind the gateway there, so nothing was changed.".to_owned(),
        names => format!(
            "Took the gateway from before {}. Their entries stay in the policy. Restart {}.",
            names.join(", "),
            host.title()
        ),
    });
    Ok(ExitCode::SUCCESS)
}
