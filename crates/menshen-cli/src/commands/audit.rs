//! `menshen audit`: lists records, and verifies the chain.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use menshen::audit::{self, Entry, Filter, Log, Record};
use menshen::policy::{Decision, printable};
use serde_json::Value;

use crate::output::{complain, counted, say};

const MAX_SUMMARY_CHARS: usize = 120;

#[derive(Subcommand)]
pub enum Command {
    /// Print records, oldest first
    List(Box<Selection>),
    /// Check that no record was altered, removed or inserted. Exits 1 on a broken log
    Verify,
}

#[derive(Args)]
pub struct Selection {
    /// Print each record as it is stored, one to a line
    #[arg(long)]
    json: bool,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// Only this session's
    #[arg(long)]
    session: Option<String>,
    /// Only calls of this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only allow, ask or deny
    #[arg(long, value_parser = str::parse::<Decision>)]
    decision: Option<Decision>,
    /// Only the decision and outcome of this request
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Only records of this kind
    #[arg(long, value_parser = ["decision", "outcome", "admin", "repair"])]
    kind: Option<String>,
    /// From this time: 2027-01-31, 2027-01-31T09:00 (UTC), or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Only the newest N that match
    #[arg(long, value_name = "N")]
    last: Option<usize>,
}

fn time(text: &str) -> Result<Timestamp, String> {
    let in_utc = || Some(text.parse::<DateTime>().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp());
    let ago = || {
        Some(
            Timestamp::now()
                .to_zoned(TimeZone::UTC)
                .checked_sub(text.parse::<Span>().ok()?.abs())
                .ok()?
                .timestamp(),
        )
    };
    let time = text.parse().ok().or_else(in_utc).or_else(ago);
    time.ok_or_else(|| "write a date (2027-01-31), a time (2027-01-31T09:00) or an age (2h, 7d)".to_owned())
}

pub fn run(log: &Log, command: Command) -> Result<ExitCode> {
    match command {
        Command::List(selection) => match list(log, *selection) {
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
            {
                Ok(ExitCode::SUCCESS)
            }
            listed => listed,
        },
        Command::Verify => Ok(verify(log)),
    }
}

fn list(log: &Log, selection: Selection) -> Result<ExitCode> {
    let Selection { json, user, agent, session, tool, decision, request, kind, since, until, last } =
        selection;
    let decision = decision.map(|decision| decision.to_string());
    let filter =
        Filter { user, agent, session, tool, decision, request_id: request, call: None, kind, since, until };
    let records: Box<dyn Iterator<Item = Result<Record, audit::Error>>> = match last {
        Some(count) => {
            Box::new(log.newest_first()?.matching(&filter).take(count).collect::<Vec<_>>().into_iter().rev())
        }
        None => Box::new(log.records()?.matching(&filter)),
    };
    let (mut output, mut status) =
        (BufWriter::with_capacity(1 << 16, io::stdout().lock()), ExitCode::SUCCESS);
    for record in records {
        match record {
            Ok(record) if json => writeln!(output, "{}", record.line)?,
            Ok(record) => writeln!(
                output,
                "{}  {}",
                record.time.strftime("%Y-%m-%d %H:%M:%SZ"),
                printable(&summary(&record.entry))
            )?,
            Err(error) => {
                complain(&error.into());
                status = ExitCode::FAILURE;
            }
        }
    }
    output.flush()?;
    Ok(status)
}

fn summary(entry: &Entry) -> String {
    let clipped = |value: &Value| {
        let main =
            ["command", "path", "url", "query"].iter().find_map(|name| value.get(name)).unwrap_or(value);
        let text = main.as_str().map_or_else(|| main.to_string(), str::to_owned);
        text.char_indices()
            .nth(MAX_SUMMARY_CHARS)
            .map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
    };
    match entry {
        Entry::Decision(call) => {
            let agent = call.agent.as_deref().unwrap_or("-");
            format!(
                "{}  {:<7}  {agent} {} {}  ({})",
                call.request_id,
                call.decision,
                call.tool,
                clipped(&call.args),
                call.rule
            )
        }
        Entry::Outcome(end) => {
            let duration = end.duration_ms.map(|ms| format!(" in {ms} ms")).unwrap_or_default();
            format!("{}  {:<7}  {} bytes{duration}", end.request_id, end.outcome, end.result.size)
        }
        Entry::Admin(act) => format!("admin  {} {} {}", act.user, act.action, clipped(&act.detail)),
        Entry::Repair(repair) => format!("repair  {} bytes of an unfinished record", repair.torn_bytes),
        Entry::Unknown => "a record from a later Menshen; see --json".to_owned(),
    }
}

fn verify(log: &Log) -> ExitCode {
    match log.verify() {
        Ok(verified) if verified.records == 0 && verified.torn.is_none() => {
            say("There is no log yet. If agents have run, it was removed.");
            ExitCode::SUCCESS
        }
        Ok(verified) => {
            say(format!(
                "The log is whole: {}. Its head is {}.",
                counted(verified.records as usize, "record"),
                verified.head
            ));
            if let Some(torn) = verified.torn {
                say(format!(
                    "A writer stopped {} bytes into a further record. The next one will note that.",
                    torn.torn_bytes
                ));
            }
            ExitCode::SUCCESS
        }
        Err(error) => {
            complain(&error.into());
            ExitCode::FAILURE
        }
    }
}
