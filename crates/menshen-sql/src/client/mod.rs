//! The commands that each command-line client obeys itself, and does not send to the database.
//! A command that is not listed is unseen.

pub mod mysql;
pub mod psql;
pub mod sqlite;

use crate::Access;

const UNKNOWN: Access = Access::Unseen("a client command that is not known");
const COMPUTED: Access = Access::Unseen("a client command with escapes or variables");

pub struct Command<'a> {
    pub accesses: Vec<Access>,
    /// It sends the statement that was being typed.
    pub ends_statement: bool,
    /// Further words would change what it does.
    pub is_greedy: bool,
    /// The input after it.
    pub rest: &'a str,
}

impl<'a> Command<'a> {
    fn new(accesses: Vec<Access>, rest: &'a str) -> Self {
        let is_greedy = accesses.iter().any(|access| matches!(access, Access::Shell(_)));
        Self { accesses, ends_statement: false, is_greedy, rest }
    }
}

/// The first line, and the input from its newline on.
fn split_line(text: &str) -> (&str, &str) {
    text.split_at(text.find('\n').unwrap_or(text.len()))
}

/// A file that a client opens. It expands a leading `~` itself, which a path of ours cannot say.
fn file(access: fn(String) -> Access, name: &str) -> Access {
    if name.starts_with('~') { COMPUTED } else { access(name.to_owned()) }
}

/// Where output goes: to a file, or after `|` to a command.
fn output(target: &str) -> Access {
    target.strip_prefix('|').map_or_else(|| file(Access::WriteFile, target), shell)
}

fn shell(line: &str) -> Access {
    match line.trim() {
        "" => Access::Unseen("a client command that opens a shell"),
        line => Access::Shell(line.to_owned()),
    }
}

fn script(name: &str) -> Vec<Access> {
    vec![file(Access::ReadFile, name), Access::Unseen("SQL that is in another file")]
}
