//! The backslash commands of `psql`. One may stand anywhere outside quotes, and its arguments run to
//! the end of the line or to the next backslash.

use super::{COMPUTED, Command, UNKNOWN, file, output, script, shell, split_line};
use crate::Access::{self, Read, Unseen, WriteFile};
use crate::lexer::Lexer;
use crate::tokens::{Tokens, is};
use crate::{Dialect, MALFORMED, Trouble, destroy, utility, whole_database};
use sqlparser::tokenizer::Token;

/// Case matters: `\c` connects, and `\C` sets a title.
const DISPLAY: &[&str] = &[
    "?",
    "a",
    "C",
    "conninfo",
    "echo",
    "errverbose",
    "f",
    "H",
    "p",
    "print",
    "pset",
    "qecho",
    "restrict",
    "set",
    "t",
    "T",
    "timing",
    "unrestrict",
    "unset",
    "warn",
    "x",
];
const SENDERS: &[&str] = &["g", "gx", "gset", "gdesc", "gexec", "crosstabview", "watch", "q", "quit"];

pub fn command(text: &str) -> Option<Command<'_>> {
    let text = text.strip_prefix('\\')?;
    if let Some(rest) = text.strip_prefix('\\') {
        return Some(Command::new(vec![], rest));
    }
    let (name, after) =
        text.split_at(text.find(|c: char| c.is_ascii_whitespace() || c == '\\').unwrap_or(text.len()));
    let pipes = matches!(name, "g" | "gx" | "o" | "out" | "w" | "write")
        && after.trim_start_matches([' ', '\t']).starts_with('|');
    let mut command = if pipes || matches!(name, "!" | "copy" | "h" | "help" | "sf" | "sf+" | "sv" | "sv+") {
        let (line, rest) = split_line(after);
        Command::new(whole_line(name, line.trim()), rest)
    } else {
        let (args, rest) = arguments(after);
        Command::new(args.map_or(vec![COMPUTED], |args| accesses(name, &args)), rest)
    };
    command.ends_statement = SENDERS.contains(&name);
    command.is_greedy |= matches!(name, "o" | "out") && command.accesses.is_empty();
    Some(command)
}

fn whole_line(name: &str, line: &str) -> Vec<Access> {
    match name {
        "!" => vec![shell(line)],
        "h" | "help" => vec![],
        "sf" | "sf+" | "sv" | "sv+" => vec![Read(whole_database())],
        "copy" => {
            let (mut lexer, mut found) = (Lexer::new(Dialect::Postgres), Vec::new());
            let lexed = copy_tokens(line, &mut lexer);
            let read = utility::copy(Tokens(&lexer.tokens), Dialect::Postgres, &mut found);
            if let Err(why) = lexed.and(read) {
                destroy::scan(&lexer.tokens, Dialect::Postgres, &mut found);
                found.push(Unseen(why));
            }
            found
        }
        _ => vec![output(line)],
    }
}

/// The tokens of `\copy`. They are those of `COPY`, but the file's name needs no quotes.
fn copy_tokens(line: &str, lexer: &mut Lexer) -> Result<(), Trouble> {
    let (mut line, mut depth, mut named) = (line.trim_end_matches(';'), 0_isize, false);
    while !line.is_empty() {
        if !named && depth == 0 && lexer.tokens.last().is_some_and(|last| is(last, "to from")) {
            named = true;
            line = line.trim_ascii_start();
            let (name, rest) = line.split_at(line.find([' ', '\t', ';']).unwrap_or(line.len()));
            if name.trim_start_matches('\'').starts_with('~') || name.contains('"') {
                return Err("a file name that psql expands");
            }
            if !name.contains('\'') && !crate::listed("stdin stdout pstdin pstdout program", name) {
                lexer.tokens.push(Token::SingleQuotedString(name.to_owned()));
                line = rest;
            }
            continue;
        }
        let known = lexer.tokens.len();
        line = lexer.step(line)?;
        for token in &lexer.tokens[known..] {
            depth += isize::from(*token == Token::LParen) - isize::from(*token == Token::RParen);
        }
    }
    // psql hands the rest to the server, which would run it as a second statement.
    if lexer.tokens.contains(&Token::SemiColon) { Err(MALFORMED) } else { lexer.doubt.map_or(Ok(()), Err) }
}

fn accesses(name: &str, args: &[String]) -> Vec<Access> {
    let describes = name.starts_with('d') && name.chars().all(|c| c.is_ascii_alphabetic() || c == '+');
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
    match (name, args) {
        // A prompt may hold a command in backticks.
        ("set", [variable, ..]) if variable.starts_with("PROMPT") => vec![COMPUTED],
        _ if DISPLAY.contains(&name) => vec![],
        _ if describes || matches!(name, "l" | "l+" | "list" | "list+" | "z") => vec![Read(whole_database())],
        ("g" | "gx" | "o" | "out" | "encoding", []) => vec![],
        ("g" | "gx" | "o" | "out" | "w" | "write", [name]) if !name.starts_with(['|', '(']) => {
            vec![file(WriteFile, name)]
        }
        ("gexec", _) => vec![Unseen("SQL that a query prints")],
        ("gset" | "gdesc" | "crosstabview" | "watch" | "q" | "quit", _) => vec![],
        ("i" | "include" | "ir" | "include_relative", [name]) => script(name),
        // Anything more could name another host.
        ("c" | "connect", [database]) if is_plain(database) => vec![],
        _ => vec![UNKNOWN],
    }
}

/// The arguments, unless psql computes one, and the input after them.
fn arguments(text: &str) -> (Option<Vec<String>>, &str) {
    let (mut args, mut word) = (Vec::new(), None::<String>);
    let (mut quote, mut literal) = (None, true);
    let mut chars = text.char_indices().peekable();
    let end = loop {
        let Some((at, c)) = chars.next() else { break text.len() };
        let next = chars.peek().map(|&(_, next)| next);
        match (quote, c) {
            (_, '\n') | (None, '\\') => break at,
            (None, ' ' | '\t' | '\r') => args.extend(word.take()),
            (None, '\'' | '"' | '`') => {
                literal &= c != '`';
                quote = Some(c);
                word.get_or_insert_default().extend((c == '"').then_some(c));
            }
            (Some('\''), '\'') if next == Some('\'') => {
                word.get_or_insert_default().extend(chars.next().map(|_| c))
            }
            (Some('\''), '\'') => quote = None,
            (Some('\''), '\\') => {
                literal = false;
                chars.next_if(|&(_, next)| next != '\n');
            }
            _ => {
                let names_variable =
                    next.is_some_and(|next| next.is_alphanumeric() || "_'\"{".contains(next));
                literal &= !(quote.is_none() && c == ':' && names_variable);
                quote = quote.filter(|&quote| quote != c);
                word.get_or_insert_default().push(c);
            }
        }
    };
    args.extend(word);
    ((literal && quote.is_none()).then_some(args), &text[end..])
}
