//! The shell command that a host runs as its hook: how it is written,
//! and how it is told from the person's other hooks.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::spec;
use crate::host::Host;

/// Ends the pre-tool command. Exit 2 with a message is the one failure on which every host blocks;
/// after a crash, or with the binary gone, most would run the call.
pub const OR_BLOCK: &str =
    " || { echo 'Menshen could not judge this call. Ask the user to run: menshen doctor' >&2; exit 2; }";

pub struct HookCommand {
    host: Host,
    /// Both are absolute, and quoted for the shell.
    binary: String,
    policy: Option<String>,
}

impl HookCommand {
    pub fn of_this_binary(host: Host, policy: Option<&Path>) -> Result<Self> {
        let binary = env::current_exe().context("cannot find the path of this program")?;
        if let Some(policy) = policy {
            ensure!(
                policy.is_file(),
                "there is no policy at {}, so the hook would block every call. Correct `--policy`.",
                policy.display()
            );
        }
        Ok(Self { host, binary: quote(&binary)?, policy: policy.map(quote).transpose()? })
    }

    pub fn line(&self, event: &str) -> String {
        let spec = spec::of(self.host);
        let mut words = vec![self.binary.as_str(), "hook", self.host.name()];
        if spec.event_in_command {
            words.push(event);
        }
        if let Some(policy) = &self.policy {
            words.extend(["--policy", policy]);
        }
        words.join(" ") + if event == spec.pre_tool_event { OR_BLOCK } else { "" }
    }
}

/// Whether the line calls Menshen's hook for this host, wherever the binary was at the time.
pub fn is_ours(host: Host, line: &str) -> bool {
    let words: Vec<String> = shlex::Shlex::new(line).take(3).collect();
    let [program, subcommand, name] = words.as_slice() else { return false };
    is_menshen(program) && subcommand == "hook" && name == host.name()
}

pub fn is_menshen(program: &str) -> bool {
    Path::new(program).file_name().is_some_and(|program| {
        program.to_string_lossy().starts_with("menshen")
            || env::current_exe().is_ok_and(|this| this.file_name() == Some(program))
    })
}

/// Whether this binary would write exactly that line, so that running it runs nothing else.
pub fn runs_only_this_binary(host: Host, event: &str, line: &str) -> bool {
    HookCommand::of_this_binary(host, policy_of(line).as_deref())
        .is_ok_and(|command| command.line(event) == line)
}

pub fn policy_of(line: &str) -> Option<PathBuf> {
    shlex::Shlex::new(line).skip_while(|word| word != "--policy").nth(1).map(PathBuf::from)
}

fn quote(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&spelled(path)?)?.into_owned())
}

pub fn spelled(path: &Path) -> Result<String> {
    let path = path::absolute(path)?;
    let text = path.to_str().with_context(|| {
        format!("{} is not UTF-8, so a settings file cannot name it. Move it elsewhere.", path.display())
    })?;
    Ok(text.to_owned())
}
