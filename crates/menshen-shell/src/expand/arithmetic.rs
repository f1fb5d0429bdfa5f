//! Arithmetic. Its value is just "a number", but bash evaluates the variables in it as expressions too, and runs
//! any `$(…)` that it finds in an index there.

use std::collections::HashSet;

use crate::interpret::{Interpreter, State};
use crate::marks::{self, NUMBER, REVISION};
use crate::syntax::{self, Located, Span, Word, is_name_char};

impl Interpreter<'_> {
    pub fn arithmetic_word(&mut self, expression: &Word, state: &mut State) {
        let text = self.expand_text(expression, state);
        self.arithmetic(&text, state, &expression.span);
    }

    pub fn arithmetic(&mut self, expression: &str, state: &mut State, span: &Span) {
        let mut pending = vec![expression.to_owned()];
        let mut followed = HashSet::new();
        while let Some(text) = pending.pop().filter(|text| self.spend_text(text.len(), span)) {
            if text.contains(|c| marks::is_mark(c) && c != NUMBER && c != REVISION)
                || text.contains(['$', '`'])
            {
                self.unseen("arithmetic", "Does {} on text that the shell could run as code", span);
                let (word, _) = syntax::parse_expansions(&text, Located::Within(span.clone()), self.depth());
                self.nested(span, |this| this.expand_text(&word, state));
            }
            for (name, assignment) in names(&text) {
                if assignment != Assignment::Replaces && followed.insert(name.to_owned()) {
                    self.reveal(state, name, span);
                    match state.variables.get(name) {
                        Some(variable) => pending.extend(variable.items.iter().cloned()),
                        // The shell fills these with text from earlier commands.
                        None if matches!(name, "_" | "PWD" | "DIRSTACK" | "FUNCNAME")
                            || name.starts_with("BASH_") =>
                        {
                            pending.push(marks::UNKNOWN.to_string());
                        }
                        None => {}
                    }
                }
                if assignment != Assignment::None {
                    self.assign(state, name, NUMBER.to_string(), span);
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Assignment {
    None,
    /// `name = 0`, at the very start, where nothing can have read or skipped it.
    Replaces,
    Updates,
}

fn is_set_to_digits(after_name: &str) -> bool {
    let value = after_name.strip_prefix('=').and_then(|rest| rest.split([';', ',']).next());
    value.is_some_and(|value| value.trim().bytes().all(|byte| byte.is_ascii_digit()))
}

fn names(expression: &str) -> Vec<(&str, Assignment)> {
    let mut names = Vec::new();
    let mut at = 0;
    while let Some(start) = expression[at..].find(is_name_char).map(|start| at + start) {
        at = expression[start..].find(|c| !is_name_char(c)).map_or(expression.len(), |end| start + end);
        let (before, name, after) =
            (expression[..start].trim_end(), &expression[start..at], expression[at..].trim_start());
        let operator = after.get(..3).unwrap_or(after);
        let assigns = operator.trim_start_matches(['+', '-', '*', '/', '%', '&', '|', '^']).starts_with('=')
            && !after.starts_with("==");
        let steps = ["++", "--"].iter().any(|step| before.ends_with(step) || after.starts_with(step));
        let assignment = match () {
            () if assigns && before.is_empty() && is_set_to_digits(after) => Assignment::Replaces,
            () if assigns || steps || matches!(operator, "<<=" | ">>=") => Assignment::Updates,
            () => Assignment::None,
        };
        names.extend(syntax::is_name(name).then_some((name, assignment)));
    }
    names
}
