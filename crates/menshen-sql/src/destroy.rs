//! Finds what a statement drops or empties from its tokens alone, so that SQL which does not parse
//! is still known to be grave. It also looks into the strings that a statement runs as code.

use crate::lexer::Lexer;
use crate::tokens::{Tokens, is};
use crate::{Access, Dialect, whole_database};
use sqlparser::tokenizer::Token;

/// A `DO` block, and the strings that it executes.
const MAX_QUOTING: usize = 3;

/// What `ALTER TABLE … DROP` can remove without losing data.
const NOT_COLUMNS: &str = "constraint index key primary foreign check default not identity expression";

pub fn scan(tokens: &[Token], dialect: Dialect, found: &mut Vec<Access>) {
    scan_within(tokens, dialect, MAX_QUOTING, found);
}

fn scan_within(tokens: &[Token], dialect: Dialect, quoting: usize, found: &mut Vec<Access>) {
    let runs_strings = tokens.iter().any(|token| is(token, "do execute exec prepare"));
    let mut altered = None;
    let mut tokens = Tokens(tokens);
    while let Some(token) = tokens.next() {
        let mut lost = Vec::new();
        match token {
            Token::SemiColon => altered = None,
            Token::SingleQuotedString(code) | Token::EscapedStringLiteral(code)
                if runs_strings && quoting > 0 =>
            {
                scan_within(&tokens_of(code, dialect), dialect, quoting - 1, found);
            }
            _ if is(token, "alter") && tokens.eat("table") => altered = Some(names(&mut tokens, dialect)),
            _ if is(token, "drop truncate")
                && let Some(table) = &mut altered =>
            {
                let loses_data = !tokens.eat(NOT_COLUMNS);
                lost = if loses_data { std::mem::take(table) } else { vec![] };
            }
            _ if is(token, "drop") => lost = dropped(&mut tokens, dialect),
            _ if is(token, "truncate") && tokens.0.first() != Some(&Token::LParen) => {
                tokens.eat("table");
                lost = names(&mut tokens, dialect);
            }
            _ if is(token, "delete") => {
                tokens.skip("low_priority quick ignore");
                if tokens.eat("from") && !has_row_condition(tokens) {
                    lost = names(&mut tokens, dialect);
                }
            }
            _ => {}
        }
        found.extend(lost.into_iter().map(Access::Destroy));
    }
}

fn dropped(tokens: &mut Tokens, dialect: Dialect) -> Vec<String> {
    tokens.eat("temporary");
    if tokens.eat("table tables") {
        return names(tokens, dialect);
    }
    // With CASCADE, these take with them every column that is built on them.
    let cascades = tokens.eat("type domain extension") && {
        names(tokens, dialect);
        tokens.eat("cascade")
    };
    if cascades || tokens.eat("database schema owned") { vec![whole_database()] } else { vec![] }
}

/// A list of names. One that cannot be read may be any.
fn names(tokens: &mut Tokens, dialect: Dialect) -> Vec<String> {
    let mut names = Vec::new();
    loop {
        tokens.skip("if exists");
        if dialect == Dialect::Postgres {
            tokens.eat("only");
        }
        names.push(tokens.name(dialect).unwrap_or_else(whole_database));
        tokens.eat_token(&Token::Mul);
        if !tokens.eat_token(&Token::Comma) {
            return names;
        }
    }
}

/// Whether a `WHERE` that may name a column comes before this `DELETE` ends.
fn has_row_condition(tokens: Tokens) -> bool {
    let (mut depth, mut in_condition) = (0_usize, false);
    for token in tokens.0 {
        match token {
            Token::LParen => depth += 1,
            Token::RParen if depth > 0 => depth -= 1,
            Token::RParen | Token::SemiColon => break,
            _ if is(token, "delete returning") => break,
            _ if is(token, "where") => in_condition |= depth == 0,
            Token::Word(_) if in_condition && !is(token, "true false null not and or is in like") => {
                return true;
            }
            _ => {}
        }
    }
    false
}

/// As many of the code's tokens as can be told.
fn tokens_of(mut code: &str, dialect: Dialect) -> Vec<Token> {
    let mut lexer = Lexer::new(dialect);
    while !code.is_empty() {
        let Ok(rest) = lexer.step(code) else { break };
        code = rest;
    }
    lexer.tokens
}
