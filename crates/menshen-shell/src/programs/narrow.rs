//! A search that would come upon a secret can do its job without it. This words the narrower command, so that the
//! model can retry and no person is interrupted.

use std::collections::BTreeSet;
use std::sync::Arc;

use menshen_policy::program::Role;
use menshen_policy::wildcard::escape;
use menshen_policy::{Effect, Invocation, Nature};

use super::Run;
use crate::interpret::Interpreter;
use crate::marks;

const MAX_NAMES: usize = 24;
/// A longer command line is not quoted back.
const MAX_QUOTED_BYTES: usize = 2_000;

pub struct Narrowing {
    search: Arc<Invocation>,
    /// The words to add, quoted for the shell.
    addition: String,
    /// The program that takes them.
    program: String,
    /// Where they go in the command line, if that is known.
    at: Option<usize>,
}

impl Interpreter<'_> {
    pub(super) fn note_narrowing(&mut self, run: &Run) {
        let names: BTreeSet<_> = std::mem::take(&mut self.secrets_reached).into_iter().collect();
        let (Some(form), Some(search)) = (run.reading.narrow, run.at.invocation.clone()) else { return };
        if names.is_empty() || names.len() > MAX_NAMES {
            return;
        }
        let fed =
            run.reading.in_role(Role::Read).find_map(|file| self.found.get(marks::only_found(&file.text)?));
        let (form, program, at) = match fed {
            Some(found) if found.narrow_at.is_some() => ("! -name {}", "find", found.narrow_at),
            Some(_) => return,
            None => {
                let end =
                    run.reading.end_of_flags.filter(|_| form.starts_with('-')).unwrap_or(run.arguments.len());
                let last = end.checked_sub(1).and_then(|last| run.arguments.get(last));
                let is_own_word = |end: &usize| self.is_in_source && *end <= run.span().end;
                (form, run.program, last.map(|last| last.span.end).filter(is_own_word))
            }
        };
        let words =
            names.iter().flat_map(|name| form.split(' ').map(move |word| word.replace("{}", &escape(name))));
        let quote = |word: String| {
            if word == "!" || word.chars().all(|c| c.is_ascii_alphanumeric() || "-=._".contains(c)) {
                word
            } else {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
        };
        let addition = words.map(quote).collect::<Vec<_>>().join(" ");
        self.narrowings.push(Narrowing { search, addition, program: program.to_owned(), at });
    }
}

pub fn offer_retries(effects: &mut [Effect], narrowings: &[Narrowing], command: &str) {
    let insertions: Option<BTreeSet<_>> =
        narrowings.iter().map(|narrowing| Some((narrowing.at?, &narrowing.addition))).collect();
    let narrower = insertions
        .filter(|_| command.len() <= MAX_QUOTED_BYTES && marks::is_known(command))
        .and_then(|insertions| {
            insertions.iter().rev().try_fold(command.to_owned(), |line, (at, addition)| {
                line.split_at_checked(*at).map(|(before, after)| format!("{before} {addition}{after}"))
            })
        });
    for narrowing in narrowings {
        let advice: Arc<str> = match &narrower {
            Some(line) => format!("Leave the secrets out, and run this instead: {line}").into(),
            None => format!(
                "Leave the secrets out: add {} to the {} command.",
                narrowing.addition, narrowing.program
            )
            .into(),
        };
        let is_of_search = |effect: &&mut Effect| {
            effect.origin.invocation.as_ref().is_some_and(|own| Arc::ptr_eq(own, &narrowing.search))
        };
        for effect in
            effects.iter_mut().filter(is_of_search).filter(|effect| effect.nature == Nature::SecretInSubtree)
        {
            effect.retry = Some(Arc::clone(&advice));
        }
    }
}
