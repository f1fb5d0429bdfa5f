//! Reads the value that follows a secret's name or flag, and tells a literal from a mere reference.
//! Callers resume after the value, whether or not it is secret, which keeps their passes linear.

use super::{Span, byte, is_any, rest, run_end};

/// Values that switch something, or that code puts where a secret would go.
const PLACEHOLDERS: &[&str] = &["true", "false", "null", "none", "nil", "undefined", "0", "1"];

/// The length of the quote at `at`, with the backslashes that escape it.
pub(super) fn quote_at(text: &str, at: usize) -> Option<usize> {
    let escapes = rest(text, at).iter().take(7).take_while(|&&b| b == b'\\').count();
    matches!(byte(text, at + escapes), b'"' | b'\'').then_some(escapes + 1)
}

/// Where the text that `quote` opened ends: at that quote again, or at any of `stops`.
pub(super) fn closing(text: &str, from: usize, quote: &[u8], stops: &[u8]) -> usize {
    let mut at = from;
    while at < text.len() && !rest(text, at).starts_with(quote) && !stops.contains(&byte(text, at)) {
        at += if byte(text, at) == b'\\' { 2 } else { 1 };
    }
    at.min(text.len())
}

/// The inside of the quotes that open at `at`.
pub(super) fn quoted(text: &str, at: usize) -> Option<Span> {
    let len = quote_at(text, at)?;
    Some(at + len..closing(text, at + len, &rest(text, at)[..len], b""))
}

/// An unquoted shell word.
pub(super) fn bare(text: &str, start: usize) -> Span {
    let mut end = start;
    loop {
        end = run_end(text, end, |b| !b.is_ascii_whitespace() && !b"\"'`;&|<>()\\".contains(&b));
        if byte(text, end) != b'\\' || !b"!#$&()*;<>? ".contains(&byte(text, end + 1)) {
            break;
        }
        end += 2;
    }
    let kept = text[start..end].trim_end_matches([',', '}', ']']);
    start..start + kept.len()
}

/// A shell word, without its quotes.
pub(super) fn word(text: &str, at: usize) -> Span {
    quoted(text, at).unwrap_or_else(|| bare(text, at))
}

/// Whether a value is the secret itself, rather than a variable, a template or a path that leads to it.
pub(super) fn is_literal(value: &str) -> bool {
    let value = value.trim_start_matches('\\');
    let is_mask = value.bytes().all(|b| b"*.$ ".contains(&b));
    !(is_mask || is_any(value, PLACEHOLDERS) || is_reference(value) || is_path(value))
}

pub(super) fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.".contains(&b));
    let between = |open, close| value.strip_prefix(open).and_then(|inner: &str| inner.strip_suffix(close));
    if let Some(variable) = value.strip_prefix('$') {
        // `$2b$12$…` is a password hash, and `$ecr3t!` a password.
        let name = &variable[..run_end(variable, 0, |b| b.is_ascii_alphanumeric() || b == b'_')];
        let is_upper =
            name.starts_with(|c: char| c.is_ascii_uppercase()) && name == name.to_ascii_uppercase();
        return variable.starts_with(['{', '(']) || is_upper || is_name(variable);
    }
    value.starts_with('`')
        || value.starts_with("{{")
        || value.starts_with("[secret")
        || between('<', '>').is_some()
        || between('%', '%').or(between('{', '}')).is_some_and(is_name)
}

fn is_path(value: &str) -> bool {
    // A base64 key may start with a slash too, but does not go on in lower case until the next one.
    let top = value.strip_prefix('/').and_then(|below| below.split_once('/')).map(|(top, _)| top);
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || top.is_some_and(|top| {
            top == "Users" || (top.len() > 2 && top.bytes().all(|b| b.is_ascii_lowercase()))
        })
}
