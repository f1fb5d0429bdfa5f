//! A cursor over a statement's tokens, and the spelling of names.
//! It serves the statements that the parser does not know, and those that it could not parse.

use crate::{Dialect, listed};
use sqlparser::tokenizer::Token;

#[derive(Clone, Copy)]
pub struct Tokens<'a>(pub &'a [Token]);

impl<'a> Tokens<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn next(&mut self) -> Option<&'a Token> {
        self.0.split_off_first()
    }

    /// Takes the next token if it is one of these keywords.
    pub fn eat(&mut self, keywords: &str) -> bool {
        self.0.first().is_some_and(|token| is(token, keywords)) && self.next().is_some()
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.0.first() == Some(token) && self.next().is_some()
    }

    /// Takes as many of these keywords as there are.
    pub fn skip(&mut self, keywords: &str) {
        while self.eat(keywords) {}
    }

    /// Takes `CREATE [TEMP] kind`.
    pub fn eat_create(&mut self, kind: &str) -> bool {
        let mut ahead = *self;
        let creates = ahead.eat("create");
        ahead.eat("temp temporary");
        let matched = creates && ahead.eat(kind);
        if matched {
            *self = ahead;
        }
        matched
    }

    /// Takes a string whose value is known.
    pub fn string(&mut self) -> Option<&'a str> {
        let Some(Token::SingleQuotedString(value)) = self.0.first() else { return None };
        self.next();
        Some(value)
    }

    /// Takes a name, which may be qualified.
    pub fn name(&mut self, dialect: Dialect) -> Option<String> {
        let mut parts = Vec::new();
        loop {
            parts.push(match self.0.first()? {
                Token::Word(word) => spell(&word.value, word.quote_style.is_some(), dialect),
                Token::SingleQuotedString(value) => spell(value, true, dialect),
                _ => return None,
            });
            self.next();
            if !self.eat_token(&Token::Period) {
                return Some(parts.join("."));
            }
        }
    }

    /// Takes a pair of parentheses, and gives what is between them.
    pub fn group(&mut self) -> Option<&'a [Token]> {
        let [Token::LParen, inner @ ..] = self.0 else { return None };
        let mut depth = 1_usize;
        let end = inner.iter().position(|token| {
            depth = depth + usize::from(*token == Token::LParen) - usize::from(*token == Token::RParen);
            depth == 0
        })?;
        self.0 = &inner[end + 1..];
        Some(&inner[..end])
    }

    /// Whether the rest is only names and values, which can call nothing.
    pub fn is_inert(self) -> bool {
        !self.0.contains(&Token::LParen)
    }
}

/// Whether the token is one of these keywords, which are separated by spaces.
pub fn is(token: &Token, keywords: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && listed(keywords, &word.value))
}

/// One spelling for all the ways to write the same name.
pub fn spell(name: &str, quoted: bool, dialect: Dialect) -> String {
    match dialect {
        Dialect::Mysql => name.to_owned(),
        Dialect::Postgres | Dialect::Generic if quoted => name.to_owned(),
        _ => name.to_ascii_lowercase(),
    }
}
