//! Finds values that a name marks as secret: assignments, JSON and YAML fields, headers, query
//! parameters, long flags and SQL passwords. Source code names secrets all the time, and is left alone.

use super::literal::{bare, closing, is_literal, quote_at, quoted, word};
use super::names::Names;
use super::{Span, byte, byte_before, is_any, is_word, next_word, rest, run_end, skip_blanks};

/// Secret only as a URL's query parameter.
const QUERY_NAMES: &[&str] =
    &["auth", "jwt", "key", "pass", "pwd", "sig", "signature", "x-amz-signature", "x-goog-signature"];

/// Headers whose values may hold spaces.
const HEADERS: &[&str] = &["authorization", "proxy-authorization", "cookie", "set-cookie"];
const SCHEMES: &[&str] = &["apikey", "basic", "bearer", "bot", "digest", "negotiate", "token"];

/// After these, a quoted `NAME=value` is one assignment, spaces included.
const TAKES_ASSIGNMENT: &[&str] = &["-e", "--env", "--build-arg", "env", "export"];

/// What follows a secret's name in a declaration.
#[rustfmt::skip]
const CODE_WORDS: &[&str] = &[
    "any", "await", "bool", "boolean", "bytes", "function", "int", "lambda", "new", "number", "str", "string",
];

pub(super) fn find(text: &str, names: Names, spans: &mut Vec<Span>) {
    let (mut at, mut previous) = (0, "");
    while let Some(name) = next_word(text, at) {
        at = name.end;
        let label = Label { text, name: &text[name.clone()], span: name, previous, names };
        if let Some(value) = label.assigned().or_else(|| label.followed()) {
            at = at.max(value.span.end);
            if value.is_literal && text.get(value.span.clone()).is_none_or(is_literal) {
                spans.push(value.span);
            }
        }
        previous = label.name;
    }
}

/// What a secret's name labels.
struct Labelled {
    span: Span,
    /// False if its surroundings show it to be code or prose.
    is_literal: bool,
}

impl From<Span> for Labelled {
    fn from(span: Span) -> Self {
        Self { span, is_literal: true }
    }
}

/// A word that may be a secret's name.
struct Label<'a> {
    text: &'a str,
    name: &'a str,
    span: Span,
    /// The word before it.
    previous: &'a str,
    names: Names<'a>,
}

impl Label<'_> {
    /// The value in `NAME=value`, `name: value`, `"name": "value"` and their kin.
    fn assigned(&self) -> Option<Labelled> {
        let text = self.text;
        let mut after = self.span.end + quote_at(text, self.span.end).unwrap_or(0);
        let name_is_quoted = after > self.span.end;
        after += usize::from(name_is_quoted && byte(text, after) == b']');
        let sign = skip_blanks(text, after);
        let sign_end = match rest(text, sign) {
            [b'=', b'=' | b'~', ..] | [b':', b':', ..] => return None,
            [b':', b'=', ..] | [b'=', b'>', ..] => sign + 2,
            [b'=' | b':', ..] => sign + 1,
            _ => return None,
        };
        let before = byte_before(text, self.span.start);
        let tight = sign == self.span.end && &text[sign..sign_end] == "=";
        if tight && b"?&".contains(&before) && (is_any(self.name, QUERY_NAMES) || self.is_secret()) {
            let is_value = |b: u8| !b.is_ascii_whitespace() && !b"&#\"'\\)<>".contains(&b);
            return Some(
                quoted(text, sign_end).unwrap_or(sign_end..run_end(text, sign_end, is_value)).into(),
            );
        }
        if before == b'$' || !self.is_secret() {
            return None;
        }
        let enclosing = Some(before).filter(|b| b"\"'".contains(b) && !name_is_quoted);
        let start = if tight { sign_end } else { skip_blanks(text, sign_end) };
        if let Some(len) = quote_at(text, start) {
            // In `grep "TOKEN=" .env` the quote closes a string and opens none.
            let next = byte(text, start + len);
            let closes = next == 0
                || next.is_ascii_whitespace()
                || enclosing == Some(byte(text, start + len - 1)) && b"),;|$".contains(&next);
            return (!closes)
                .then(|| quoted(text, start))
                .flatten()
                .map(|span| self.without_scheme(span).into());
        }
        if is_any(self.name, HEADERS) && byte(text, sign) == b':' {
            let end = closing(text, start, b"\\\"", &[b'\n', enclosing.unwrap_or(b'"'), b'\'']);
            let span = self.without_scheme(start..end);
            let is_literal = enclosing.is_some() || span.start > start || !is_prose(text, &bare(text, start));
            return Some(Labelled { span, is_literal });
        }
        if tight {
            return Some(self.after_equals(start, enclosing));
        }
        // `secret:latest` and `token.rs:12` are no fields, but `X-Api-Key:abc` is.
        let is_field = start > sign_end || name_is_quoted || (enclosing.is_some() && self.name.contains('-'));
        is_field.then(|| self.field_value(start, byte(text, sign) == b':'))
    }

    fn after_equals(&self, start: usize, enclosing: Option<u8>) -> Labelled {
        let span = bare(self.text, start);
        if !is_literal(&self.text[span.clone()]) || self.is_code(&span) {
            return Labelled { span, is_literal: false };
        }
        // In `sh -c "TOKEN=x make"` the command must stay readable.
        let space = if is_any(self.previous, TAKES_ASSIGNMENT) { b'\n' } else { b' ' };
        match enclosing {
            // Within quotes, as in `-e "PASSWORD=a b;c"`, the shell's separators are part of the value.
            Some(quote) => (start..closing(self.text, start, b"\\\"", &[quote, b'\n', space])).into(),
            None => span.into(),
        }
    }

    /// The unquoted value in `name: value` or `name = value`.
    fn field_value(&self, start: usize, colon: bool) -> Labelled {
        let text = self.text;
        let span = bare(text, start);
        let value = &text[span.clone()];
        let ends_statement = b",;)".contains(&byte(text, span.end)) && value.bytes().all(is_plain_name);
        let is_type = byte(text, span.end) == b'<' || is_any(value, CODE_WORDS);
        if span.is_empty() || ends_statement || is_type || self.is_code(&span) {
            return Labelled { span, is_literal: false };
        }
        let indent = text[..self.span.start].trim_end_matches([' ', '\t', '-']);
        if colon && (indent.is_empty() || indent.ends_with('\n')) {
            // A YAML value runs to the end of its line.
            let end = run_end(text, start, |b| b != b'\n');
            return (start..start + text[start..end].trim_end().len()).into();
        }
        Labelled { is_literal: !is_prose(text, &span), span }
    }

    /// Whether an unquoted value is an expression: a call, an index, a member or another secret's name.
    fn is_code(&self, span: &Span) -> bool {
        let value = &self.text[span.clone()];
        if value.starts_with(['{', '[']) {
            return true;
        }
        if self.name.bytes().all(|b| !b.is_ascii_lowercase()) && byte(self.text, self.span.end) == b'=' {
            return byte(self.text, span.end) == b'(';
        }
        let name = &value[..run_end(value, 0, |b| is_plain_name(b) || b == b':')];
        let next = byte(self.text, span.start + name.len());
        !name.is_empty()
            && (b"([".contains(&next)
                || name == value
                    && (name.contains('.') || b",)".contains(&next) && self.names.is_secret(name)))
    }

    /// The value in `--password value`, `set api_key value`, `Bearer value` or `PASSWORD 'value'`.
    fn followed(&self) -> Option<Labelled> {
        let Self { text, previous, .. } = *self;
        let start = skip_blanks(text, self.span.end);
        if start == self.span.end {
            return None;
        }
        let is = |word: &str, keyword: &str| word.eq_ignore_ascii_case(keyword);
        if is(self.name, "password")
            || (is(self.name, "by") && (is(previous, "identified") || previous.ends_with("_password")))
        {
            let span = quote_at(text, start).filter(|len| !byte(text, start + len).is_ascii_whitespace());
            if let Some(span) = span.and_then(|_| quoted(text, start)) {
                return Some(span.into());
            }
        }
        if is(self.name, "bearer") || self.name == "Basic" {
            let span = start..run_end(text, start, |b| is_word(b) || b"./+=~".contains(&b));
            return is_credential(&text[span.clone()]).then(|| span.into());
        }
        let is_option = self.name.starts_with('-') || (previous == "set" && self.name.contains('_'));
        (is_option && byte(text, start) != b'-' && self.is_secret()).then(|| word(text, start).into())
    }

    fn is_secret(&self) -> bool {
        self.names.is_secret(self.name)
    }

    /// Keeps `Bearer` readable, and lets `Bearer $TOKEN` be seen as a reference.
    fn without_scheme(&self, span: Span) -> Span {
        let end = run_end(self.text, span.start, |b| b.is_ascii_alphabetic());
        let has_scheme = byte(self.text, end) == b' ' && is_any(&self.text[span.start..end], SCHEMES);
        if has_scheme { skip_blanks(self.text, end).min(span.end)..span.end } else { span }
    }
}

/// A byte of a variable's name. Digits are left out, since they more often mark a password.
fn is_plain_name(b: u8) -> bool {
    b.is_ascii_alphabetic() || b == b'_' || b == b'.'
}

/// A plain word that another word follows.
fn is_prose(text: &str, span: &Span) -> bool {
    span.len() < 16
        && text[span.clone()].bytes().all(|b| b.is_ascii_alphabetic())
        && byte(text, span.end) == b' '
        && byte(text, span.end + 1).is_ascii_alphabetic()
}

/// Tells `Bearer abc123xyz` from "Bearer authentication" and "Basic TypeScript".
fn is_credential(word: &str) -> bool {
    let capitals = word.bytes().filter(u8::is_ascii_uppercase).count();
    let random_case =
        capitals > 3 && word.bytes().any(|b| b.is_ascii_lowercase()) && !word.contains(['/', '-']);
    word.len() >= 8 && (random_case || word.ends_with('=') || word.bytes().any(|b| b.is_ascii_digit()))
}
