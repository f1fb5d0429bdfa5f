//! A simple command: its assignments and words, then the function, builtin or program that it names.

use std::sync::Arc;

use menshen_policy::Invocation;

use super::state::Courses;
use super::{Interpreter, State, Status};
use crate::expand::Arg;
use crate::marks;
use crate::syntax::{Command, Span, Word};

/// How a command came to be run.
#[derive(Clone, Default)]
pub struct Launch {
    pub span: Span,
    /// The runner that was given this command, unless rules see through it.
    pub runner: Option<Arc<Invocation>>,
    /// It runs as another user or on another machine, so a rule for the bare command does not speak of it.
    pub is_foreign: bool,
}

impl Interpreter<'_> {
    pub(super) fn simple(
        &mut self,
        command: &Command,
        assignments: &[Word],
        words: &[Word],
        mut state: State,
    ) -> Courses {
        let arguments = self.expand_command(words, &mut state);
        self.redirected(&command.redirects, state, |this, mut state| {
            if arguments.is_empty() {
                assignments.iter().for_each(|word| drop(this.assignment(word, &mut state, false)));
                return state.ends(Status::Either);
            }
            let before = (!assignments.is_empty()).then(|| state.clone());
            let names: Vec<_> =
                assignments.iter().filter_map(|word| this.assignment(word, &mut state, true)).collect();
            let mut ends = this.function_or_command(
                &arguments,
                state,
                &Launch { span: command.span.clone(), ..Launch::default() },
            );
            for ((state, _), before) in ends.iter_mut().zip(before.iter().cycle()) {
                names.iter().for_each(|name| state.restore(name, before));
            }
            ends
        })
    }

    fn function_or_command(&mut self, arguments: &[Arg], state: State, launch: &Launch) -> Courses {
        let function = arguments
            .split_first()
            .and_then(|(name, rest)| Some((state.functions.get(name.text.as_str())?.clone(), rest)));
        let Some((function, rest)) = function else { return self.launch(arguments, state, launch) };
        let (items, is_counted) = crate::expand::as_items(rest);
        self.nested(&launch.span, |this| this.call(&function.0, state, items, is_counted))
    }

    /// The program may run its input as code.
    pub fn unseen_input(&mut self, program: &Arg) {
        let input = self.input.text().into_owned();
        if input.contains(marks::FETCHED) {
            self.unknown_code(&input, &program.span);
        }
    }

    /// Runs a builtin or a program.
    pub fn launch(&mut self, arguments: &[Arg], state: State, launch: &Launch) -> Courses {
        let Some((name, rest)) = arguments.split_first() else { return state.ends(Status::Either) };
        if !marks::is_known(&name.text) {
            self.unknown_code(&name.text, &name.span);
            self.print(marks::unknown_from(&name.text));
            // `"$BIN/rm" -rf /` still says what it is likely to do.
            if name.text.rsplit_once('/').is_none_or(|(_, last)| !marks::is_known(last)) {
                self.mentions(rest, &state, None);
                self.may_launch(rest, &state);
                if rest.iter().all(|word| word.text.starts_with('-')) {
                    self.unseen_input(name);
                }
                return state.ends(Status::Either);
            }
        }
        self.builtin(arguments, state, launch).unwrap_or_else(|state| {
            self.program(name, rest, &state, launch);
            state.ends(Status::Either)
        })
    }
}
