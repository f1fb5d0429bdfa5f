//! The dot-commands of `sqlite3`. Each takes one line, and starts where no statement is under way.
//! The client also accepts any prefix of a name; only the usual ones are listed.

use super::{COMPUTED, Command, UNKNOWN, file, output, script, shell, split_line};
use crate::Access::{self, Destroy, Read, ReadFile, Write, WriteFile};
use crate::tokens::spell;
use crate::utility::database_file;
use crate::{Dialect, listed, whole_database};

const DISPLAY: &str = "bail binary changes crlf echo eqp exit explain head header headers help mode nullvalue
    print prompt q quit scanstats sep separator show stats timeout timer version width";
const REPORTS: &str = "databases dbinfo dump fullschema indexes indices sch schema sha3sum tab table tables";

pub fn command(text: &str) -> Option<Command<'_>> {
    if text.starts_with('#') {
        return Some(Command::new(vec![], split_line(text).1));
    }
    let Some(text) = text.strip_prefix('.') else { return terminator(text) };
    let (line, rest) = split_line(text);
    let words = words(line);
    let (name, args) = words.split_first().map_or(("", &[][..]), |(name, args)| (*name, args));
    let accesses = if listed(DISPLAY, name) {
        vec![]
    } else if listed(REPORTS, name) {
        vec![Read(whole_database())]
    } else if line.contains('\\') {
        vec![COMPUTED]
    } else {
        accesses(name, args)
    };
    let mut command = Command::new(accesses, rest);
    command.is_greedy |= name == "output" && args.is_empty();
    Some(command)
}

/// A line with only `go` or `/` on it, which the client takes for a semicolon.
pub fn terminator(text: &str) -> Option<Command<'_>> {
    let blanks = [' ', '\t', '\r'];
    let line = text.trim_start_matches(blanks);
    let rest = ["/", "go", "GO", "Go", "gO"].iter().find_map(|word| line.strip_prefix(word))?;
    let after = rest.trim_start_matches(blanks);
    if after.starts_with("/*") {
        // It is one only if nothing but comments follows on the line.
        let doubt = Access::Unseen("a line that may end a statement");
        return Some(Command { ends_statement: true, ..Command::new(vec![doubt], rest) });
    }
    let alone = after.is_empty() || after.starts_with('\n') || after.starts_with("--");
    alone.then(|| Command { ends_statement: true, ..Command::new(vec![], rest) })
}

fn accesses(name: &str, args: &[&str]) -> Vec<Access> {
    let is_option = |arg: &&str| arg.starts_with('-');
    match (name, args) {
        ("shell" | "system" | "sh" | "sys", _) => {
            // The client splits the line and joins it again, with its own quotes.
            let quote = |arg: &&str| if arg.contains(' ') { format!("\"{arg}\"") } else { (*arg).to_owned() };
            vec![shell(&args.iter().map(quote).collect::<Vec<_>>().join(" "))]
        }
        ("open", ["--readonly" | "-readonly", name]) if !name.starts_with("file:") => {
            vec![file(ReadFile, name)]
        }
        ("import", ["--csv" | "-csv" | "--ascii", args @ ..] | ["--skip", _, args @ ..])
            if args.len() < 8 =>
        {
            accesses(name, args)
        }
        ("output" | "once", [first, ..]) if first.starts_with('|') => vec![output(&args.join(" "))],
        _ if args.iter().any(is_option) => vec![UNKNOWN],
        ("output", [] | ["stdout" | "stderr" | "off"]) | ("log", ["stdout" | "stderr" | "off"]) => vec![],
        ("output" | "once" | "log", [name]) => vec![file(WriteFile, name)],
        ("read", [first, ..]) if first.starts_with('|') => {
            vec![output(&args.join(" ")), Access::Unseen("SQL that a command prints")]
        }
        ("read", [name]) => script(name),
        ("import", [source, table]) => {
            let source = source.strip_prefix('|').map_or_else(|| file(ReadFile, source), shell);
            vec![source, Write(spell(table, true, Dialect::Sqlite))]
        }
        (_, [.., name]) if name.starts_with("file:") => vec![COMPUTED],
        ("backup" | "save" | "clone", [name] | [_, name]) => {
            vec![Read(whole_database()), file(WriteFile, name)]
        }
        ("restore", [name] | [_, name]) => vec![file(ReadFile, name), Destroy(whole_database())],
        ("open", [name]) => database_file(name),
        _ => vec![UNKNOWN],
    }
}

/// A quote counts only at the start of a word, and the word ends with it.
fn words(mut line: &str) -> Vec<&str> {
    let is_space = |c: char| c.is_ascii_whitespace() || c == '\x0b';
    let mut words = Vec::new();
    loop {
        line = line.trim_start_matches(is_space);
        let (word, rest) = match line.chars().next() {
            None => return words,
            Some(quote @ ('\'' | '"')) => line[1..].split_once(quote).unwrap_or((&line[1..], "")),
            Some(_) => line.split_once(is_space).unwrap_or((line, "")),
        };
        words.push(word);
        line = rest;
    }
}
