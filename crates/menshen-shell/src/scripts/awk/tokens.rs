//! Splits an awk program into tokens. The hard part is the slash, which divides or opens a regex.
//! Where awks disagree on that, one could hide code from the other, so the reading stops.

use super::super::{Cursor, Trouble, is_digit};

const MALFORMED: Trouble = "an awk program that does not parse";
const AMBIGUOUS: Trouble = "an awk program that different awks read differently";

/// Longest first.
const OPERATORS: &[&str] = &[
    "**=", "&&", "||", "|&", "++", "--", ">>", ">=", "<=", "==", "!=", "!~", "+=", "-=", "*=", "/=", "%=",
    "^=", "**", "{", "}", "(", ")", "[", "]", ";", ",", "+", "-", "*", "/", "%", "^", "!", ">", "<", "|",
    "?", ":", "~", "$", "=", "@",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    /// A string's value, or `None` if it has an escape that we do not decode.
    Text(Option<String>),
    Number,
    Regex,
    /// Punctuation. A newline that ends a statement is given as `;`.
    Op(&'static str),
    /// The `)` after the condition of `if`, `while` or `for`, which a statement follows.
    EndCondition,
}

use Token::{EndCondition, Name, Number, Op, Regex, Text};

/// Appends the program's tokens, as far as they can be told.
pub fn split<'a>(program: &'a str, tokens: &mut Vec<Token<'a>>) -> Result<(), Trouble> {
    let mut text = Cursor(program);
    let mut conditions = Vec::new();
    while let Some(c) = text.peek() {
        match c {
            ' ' | '\t' | '\r' => _ = text.next(),
            '#' => _ = text.rest_of_line(),
            '\\' => {
                text.next();
                text.take_while(|c| matches!(c, ' ' | '\t' | '\r'));
                text.eat("\n").then_some(()).ok_or(MALFORMED)?;
            }
            '\n' => {
                text.next();
                if !matches!(tokens.last(), Some(Op(op)) if !matches!(*op, ")" | "]" | "++" | "--")) {
                    tokens.push(Op(";"));
                }
            }
            '"' => tokens.push(string(&mut text)?),
            '/' if opens_regex(tokens, text.0)? => tokens.push(regex(&mut text)?),
            c if is_digit(c) || c == '.' => tokens.push(number(&mut text)?),
            c if is_name_part(c) => {
                text.eat("awk::");
                tokens.push(Name(text.take_while(is_name_part)));
            }
            _ => {
                let op = *OPERATORS.iter().find(|op| text.eat(op)).ok_or(MALFORMED)?;
                if op == "(" {
                    conditions.push(matches!(tokens.last(), Some(Name("if" | "while" | "for"))));
                }
                let ends_condition = op == ")" && conditions.pop().ok_or(MALFORMED)?;
                tokens.push(if ends_condition { EndCondition } else { Op(op) });
            }
        }
    }
    if conditions.is_empty() { Ok(()) } else { Err(MALFORMED) }
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || is_digit(c)
}

fn opens_regex(before: &[Token], rest: &str) -> Result<bool, Trouble> {
    let assigns = rest.starts_with("/=");
    let disputed = match before {
        [.., Name("print" | "printf" | "return" | "exit" | "do" | "else" | "in")] => return Ok(true),
        [.., Name("length" | "getline" | "case") | Op("++" | "--")] => true,
        [.., Name(_) | Op("]")] | [.., Op("$"), Number] => false,
        // After what cannot be assigned to, gawk takes `/=` for the start of a regex.
        [.., Number | Text(_) | Regex | Op(")")] => assigns,
        _ => return Ok(true),
    };
    let could_close =
        || rest.chars().skip(1).find(|c| matches!(c, '/' | '\\' | '\n')).is_some_and(|c| c != '\n');
    if disputed && could_close() { Err(AMBIGUOUS) } else { Ok(false) }
}

fn number<'a>(text: &mut Cursor<'_>) -> Result<Token<'a>, Trouble> {
    text.take_while(|c| is_digit(c) || c == '.');
    // In `1e5system` or `0xAARGV`, where the number ends depends on the awk.
    if let Some(tail) = text.0.strip_prefix(['e', 'E', 'x', 'X']) {
        let mut tail = Cursor(tail);
        tail.take_while(|c| is_digit(c) || c.is_ascii_hexdigit());
        if tail.peek().is_some_and(is_name_part) {
            return Err(AMBIGUOUS);
        }
        *text = tail;
    }
    Ok(Number)
}

fn string<'a>(text: &mut Cursor<'_>) -> Result<Token<'a>, Trouble> {
    text.next();
    let (mut value, mut known) = (String::new(), true);
    loop {
        match text.next().ok_or(MALFORMED)? {
            '"' => return Ok(Text(known.then_some(value))),
            '\n' => return Err(MALFORMED),
            '\\' => match text.next().ok_or(MALFORMED)? {
                c @ ('"' | '\\') => value.push(c),
                'n' => value.push('\n'),
                't' => value.push('\t'),
                _ => known = false,
            },
            c => value.push(c),
        }
    }
}

fn regex<'a>(text: &mut Cursor<'_>) -> Result<Token<'a>, Trouble> {
    text.next();
    loop {
        match text.next().ok_or(MALFORMED)? {
            '/' => return Ok(Regex),
            '\n' => return Err(MALFORMED),
            '\\' => _ = text.next(),
            '[' => bracket(text)?,
            _ => {}
        }
    }
}

/// Some awks end a regex at a slash inside brackets. That leaves the bracket open, so they refuse the
/// program, unless they also think that the bracket has closed.
fn bracket(text: &mut Cursor) -> Result<(), Trouble> {
    text.eat("^");
    let mut surely_open = !text.eat("]");
    loop {
        match text.next().ok_or(MALFORMED)? {
            ']' => return Ok(()),
            '\n' => return Err(MALFORMED),
            '/' if !surely_open => return Err(AMBIGUOUS),
            '\\' => surely_open &= text.next() != Some(']'),
            '[' if text.eat(":") => {
                text.take_while(|c| c.is_ascii_alphabetic());
                text.eat(":]").then_some(()).ok_or(AMBIGUOUS)?;
            }
            '[' if matches!(text.peek(), Some('.' | '=')) => return Err(AMBIGUOUS),
            _ => {}
        }
    }
}
