//! Marks for the parts of a word that are known only when the command runs. They are characters that Unicode
//! never assigns, kept in the text itself, so that they survive joining, splitting and being parsed again by
//! `eval` or `sh -c`.

use std::borrow::Cow;

/// A run of digits.
pub const NUMBER: char = '\u{fdd0}';
/// A revision printed by git, which is never a flag or a path.
pub const REVISION: char = '\u{fdd1}';
pub const UNKNOWN: char = '\u{fdd2}';
/// Unknown text that came from the network.
pub const FETCHED: char = '\u{fdd3}';
/// Each character from here on stands for the paths that one walk prints.
const FIRST_FOUND: u32 = 0x10_0000;

pub fn found(index: usize) -> char {
    u32::try_from(index).ok().and_then(|index| char::from_u32(FIRST_FOUND + index)).unwrap_or(UNKNOWN)
}

pub fn found_index(mark: char) -> Option<usize> {
    u32::from(mark).checked_sub(FIRST_FOUND).map(|index| index as usize)
}

/// The walk whose paths are all that the text holds.
pub fn only_found(text: &str) -> Option<usize> {
    let mut chars = text.trim_end_matches('\n').chars();
    chars.next().and_then(found_index).filter(|_| chars.next().is_none())
}

pub fn is_mark(c: char) -> bool {
    (NUMBER..=FETCHED).contains(&c) || found_index(c).is_some()
}

/// Whether the mark could be any text at all.
pub fn is_wild(c: char) -> bool {
    c == UNKNOWN || c == FETCHED
}

pub fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_mark)
}

/// Whether the text is known but for its numbers, and so cannot change the shape of a script.
pub fn is_known_in_shape(text: &str) -> bool {
    text.is_ascii() || !text.contains(|c| is_mark(c) && c != NUMBER)
}

/// Unknown text, which remembers whether it came from the network.
pub fn unknown_from(text: &str) -> String {
    if text.contains(FETCHED) { FETCHED } else { UNKNOWN }.to_string()
}

/// For text from outside, which must not pose as a mark.
pub fn disarm(text: &str) -> Cow<'_, str> {
    if is_known(text) {
        return Cow::Borrowed(text);
    }
    // The length is kept, since spans point into the original.
    Cow::Owned(text.chars().fold(String::new(), |mut safe, c| {
        safe.push(if is_mark(c) { UNKNOWN } else { c });
        safe.extend((is_mark(c) && c.len_utf8() > UNKNOWN.len_utf8()).then_some('_'));
        safe
    }))
}

/// The text as a person should see it.
pub fn shown(text: &str) -> String {
    text.replace(is_mark, "…")
}

/// Whether the text is one mark that stands for any number of lines alike: paths, numbers or revisions.
pub fn is_line_of_one_kind(text: &str) -> bool {
    let mut chars = text.trim_end_matches('\n').chars();
    chars.next().is_some_and(|mark| is_mark(mark) && !is_wild(mark)) && chars.next().is_none()
}

/// What is known of a selection of the text's lines.
pub fn some_lines_of(text: &str) -> String {
    if is_line_of_one_kind(text) { text.to_owned() } else { unknown_from(text) }
}

/// What `which` prints: the folder is unknown, but the name still says which program it is.
pub fn location_of(program: &str) -> String {
    format!("{UNKNOWN}/{program}\n")
}
