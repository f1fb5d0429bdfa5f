//! `menshen mode`: has hooks decide in a second mode beside the host's own. The stricter answer stands.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use menshen::Gate;
use menshen::policy::Mode;

use crate::output::say;

#[derive(Args)]
pub struct Options {
    /// plan, askAll, dontAsk, default or acceptEdits. Without it, shows the mode that is imposed
    #[arg(value_parser = parse, conflicts_with = "clear")]
    mode: Option<Mode>,
    /// Give the mode back to the host
    #[arg(long)]
    clear: bool,
    /// Only this session, as `menshen audit list --json` names it. By default, all your agents
    #[arg(long)]
    session: Option<String>,
}

/// A mistyped mode is an error here, though from a host an unknown one is the default.
pub fn parse(word: &str) -> Result<Mode, String> {
    if word == "auto" { Ok(Mode::of_host(Some(word))) } else { word.parse() }
}

pub fn run(gate: &Gate, options: &Options) -> Result<ExitCode> {
    let session = options.session.as_deref();
    if options.mode.is_some() || options.clear {
        gate.impose_mode(session, options.mode)?;
    }
    let whom = session.map_or_else(|| "Every agent".to_owned(), |session| format!("The session {session}"));
    let modes: Vec<_> = gate.imposed_modes(session)?.iter().map(|mode| mode.as_str()).collect();
    say(match modes.as_slice() {
        [] => format!("{whom} is in the mode that its host sets."),
        _ => format!(
            "{whom} is held to {}, or to its host's mode where that is stricter. `menshen mode --clear` ends this.",
            modes.join(" and ")
        ),
    });
    Ok(ExitCode::SUCCESS)
}
