//! Brace expansion: `{a,b}` and `{1..3}`.

use std::borrow::Cow;

use crate::limits::MAX_WORDS;
use crate::marks::NUMBER;
use crate::syntax::{Expansion, Part, Word, is_name_char};

/// Longer sequences count as any number.
const MAX_SEQUENCE: u64 = 256;
const MAX_ATOMS: usize = 4_000_000;

#[derive(Clone)]
pub enum Piece<'a> {
    Bare(Cow<'a, str>),
    Other(&'a Part),
}

#[derive(Clone, Copy)]
enum Atom<'a> {
    Char(char),
    Other(&'a Part),
}

pub fn pieces(word: &Word) -> Vec<Piece<'_>> {
    let pieces = word.parts.iter().map(|part| match part {
        Part::Bare(text) => Piece::Bare(Cow::Borrowed(text)),
        other => Piece::Other(other),
    });
    pieces.collect()
}

/// The words that the braces stand for. `None` if they are too many, or if they build a `$` expansion, since bash
/// expands braces before it reads those.
pub fn expand(word: &Word) -> Option<Vec<Vec<Piece<'_>>>> {
    if !word.parts.iter().any(|part| matches!(part, Part::Bare(text) if text.contains('{'))) {
        return Some(vec![pieces(word)]);
    }
    let atoms = word.parts.iter().flat_map(|part| match part {
        Part::Bare(text) => text.chars().map(Atom::Char).collect(),
        other => vec![Atom::Other(other)],
    });
    let mut pending = vec![(atoms.collect::<Vec<_>>(), false)];
    let (mut done, mut atoms_made) = (Vec::new(), 0);
    while let Some((atoms, is_expanded)) = pending.pop() {
        let Some((open, close, choices)) = first_braces(&atoms) else {
            if is_expanded && atoms.windows(2).any(|pair| builds_expansion(pair[0], pair[1])) {
                return None;
            }
            done.push(joined(&atoms));
            continue;
        };
        atoms_made += choices.len() * atoms.len();
        if atoms_made > MAX_ATOMS || done.len() + pending.len() + choices.len() > MAX_WORDS {
            return None;
        }
        pending.extend(
            choices.iter().rev().map(|choice| ([&atoms[..open], choice, &atoms[close + 1..]].concat(), true)),
        );
    }
    Some(done)
}

fn builds_expansion(first: Atom, next: Atom) -> bool {
    match (first, next) {
        (Atom::Other(Part::Quoted(text)), _) => text == "$",
        (
            Atom::Other(Part::Expansion { what: Expansion::Parameter(parameter), is_quoted: false }),
            Atom::Char(c),
        ) => is_name_char(c) && !parameter.is_braced,
        _ => false,
    }
}

/// The leftmost braces that expand, with their choices.
fn first_braces<'a>(atoms: &[Atom<'a>]) -> Option<(usize, usize, Vec<Vec<Atom<'a>>>)> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut best: Option<Vec<usize>> = None;
    for (at, atom) in atoms.iter().enumerate() {
        match atom {
            Atom::Char('{') => open.push(vec![at]),
            Atom::Char(',') => open.last_mut().into_iter().for_each(|cuts| cuts.push(at)),
            Atom::Char('}') if let Some(mut cuts) = open.pop() => {
                let expands = cuts.len() > 1 || sequence(&atoms[cuts[0] + 1..at]).is_some();
                cuts.push(at);
                if expands && best.as_ref().is_none_or(|best| cuts[0] < best[0]) {
                    best = Some(cuts);
                }
            }
            _ => {}
        }
    }
    let cuts = best?;
    let (open, close) = (*cuts.first()?, *cuts.last()?);
    let choices = match cuts.len() {
        2 => sequence(&atoms[open + 1..close])?
            .iter()
            .map(|item| item.chars().map(Atom::Char).collect())
            .collect(),
        _ => cuts.windows(2).map(|pair| atoms[pair[0] + 1..pair[1]].to_vec()).collect(),
    };
    Some((open, close, choices))
}

fn sequence(atoms: &[Atom]) -> Option<Vec<String>> {
    let chars = atoms.iter().map(|atom| if let Atom::Char(c) = atom { Some(*c) } else { None });
    let text: String = (atoms.len() < 64).then_some(chars)?.collect::<Option<_>>()?;
    let mut bounds = text.split("..");
    let (first, last) = (bounds.next()?, bounds.next()?);
    let step = bounds.next().map_or(Some(1), |step| step.parse::<i64>().ok())?.unsigned_abs().max(1);
    let letter =
        |text: &str| text.parse::<char>().ok().filter(char::is_ascii_alphabetic).map(|c| i64::from(c as u8));
    let (from, to, is_letters) = match (first.parse::<i64>(), last.parse::<i64>()) {
        _ if bounds.next().is_some() => return None,
        (Ok(from), Ok(to)) => (from, to, false),
        _ => (letter(first)?, letter(last)?, true),
    };
    let count = from.abs_diff(to) / step;
    if count > MAX_SEQUENCE {
        return Some(vec![NUMBER.to_string()]);
    }
    let is_padded =
        [first, last].iter().any(|bound| bound.trim_start_matches('-').starts_with('0') && bound.len() > 1);
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    let item = |index: u64| {
        let value = i128::from(from) + i128::from(index * step) * if to < from { -1 } else { 1 };
        match u8::try_from(value).map(char::from) {
            // Between `Z` and `a` lie a backtick and a backslash, which bash goes on to read.
            Ok(c) if is_letters => {
                if c.is_ascii_alphabetic() { c } else { crate::marks::UNKNOWN }.to_string()
            }
            _ => format!("{value:0width$}"),
        }
    };
    Some((0..=count).map(item).collect())
}

fn joined<'a>(atoms: &[Atom<'a>]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for atom in atoms {
        match (atom, pieces.last_mut()) {
            (Atom::Char(c), Some(Piece::Bare(text))) => text.to_mut().push(*c),
            (Atom::Char(c), _) => pieces.push(Piece::Bare(c.to_string().into())),
            (Atom::Other(part), _) => pieces.push(Piece::Other(part)),
        }
    }
    pieces
}
