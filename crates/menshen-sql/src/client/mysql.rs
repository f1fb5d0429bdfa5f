//! The commands of the `mysql` client. Each has a short form such as `\!`, which may stand anywhere
//! outside quotes, and a long form such as `system`, which starts a statement.

use super::{COMPUTED, Command, UNKNOWN, file, script, shell};
use crate::Access::{self, Unseen, WriteFile};

const LONG_FORMS: &[(&str, char)] = &[
    ("system", '!'),
    ("source", '.'),
    ("tee", 'T'),
    ("notee", 't'),
    ("pager", 'P'),
    ("nopager", 'n'),
    ("use", 'u'),
    ("status", 's'),
    ("warnings", 'W'),
    ("nowarning", 'w'),
    ("exit", 'q'),
    ("quit", 'q'),
    ("delimiter", 'd'),
    ("charset", 'C'),
    ("connect", 'r'),
    ("edit", 'e'),
];

pub fn command(text: &str, starts_statement: bool) -> Option<Command<'_>> {
    let (letter, after) = match text.strip_prefix('\\') {
        Some(after) => {
            let mut chars = after.chars();
            (chars.next().unwrap_or('\\'), chars.as_str())
        }
        None if starts_statement => long_form(text)?,
        None => return None,
    };
    Some(match letter {
        'g' | 'G' | 'q' => Command { ends_statement: true, ..Command::new(vec![], after) },
        't' | 'n' | 's' | 'W' | 'w' => Command::new(vec![], after),
        '!' | '.' | 'T' | 'P' | 'u' => with_argument(letter, after),
        'd' => Command::new(vec![Unseen("SQL with its own delimiter")], after),
        _ => Command::new(vec![UNKNOWN], after),
    })
}

fn long_form(text: &str) -> Option<(char, &str)> {
    LONG_FORMS.iter().find_map(|&(name, letter)| {
        let (word, after) = text.split_at_checked(name.len())?;
        let ends = after.chars().next().is_none_or(|c| c.is_ascii_whitespace() || c == ';');
        (ends && word.eq_ignore_ascii_case(name)).then_some((letter, after))
    })
}

fn with_argument(letter: char, text: &str) -> Command<'_> {
    let (argument, rest) = text.split_at(text.find([';', '\n']).unwrap_or(text.len()));
    let argument = argument.trim();
    let mut accesses: Vec<Access> = match letter {
        'u' if !argument.contains([' ', '\t', '\\', '\'', '"']) && argument.matches('`').count() % 2 == 0 => {
            vec![]
        }
        'u' => vec![COMPUTED],
        '.' => script(argument),
        'T' if argument.is_empty() || argument.contains('\\') => vec![COMPUTED],
        'T' => vec![file(WriteFile, argument)],
        _ => vec![shell(argument)],
    };
    // Depending on the form and the version, what follows a semicolon is SQL, or more of the argument.
    let more = rest.trim_start_matches([';', ' ', '\t', '\r']);
    if letter != 'u' && !more.is_empty() && !more.starts_with('\n') {
        accesses.push(Unseen("a client command with more after its semicolon"));
    }
    // No argument of this client takes in the next line.
    Command { is_greedy: false, ..Command::new(accesses, rest) }
}
