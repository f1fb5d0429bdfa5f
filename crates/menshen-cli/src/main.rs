//! The menshen command: reads the command line and hands over to the module that does the work.
//! An error exits 2, which is also the status that makes an agent host block a call.

mod commands;
mod hook;
mod host;
mod install;
mod output;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};
use menshen::{Gate, Machine};

use crate::commands::{allow, audit, check, init, key, mode, policy, role, serve, session, trust, user};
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
    /// Judge a call without running or recording it. Exits 0 allow, 1 deny, 2 error, 3 ask
    Check(check::Options),
    /// Write the narrowest rule that would have allowed a recorded call
    Allow(allow::Options),
    /// Tighten the mode of running agents
    Mode(mode::Options),
    /// Write a policy to start from
    Init(init::Options),
    /// Accept the allow rules and tools of this workspace's menshen.toml
    Trust(trust::Options),
    /// Check, test, show or change the policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Open the HTTP API
    Serve(serve::Options),
    /// Add, change or list people
    #[command(subcommand)]
    User(user::Command),
    /// Grant or revoke a role's permission
    #[command(subcommand)]
    Role(role::Command),
    /// Print a token with which an agent acts for a user
    Token(session::TokenOptions),
    /// List, end or change agents' sessions
    #[command(subcommand)]
    Session(session::Command),
    /// Manage service keys, and the key that signs tokens
    #[command(subcommand)]
    Key(key::Command),
    /// Read or verify the log
    #[command(subcommand)]
    Audit(audit::Command),
    /// Answer an agent host's event on standard input
    Hook {
        host: Host,
        /// The event's name, where the event has none. By default, the one before a call
        event: Option<String>,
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
    // A hook runs for every call, and building the full parser would be a good part of its time.
    let words: Option<Vec<String>> = env::args_os().skip(1).map(|word| word.into_string().ok()).collect();
    let words: Vec<&str> = words.iter().flatten().map(String::as_str).collect();
    let (words, policy) = match words.as_slice() {
        [words @ .., "--policy", policy] => (words, Some(Path::new(policy))),
        words => (words, None),
    };
    if let ["hook", host, event @ ..] = words
        && let Ok(host) = Host::from_str(host, false)
        && event.len() < 2
        && !event.iter().any(|name| name.starts_with('-'))
    {
        return hook::run(host, event.first().copied(), policy);
    }
    run(Cli::parse()).unwrap_or_else(|error| {
        output::complain(&error);
        ExitCode::from(2)
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    let policy = cli.policy.as_deref();
    let gate = || {
        let here = env::current_dir().context("cannot find the current folder")?;
        Ok::<_, anyhow::Error>(Gate::open(Machine::from_environment(policy)?, &here)?)
    };
    match cli.command {
        Command::Install(target) => install::install(target.host, target.scope(), policy),
        Command::Uninstall(target) => install::uninstall(target.host, target.scope()),
        Command::Doctor { host } => install::doctor(host),
        Command::Check(options) => check::run(&gate()?, options),
        Command::Allow(options) => allow::run(&gate()?, &options),
        Command::Mode(options) => mode::run(&gate()?, &options),
        Command::Init(options) => init::run(&gate()?, &options),
        Command::Trust(options) => trust::run(&gate()?, &options),
        Command::Policy(command) => policy::run(&gate()?, &command),
        Command::Serve(options) => serve::run(&gate()?, options),
        Command::User(command) => user::run(&gate()?.local_admin(), command),
        Command::Role(command) => role::run(&gate()?.local_admin(), &command),
        Command::Token(options) => session::token(&gate()?, options),
        Command::Session(command) => session::run(&gate()?, command),
        Command::Key(command) => key::run(&gate()?.local_admin(), command),
        Command::Audit(command) => audit::run(gate()?.log(), command),
        Command::Hook { host, event } => Ok(hook::run(host, event.as_deref(), policy)),
    }
}
