//! Splits one word, such as `-rn`, `-ofile` or `--name=value`, into the flags that an entry declares.

use menshen_policy::program::{Meaning, Program};

use crate::marks::NUMBER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    AttachedValue,
}

#[derive(Clone, Copy)]
pub struct Flag<'a> {
    pub name: &'a str,
    pub takes: Takes,
    pub meaning: Option<&'a Meaning>,
}

/// Flags that matter come first, so that they win over a harmless one of the same name in a parent.
pub fn declared(program: &Program) -> impl Iterator<Item = Flag<'_>> {
    let lists = program.flags.iter().map(|(names, meaning)| (names, meaning.value.is_some(), Some(meaning)));
    let lists = lists.chain([(&program.switches, false, None), (&program.options, true, None)]);
    lists.flat_map(|(names, has_value, meaning)| {
        names.split_ascii_whitespace().map(move |name| {
            match name.strip_suffix('?').filter(|bare| *bare != "-") {
                Some(name) => Flag { name, takes: Takes::AttachedValue, meaning },
                None => Flag { name, takes: if has_value { Takes::Value } else { Takes::Nothing }, meaning },
            }
        })
    })
}

/// The flags with their attached values, and whether that is surely all that the word means.
pub(super) fn flags_in<'a, 'w>(
    programs: &[&'a Program],
    word: &'w str,
) -> (Vec<(Flag<'a>, Option<&'w str>)>, bool) {
    let all = || programs.iter().copied().flat_map(declared);
    let named = |name: &str| all().find(|flag| flag.name == name);
    let (name, attached) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    if name.len() > 2
        && let Some(flag) = named(name)
    {
        return (vec![(flag, attached)], attached.is_none() || flag.takes != Takes::Nothing);
    }
    if word.starts_with("--") {
        let mut candidates: Vec<_> = all()
            .filter(|flag| name.len() > 2 && flag.name.starts_with(name))
            .map(|flag| (flag, attached))
            .collect();
        // Only one of them can take the next word.
        candidates.iter_mut().skip(1).for_each(|(flag, _)| flag.takes = Takes::AttachedValue);
        return (candidates, false);
    }
    let is_digit = |c: char| c.is_ascii_digit() || c == NUMBER;
    if word[1..].chars().all(is_digit)
        && let Some(flag) = named("-NUM")
    {
        return (vec![(flag, None)], true);
    }
    let (mut flags, mut is_certain) = (Vec::new(), true);
    let mut letters = word[1..].chars();
    while let Some(letter) = letters.next() {
        match all().find(|flag| flag.name.strip_prefix('-').is_some_and(|own| own.chars().eq([letter]))) {
            None => is_certain = false,
            Some(flag) if flag.takes == Takes::Nothing => flags.push((flag, None)),
            Some(flag) => {
                flags.push((flag, Some(letters.as_str()).filter(|value| !value.is_empty())));
                break;
            }
        }
        // A long word with one dash is not a hundred flags.
        if flags.len() > 32 || word.len() - letters.as_str().len() > 64 {
            return (flags, false);
        }
    }
    (flags, is_certain)
}
