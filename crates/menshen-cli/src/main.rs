//! The menshen command: reads the command line and hands over to the module that does the work.
//! An error exits 2, which is also the status that makes an agent host block a call.

mod host;
mod install;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::host::Host;
use crate::install::Scope;

/// A permission layer for AI agents
#[derive(Parser)]
#[command(name = "menshen", version)]
struct Cli {
    /// The policy to use in place of the one in your config folder
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add Menshen's hook to an agent host's settings
    Install(Target),
    /// Take Menshen's hook out of an agent host's settings
    Uninstall(Target),
    /// Prove that the installed hooks answer and block
    Doctor {
        /// Check this host only
        host: Option<Host>,
    },
}

#[derive(Args)]
struct Target {
    /// The agent host
    host: Host,
    /// Change this project's settings in place of your own
    #[arg(long)]
    project: bool,
}

impl Target {
    fn scope(&self) -> Scope {
        if self.project { Scope::Project } else { Scope::User }
    }
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("menshen: {error:#}");
        ExitCode::from(2)
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Command::Install(target) => install::install(target.host, target.scope(), cli.policy.as_deref()),
        Command::Uninstall(target) => install::uninstall(target.host, target.scope()),
        Command::Doctor { host } => install::doctor(host),
    }
}
