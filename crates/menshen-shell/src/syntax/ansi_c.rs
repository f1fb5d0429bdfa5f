//! Backslash escapes, as in `$'…'`.

use crate::marks::{UNKNOWN, is_mark};

/// An escape that makes a NUL, or a byte that is not text, gives an unknown.
pub fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        plain.push_str(before);
        let mut chars = after.chars();
        let letter = chars.next();
        rest = chars.as_str();
        let mut number = |digits: &'_ str, radix: u32, most: usize, limit: u32| {
            let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
            rest = &text[text.len() - digits.len() + count..];
            let code =
                u32::from_str_radix(&digits[..count], radix).ok().filter(|code| (1..=limit).contains(code));
            code.and_then(char::from_u32).filter(|c| !is_mark(*c)).unwrap_or(UNKNOWN)
        };
        plain.push(match letter {
            Some('a') => '\x07',
            Some('b') => '\x08',
            Some('e' | 'E') => '\x1b',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            Some('c') => UNKNOWN,
            Some('0'..='7') => number(after, 8, 3, 0x7f),
            Some('x') => number(chars.as_str(), 16, 2, 0x7f),
            Some('u') => number(chars.as_str(), 16, 4, u32::MAX),
            Some('U') => number(chars.as_str(), 16, 8, u32::MAX),
            Some(quoted @ ('\\' | '\'' | '"' | '?')) => quoted,
            _ => {
                rest = after;
                '\\'
            }
        });
    }
    plain + rest
}
