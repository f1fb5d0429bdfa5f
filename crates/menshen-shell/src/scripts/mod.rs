//! Readers for the small languages that commands carry: sed scripts, awk programs and patches.
//! Each is a pure function from text to acts. What it cannot tell is an act too, never a gap.

pub mod awk;
pub mod patch;
pub mod sed;

use std::collections::HashSet;

use crate::marks::NUMBER as DIGITS;

/// Something that a script does, besides filtering its input. Paths are as the script gives them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Act {
    Read(String),
    Write(String),
    Delete(String),
    /// Renames the first path to the second, whose content may change as well.
    Move(String, String),
    /// Runs this command line. The script may feed it any input.
    Shell(String),
    /// Reads this environment variable.
    Variable(String),
    /// May read the whole environment.
    Environment,
    UnknownRead,
    UnknownWrite,
    /// Runs code that we cannot see, or cannot be understood, for this reason.
    Unseen(&'static str),
}

/// Why a reader had to stop.
type Trouble = &'static str;

fn is_digit(c: char) -> bool {
    c.is_ascii_digit() || c == DIGITS
}

fn is_standard_stream(name: &str) -> bool {
    matches!(name, "/dev/stdin" | "/dev/stdout" | "/dev/stderr")
}

/// Drops repeats, and keeps the order.
fn distinct(mut acts: Vec<Act>) -> Vec<Act> {
    let mut seen = HashSet::new();
    acts.retain(|act| seen.insert(act.clone()));
    acts
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn peek(&self) -> Option<char> {
        self.0.chars().next()
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.0.chars();
        let next = chars.next();
        self.0 = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !keep(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn skip_blanks(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
    }

    fn rest_of_line(&mut self) -> &'a str {
        self.take_while(|c| c != '\n')
    }
}

#[cfg(test)]
mod tests;
