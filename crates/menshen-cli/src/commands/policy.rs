//! `menshen policy`: checks, tests and shows the policy that applies here.

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use menshen::policy::{CODING, Document};
use menshen::{Error, Gate, PolicyFiles};

use crate::output::{complain, counted, say};

#[derive(Subcommand)]
pub enum Command {
    /// Find mistakes in the policy. Exits 2 if it would be refused
    Check,
    /// Run the policy's tests. Exits 1 if one fails
    Test,
    /// Print the policy, with the built-in one that it extends
    Show,
    /// Print a JSON Schema of menshen.toml, for editors
    Schema,
}

pub fn run(gate: &Gate, command: &Command) -> Result<ExitCode> {
    if let Command::Schema = command {
        say(serde_json::to_string_pretty(&Document::json_schema())?);
        return Ok(ExitCode::SUCCESS);
    }
    let files = gate.policy_files()?;
    let (policy, passed) = match (command, files.check(&gate.machine().home)) {
        (Command::Test, Err(failed @ Error::FailedTests(_))) => {
            complain(&failed.into());
            return Ok(ExitCode::FAILURE);
        }
        (_, checked) => checked?,
    };
    match command {
        Command::Test => say(format!("{} passed.", counted(passed, "test"))),
        Command::Show => show(&files)?,
        _ => {
            let (tools, rules) =
                (counted(policy.tool_names().count(), "tool"), counted(policy.rules().count(), "rule"));
            say(format!("{} is sound: {tools}, {rules}, {}.", origin(&files), counted(passed, "test")));
            policy.notes.iter().for_each(say);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn origin(files: &PolicyFiles) -> String {
    let main = files
        .main
        .text
        .as_ref()
        .map_or_else(|| "The built-in policy".to_owned(), |_| files.main.path.display().to_string());
    files
        .workspace
        .as_ref()
        .map_or_else(|| main.clone(), |workspace| format!("{main}, with {},", workspace.path.display()))
}

/// The main policy is printed as one document that needs no base. A workspace's follows as a comment, since it does
/// not join by the same rules.
fn show(files: &PolicyFiles) -> Result<()> {
    let mut shown: toml::Table = files.main_text().parse()?;
    if shown.remove("extends").is_some() {
        for (area, base) in CODING.text.parse::<toml::Table>()? {
            let own = shown.entry(area).or_insert_with(|| toml::Table::new().into()).as_table_mut();
            if let (Some(own), toml::Value::Table(mut tables)) = (own, base) {
                tables.extend(std::mem::take(own));
                *own = tables;
            }
        }
    }
    say(format!(
        "# {}\n# Hash: {}\n\n{}",
        origin(files).trim_end_matches(','),
        files.hash(),
        toml::to_string_pretty(&shown)?
    ));
    if let Some(workspace) = &files.workspace {
        let standing =
            if files.is_workspace_trusted { "trusted" } else { "not trusted, so only what restricts counts" };
        say(format!("\n# Added by {} ({standing}):", workspace.path.display()));
        workspace
            .text
            .iter()
            .flat_map(|text| text.lines())
            .for_each(|line| say(format!("#| {line}").trim_end()));
    }
    Ok(())
}
