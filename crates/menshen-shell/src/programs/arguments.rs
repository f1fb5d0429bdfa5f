//! Reads a program's arguments against its entry, as `getopt_long` would, and gives each word its role.

use menshen_policy::program::{Deed, Meaning, Operand, Prints, Program, Role, Trait, TraitChange, Verb};
use menshen_policy::wildcard::{Case, name_matches};

use super::flags::{Flag, Takes, declared, flags_in};
use super::table::{Entry, lookup};
use crate::Context;
use crate::expand::Arg;
use crate::interpret::Input;
use crate::marks::{self, REVISION};
use crate::syntax::Span;

#[derive(Clone, Debug)]
pub struct Given {
    pub role: Role,
    pub arg: Arg,
    /// Its place among the arguments. A flag's value has none, and what an entry supplies comes last.
    pub position: Option<usize>,
}

#[derive(Default)]
pub struct Reading<'a> {
    /// The entry's name, with its subcommands.
    pub name: &'a str,
    pub given: Vec<Given>,
    /// The program to run and its arguments, for the role `command`.
    pub command: Vec<Arg>,
    pub verbs: Vec<(Verb, Option<&'a str>)>,
    traits: u64,
    pub prints: Option<Prints>,
    pub narrow: Option<&'a str>,
    /// Every known flag, with its value.
    pub flags: Vec<(&'a str, Option<Arg>)>,
    /// Words that the entry does not account for.
    pub unknown: Vec<Arg>,
    /// The subcommands and operands, as rules see them.
    pub operands: Vec<String>,
    /// The place of `--`.
    pub end_of_flags: Option<usize>,
}

impl Reading<'_> {
    /// For a program that has no entry.
    pub fn of_unknown(operands: Vec<String>, unknown: Vec<Arg>) -> Self {
        Self { operands, unknown, ..Self::default() }
    }

    pub fn has(&self, name: Trait) -> bool {
        self.traits >> (name as u32) & 1 == 1
    }

    fn change(&mut self, changes: &[TraitChange]) {
        for change in changes {
            let bit = 1 << (change.name as u32);
            self.traits = if change.is_on { self.traits | bit } else { self.traits & !bit };
        }
    }

    pub fn does(&self, verb: Verb) -> bool {
        self.verbs.iter().any(|(other, _)| *other == verb)
    }

    pub fn in_role(&self, role: Role) -> impl Iterator<Item = &Arg> {
        self.given.iter().filter(move |given| given.role == role).map(|given| &given.arg)
    }

    /// The last of these flags that was given, with its value.
    pub fn flag(&self, names: &[&str]) -> Option<Option<&Arg>> {
        self.flags.iter().rev().find(|(name, _)| names.contains(name)).map(|(_, value)| value.as_ref())
    }
}

struct Reader<'a, 'c> {
    context: &'c Context<'a>,
    entry: Entry<'a>,
    /// Entries above this one whose flags it accepts too.
    sharing: Vec<&'a Program>,
    reading: Reading<'a>,
    slots: &'a [Operand],
    default: Option<&'a str>,
    operands: Vec<(usize, Arg)>,
    /// Those of the entry and its `words`, which `instead` drops.
    own_deeds: Vec<&'a Deed>,
    flag_deeds: Vec<&'a Deed>,
    is_instead: bool,
    /// The flags so far that mean more when they are repeated.
    applied: Vec<&'a Meaning>,
    /// A program above this subcommand has `--help` or `-h`, and so this has too.
    inherited_help: Vec<&'a str>,
    prints: Vec<Prints>,
    /// Every operand so far came straight after an unknown flag, and so may be its value.
    may_meet_subcommand: bool,
}

pub fn read<'a>(
    context: &Context<'a>,
    entry: Entry<'a>,
    arguments: &[Arg],
    input: &Input,
    span: &Span,
) -> Reading<'a> {
    let mut reader = Reader {
        context,
        entry,
        sharing: Vec::new(),
        reading: Reading::default(),
        slots: &[],
        default: None,
        operands: Vec::new(),
        own_deeds: Vec::new(),
        flag_deeds: Vec::new(),
        is_instead: false,
        applied: Vec::new(),
        inherited_help: Vec::new(),
        prints: Vec::new(),
        may_meet_subcommand: true,
    };
    reader.enter(entry);
    if !reader.scan(arguments) {
        return Reading { name: reader.entry.name, operands: reader.reading.operands, ..Reading::default() };
    }
    reader.assign_roles(input, span);
    reader.settle(span);
    reader.reading
}

impl<'a> Reader<'a, '_> {
    fn enter(&mut self, entry: Entry<'a>) {
        let program = entry.program;
        self.inherited_help
            .extend(program.info.split_ascii_whitespace().filter(|word| matches!(*word, "--help" | "-h")));
        if self.reading.has(Trait::SharedFlags) || !self.sharing.is_empty() {
            self.sharing.push(self.entry.program);
        }
        self.reading.unknown.extend(self.operands.drain(..).map(|(_, value)| value));
        (self.entry, self.slots, self.default) = (entry, &program.operands, program.default.as_deref());
        self.own_deeds = program.does.iter().collect();
        (self.reading.name, self.reading.narrow, self.reading.traits) =
            (entry.name, program.narrow.as_deref(), 0);
        self.reading.change(&program.traits);
        self.reading.end_of_flags = None;
    }

    /// False if the program only prints help or a version.
    fn scan(&mut self, arguments: &[Arg]) -> bool {
        let mut rest = arguments.iter().enumerate();
        let (mut takes_flags, mut after_unknown, mut entry_start) = (true, false, 0);
        while let Some((position, arg)) = rest.next() {
            let is_info = || {
                self.entry
                    .program
                    .info
                    .split_ascii_whitespace()
                    .chain(self.inherited_help.iter().copied())
                    .any(|word| word == arg.text)
            };
            if entry_start == position
                && position + 1 == arguments.len()
                && self.reading.flags.is_empty()
                && self.reading.unknown.is_empty()
                && is_info()
            {
                return false;
            }
            let unknown_before = self.reading.unknown.len();
            takes_flags &= !self.reading.has(Trait::Inert);
            if takes_flags && arg.text == "--" {
                (takes_flags, self.reading.end_of_flags) = (false, Some(position));
            } else if takes_flags && arg.text.len() > 1 && arg.text.starts_with('-') {
                self.flag_word(arg, &arg.text, &mut rest.by_ref().map(|(_, arg)| arg));
            } else if arg.text.is_empty() && self.awaits_suffix() {
                // BSD's `sed -i ''`.
                self.reading.given.push(Given { role: Role::Suffix, arg: arg.clone(), position: None });
            } else if position == 0 && self.reading.has(Trait::Bundled) {
                let mut values = rest.by_ref().map(|(_, arg)| arg);
                arg.text.chars().for_each(|letter| self.flag_word(arg, &format!("-{letter}"), &mut values));
            } else if let Some(entry) = self.subcommand(arg) {
                self.reading.operands = entry.name.split(' ').skip(1).map(str::to_owned).collect();
                self.enter(entry);
                (takes_flags, entry_start) = (true, position + 1);
            } else if self.slots.get(self.operands.len()).is_some_and(|slot| slot.role == Role::Command)
                && !self.word_takes(arg)
            {
                self.reading.command = arguments[position..].to_vec();
                self.reading.operands.extend(self.reading.command.iter().map(|word| word.text.clone()));
                // A program with an entry of its own has its words read by that.
                for word in arguments[position..]
                    .iter()
                    .filter(|_| lookup(self.context, &arg.text).is_none())
                    .collect::<Vec<_>>()
                {
                    self.match_words(word, &word.text, position);
                }
                break;
            } else {
                if takes_flags && arg.may_be_flag() {
                    self.reading.unknown.push(arg.clone());
                }
                self.reading.operands.push(arg.text.clone());
                if !self.match_words(arg, &arg.text, position) {
                    self.may_meet_subcommand &= after_unknown;
                    takes_flags &= !self.reading.has(Trait::InOrder) || after_unknown;
                    self.operands.push((position, arg.clone()));
                }
            }
            after_unknown = self.reading.unknown.len() > unknown_before;
        }
        true
    }

    fn awaits_suffix(&self) -> bool {
        let takes_suffix = |name: &str| {
            declared(self.entry.program).any(|flag| {
                flag.name == name && flag.meaning.is_some_and(|meaning| meaning.value == Some(Role::Suffix))
            })
        };
        self.operands.is_empty()
            && matches!(self.reading.flags.last(), Some((name, None)) if takes_suffix(name))
    }

    fn subcommand(&self, arg: &Arg) -> Option<Entry<'a>> {
        let is_word = self.may_meet_subcommand && arg.text.len() < 64 && !arg.text.contains(' ');
        is_word.then(|| lookup(self.context, &format!("{} {}", self.entry.name, arg.text)))?
    }

    fn flag_word(&mut self, arg: &Arg, word: &str, rest: &mut dyn Iterator<Item = &Arg>) {
        let programs: Vec<_> =
            [self.entry.program].into_iter().chain(self.sharing.iter().rev().copied()).collect();
        let (flags, is_certain) = flags_in(&programs, word);
        let is_joined = flags.len() > 1
            || flags.iter().any(|(_, value)| value.is_some_and(|value| value.parse::<u64>().is_err()));
        if !is_certain || (is_joined && self.reading.has(Trait::Unbundled)) {
            self.reading.unknown.push(arg.clone());
        }
        for (Flag { name, takes, meaning }, attached) in flags {
            if meaning.is_some_and(|meaning| meaning.named) {
                rest.next()
                    .filter(|name| name.splits)
                    .into_iter()
                    .for_each(|name| self.reading.unknown.push(name.clone()));
            }
            let value = match (attached, takes) {
                (Some(text), _) => Some(arg.with(text)),
                (None, Takes::Value) => rest.next().cloned(),
                (None, _) => None,
            };
            if let Some(meaning) = meaning {
                if !meaning.again.is_empty()
                    && self.applied.iter().any(|earlier| std::ptr::eq(*earlier, meaning))
                {
                    self.reading.change(&meaning.again);
                }
                self.applied.extend((!meaning.again.is_empty()).then_some(meaning));
                self.apply(meaning, false);
            }
            if let Some(value) = &value {
                let role = meaning.and_then(|meaning| meaning.value).unwrap_or(Role::Text);
                self.reading.given.push(Given { role, arg: value.clone(), position: None });
                self.match_words(value, &format!("{name}={}", value.text), usize::MAX);
                // The words after the first spill over, as flags or as operands.
                if value.splits
                    && value.text.contains(|c| marks::is_wild(c) || marks::found_index(c).is_some())
                {
                    self.reading.unknown.push(value.clone());
                }
            }
            self.reading.flags.push((name, value));
        }
    }

    fn matching_words(&self, text: &str, is_of_flag: bool) -> Vec<(&'a str, &'a Meaning)> {
        // In small letters, so that a class such as `[!a-z]` leaves out capitals too.
        let text = if self.entry.program.words.is_empty() && self.sharing.is_empty() {
            String::new()
        } else {
            text.to_ascii_lowercase()
        };
        let text = text.as_str();
        let shared = self.sharing.iter().filter(|_| is_of_flag).flat_map(|program| &program.words);
        let matching = self.entry.program.words.iter().chain(shared).filter_map(|(patterns, meaning)| {
            let mut patterns =
                patterns.split_ascii_whitespace().filter(|pattern| pattern.starts_with('-') == is_of_flag);
            Some((patterns.find(|pattern| name_matches(pattern, text, Case::Any))?, meaning))
        });
        matching.collect()
    }

    fn word_takes(&self, arg: &Arg) -> bool {
        self.matching_words(&arg.text, false).iter().any(|(_, meaning)| meaning.value.is_some())
    }

    /// Applies the `words` that match an operand, or a `flag=value`. True if one of them gives the word a role.
    fn match_words(&mut self, arg: &Arg, text: &str, position: usize) -> bool {
        let is_of_flag = position == usize::MAX;
        let mut is_taken = false;
        for (pattern, meaning) in self.matching_words(text, is_of_flag) {
            self.apply(meaning, !is_of_flag);
            let Some(role) = meaning.value.filter(|_| !is_of_flag) else { continue };
            let name = pattern
                .split_inclusive('=')
                .next()
                .filter(|name| name.ends_with('=') && !name.contains(['*', '?', '[']));
            let value = name.and_then(|name| text.get(name.len()..)).unwrap_or(text);
            self.reading.given.push(Given { role, arg: arg.with(value), position: Some(position) });
            is_taken = true;
        }
        is_taken
    }

    fn apply(&mut self, meaning: &'a Meaning, is_of_word: bool) {
        if is_of_word && !meaning.instead { &mut self.own_deeds } else { &mut self.flag_deeds }
            .extend(meaning.does.iter());
        self.slots = meaning.operands.as_deref().unwrap_or(self.slots);
        self.default = meaning.default.as_deref().or(self.default);
        self.reading.change(&meaning.traits);
        self.prints.extend(meaning.prints);
        self.is_instead |= meaning.instead;
    }

    fn assign_roles(&mut self, input: &Input, span: &Span) {
        let (mut slots, operands) = (self.slots, std::mem::take(&mut self.operands));
        if self.reading.has(Trait::HasScript) {
            slots.split_off_first();
        }
        if self.reading.has(Trait::HasTarget) {
            slots.split_off_last();
        }
        let repeating = slots.iter().position(|slot| slot.repeats);
        // The slots after the repeating one take the last operands, once it has one of its own.
        let trailing =
            repeating.map_or(0, |at| (slots.len() - at - 1).min(operands.len().saturating_sub(at + 1)));
        let slot_of = |index: usize| match repeating {
            Some(_) if index >= operands.len() - trailing => slots.len() - (operands.len() - index),
            Some(at) => index.min(at),
            None => index,
        };
        let mut is_default_needed = true;
        let default_slot = repeating
            .filter(|_| slots.first().is_none_or(|first| !matches!(first.role, Role::Script | Role::Remote)))
            .unwrap_or(0);
        for (index, (position, arg)) in operands.iter().enumerate() {
            let own = slot_of(index);
            let is_vague = arg.text.contains(|c| marks::is_mark(c) && c != marks::NUMBER && c != REVISION);
            is_default_needed &= own != default_slot
                || (arg.splits && !arg.is_never_empty && self.reading.has(Trait::Recursive));
            let is_unaccounted = slots.get(own).is_none_or(|slot| {
                slot.role == Role::Text
                    && is_vague
                    && self.entry.program.words.keys().any(|patterns| !patterns.starts_with('-'))
            });
            if is_unaccounted && !self.reading.has(Trait::Inert) {
                self.reading.unknown.push(arg.clone());
            }
            // A word that stands for several may fill the slots around its own too.
            let fills = |slot: usize| {
                slot == own
                    || (arg.splits
                        && is_vague
                        && (Some(slot) == repeating || (slot > own && index + 1 == operands.len())))
            };
            let roles = slots.iter().enumerate().filter(|(slot, _)| fills(*slot)).map(|(_, slot)| slot.role);
            self.reading.given.extend(roles.map(|role| Given {
                role,
                arg: arg.clone(),
                position: Some(*position),
            }));
        }
        let reads_input = self.reading.has(Trait::SearchesInput) && *input != Input::Inherited;
        if let (Some(default), Some(slot)) = (self.default, slots.get(default_slot))
            && is_default_needed
            && !reads_input
            && !matches!(slot.role, Role::Command | Role::Text)
        {
            self.reading.given.push(Given {
                role: slot.role,
                arg: if default == "?" { Arg::unknown(span) } else { Arg::new(default, span) },
                position: Some(usize::MAX),
            });
        }
    }

    fn settle(&mut self, span: &Span) {
        // An unknown flag may undo `--dry-run`. What runs unseen code in any case has nothing to undo.
        let may_be_undone =
            !self.reading.unknown.is_empty() && !self.flag_deeds.contains(&&Deed::Verb(Verb::Run, None));
        let keeps_own = !self.is_instead || may_be_undone;
        for deed in self.own_deeds.iter().filter(|_| keeps_own).chain(&self.flag_deeds) {
            match deed {
                Deed::Verb(verb, detail) => self.reading.verbs.push((*verb, detail.as_deref())),
                Deed::Given(role, word) => {
                    let arg = word.as_ref().map_or_else(|| Arg::unknown(span), |word| Arg::new(word, span));
                    self.reading.given.push(Given { role: *role, arg, position: Some(usize::MAX) });
                }
            }
        }
        self.prints.dedup();
        self.reading.prints = match self.prints.as_slice() {
            _ if !self.reading.unknown.is_empty() => None,
            [] => self.entry.program.prints,
            [only] => Some(*only),
            several => several.contains(&Prints::Paths).then_some(Prints::Paths),
        };
    }
}
