//! Printing for people. Nothing here fails: a closed pipe is no reason to stop, or to change the exit status.

use std::fmt::Display;
use std::io::{self, Write};

use menshen::policy::printable;

/// Text from a file or a model may be among it, so control characters other than line breaks are spelled out.
fn safe(text: &str) -> String {
    text.lines()
        .map(|line| printable(&line.replace('\t', "    ")).into_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn say(text: impl Display) {
    let _ = writeln!(io::stdout(), "{}", safe(&text.to_string()));
}

pub fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "menshen: {}", safe(&format!("{error:#}")));
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
