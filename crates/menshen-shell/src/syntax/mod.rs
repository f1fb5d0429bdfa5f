//! Bash's grammar. One pass reads commands wherever bash would run them, heredoc bodies and `${…}` included,
//! within a limit on depth. After an error the tree still holds all that came before it.

mod ansi_c;
mod commands;
mod compound;
mod cursor;
mod expansions;
mod redirects;
mod tree;
mod words;

pub use ansi_c::unescape;
use cursor::Parser;
pub use cursor::{Grammar, Located, SyntaxError};
pub use tree::*;

/// `depth` is how deeply the text is nested already.
pub fn parse(text: &str, grammar: Grammar, located: Located, depth: usize) -> (List, Option<SyntaxError>) {
    let mut parser = Parser::new(text, located, depth);
    parser.grammar = grammar;
    (parser.script(), parser.error)
}

/// Reads text in which only `$` and backticks are special, as bash reads a value used in arithmetic.
pub fn parse_expansions(text: &str, located: Located, depth: usize) -> (Word, Option<SyntaxError>) {
    let mut parser = Parser::new(text, located, depth);
    (parser.expanding_text(), parser.error)
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(is_name_char)
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
