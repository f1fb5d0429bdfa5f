//! Assignments, and the builtins that set variables and options.

use super::state::Variable;
use super::{Globbing, Interpreter, State};
use crate::expand::{Arg, as_items};
use crate::marks;
use crate::syntax::{Span, Word};

/// Options of `set -o` and `shopt` that change nothing about what a command touches.
const QUIET_OPTIONS: &str = "errexit nounset pipefail xtrace verbose noclobber errtrace functrace monitor notify \
    extglob globstar failglob inherit_errexit checkwinsize nocasematch lastpipe";

fn unknown_items(source: &str) -> Variable {
    Variable { is_ragged: true, ..Variable::of(marks::some_lines_of(source).trim_end().to_owned()) }
}

impl Interpreter<'_> {
    /// Returns the variable's name.
    pub(super) fn assignment(&mut self, word: &Word, state: &mut State, is_exported: bool) -> Option<String> {
        let text = self.expand_assignment(word, state);
        let items = word.array().map(|words| self.expand_words(words, state));
        self.assign_text(&text, items.as_deref(), state, is_exported, &word.span)
    }

    /// Acts on `name=value`, `name+=value` or `name[index]=value`.
    pub fn assign_text(
        &mut self,
        text: &str,
        items: Option<&[Arg]>,
        state: &mut State,
        is_exported: bool,
        span: &Span,
    ) -> Option<String> {
        let has_index = text.find(['[', '=']).is_some_and(|at| text[at..].starts_with('['));
        let index_end =
            if has_index { text.rfind("]=").or_else(|| text.rfind("]+=")).unwrap_or(0) } else { 0 };
        let equals = index_end + text[index_end..].find('=')?;
        let (target, value) = (&text[..equals], &text[equals + 1..]);
        let name = self.variable_name(state, target.trim_end_matches('+'), span)?;
        let before = self.lookup(state, name);
        let mut variable = match items {
            Some(items) => {
                let (items, is_counted) = as_items(items);
                let indexed: Vec<_> = items.iter().filter(|item| item.starts_with('[')).collect();
                indexed
                    .iter()
                    .for_each(|item| self.arithmetic(item.split("]=").next().unwrap_or(item), state, span));
                match indexed.is_empty() {
                    true => Variable { items: items.into(), is_ragged: !is_counted, ..Variable::default() },
                    false => unknown_items(""),
                }
            }
            None if has_index || before.as_ref().is_some_and(|before| before.items.len() > 1) => {
                unknown_items("")
            }
            None => Variable::of(value.to_owned()),
        };
        if target.ends_with('+') {
            self.reveal(state, name, span);
            variable = match before.filter(|before| !before.is_ragged && !variable.is_ragged) {
                Some(before) if items.is_some() => {
                    Variable { items: [&*before.items, &variable.items].concat().into(), ..variable }
                }
                Some(before) => Variable::of(before.items.concat() + value),
                None => Variable { is_ragged: items.is_some(), ..Variable::of(marks::unknown_from(value)) },
            };
            self.spend_text(variable.items.iter().map(|item| item.len() + 1).sum(), span);
        }
        self.store(state, name, Variable { is_exported, ..variable }, span);
        Some(name.to_owned())
    }

    /// `export`, `declare`, `typeset`, `local` and `readonly`.
    pub(super) fn declare(&mut self, builtin: &str, arguments: &[Arg], state: &mut State, span: &Span) {
        let (flags, operands) = flags_and_operands(arguments, "");
        let letters: String = flags.iter().map(|(letter, _)| letter).collect();
        // References, integers, case changes and read-only variables make later assignments mean something else.
        if letters.contains(|letter| !"agprxA".contains(letter))
            && !(letters.contains(['f', 'F']) && builtin != "export" && !letters.contains('x'))
        {
            self.unseen(builtin, "Runs {} with options whose outcome Menshen cannot follow", span);
        }
        if operands.is_empty() && !letters.contains(['f', 'F']) {
            return self.reveal_all(span);
        }
        let is_exported = builtin == "export" || letters.contains('x');
        for operand in operands {
            if operand.text.split_once('=').is_some_and(|(_, value)| {
                value.starts_with('(') || (letters.contains(['a', 'A']) && !marks::is_known(value))
            }) {
                self.unknown_code("", &operand.span);
            }
            let name = match operand.text.contains('=') {
                true => self.assign_text(
                    &operand.text,
                    operand.array.as_deref(),
                    state,
                    is_exported,
                    &operand.span,
                ),
                false => self.variable_name(state, &operand.text, &operand.span).map(str::to_owned),
            };
            let Some(name) = name else { continue };
            if letters.contains('p') {
                self.reveal(state, &name, &operand.span);
            } else if let Some(variable) = state.variables.get(name.as_str()).filter(|_| is_exported) {
                self.store(state, &name, Variable { is_exported, ..variable.clone() }, &operand.span);
            } else if !operand.text.contains('=') {
                let variable = Variable {
                    is_exported,
                    may_be_inherited: true,
                    ..Variable::of(marks::UNKNOWN.to_string())
                };
                state.set(&name, variable);
            }
            if builtin == "readonly" || letters.contains('r') {
                state.freeze(&name);
            }
            if let Some(locals) = self.scope.locals.as_mut().filter(|_| builtin != "export") {
                locals.push(name);
            }
        }
    }

    pub(super) fn unset(&mut self, arguments: &[Arg], state: &mut State) {
        let (flags, operands) = flags_and_operands(arguments, "");
        let has = |wanted| flags.iter().any(|(letter, _)| *letter == wanted);
        for operand in operands {
            if state.functions.contains_key(operand.text.as_str()) {
                if !has('f') {
                    self.unseen(
                        "unset",
                        "Runs {} on a name that may be a function's or a variable's",
                        &operand.span,
                    );
                }
                std::rc::Rc::make_mut(&mut state.functions).remove(operand.text.as_str());
            }
            // An unset variable is left unknown: an outer one may show through, and `${x-y}` tells it from empty.
            if !has('f')
                && let Some(name) = self.variable_name(state, &operand.text, &operand.span)
            {
                match name {
                    "PATH" | "HOME" => self.store(state, name, unknown_items(""), &operand.span),
                    "IFS" => state.forget(name),
                    _ => state.set(name, Variable::of(marks::UNKNOWN.to_string())),
                }
            }
        }
    }

    /// `read`, `mapfile`, `readarray` and `getopts`.
    pub(super) fn read(&mut self, builtin: &str, arguments: &[Arg], state: &mut State, span: &Span) {
        let (flags, mut operands) =
            flags_and_operands(arguments, if builtin == "read" { "adinNptu" } else { "dnOsuCc" });
        if flags.iter().any(|(letter, _)| *letter == 'C' || marks::is_mark(*letter)) {
            self.unknown_code("", span);
        }
        let keeps_lines = flags
            .iter()
            .all(|(letter, value)| matches!(letter, 'r' | 't') || (*letter == 'd' && value.is_empty()))
            && state
                .variables
                .get("IFS")
                .is_none_or(|separators| separators.items.concat().trim().is_empty());
        let source = if keeps_lines && builtin != "getopts" {
            self.input.text().into_owned()
        } else {
            marks::unknown_from(&self.input.text())
        };
        let mut names: Vec<_> =
            flags.iter().filter(|(letter, _)| *letter == 'a').map(|(_, name)| name.as_str()).collect();
        match builtin {
            "getopts" => (names, operands) = (vec!["OPTARG"], operands.get(1..2).unwrap_or_default()),
            "read" if operands.is_empty() => names.push("REPLY"),
            _ if operands.is_empty() => names.push("MAPFILE"),
            _ => {}
        }
        let is_array = builtin != "read" || !flags.iter().all(|(letter, _)| *letter != 'a');
        names.extend(operands.iter().map(|operand| operand.text.as_str()));
        let source = if names.len() > 1 { marks::unknown_from(&source) } else { source };
        for name in names {
            self.assign_named(state, name, Variable { is_ragged: is_array, ..unknown_items(&source) }, span);
        }
    }

    pub(super) fn set(&mut self, arguments: &[Arg], state: &mut State, span: &Span) {
        if arguments.is_empty() {
            return self.reveal_all(span);
        }
        let mut rest = arguments;
        while let Some((flag, after)) =
            rest.split_first().filter(|(flag, _)| flag.text.starts_with(['-', '+']))
        {
            rest = after;
            if flag.text == "--" || flag.text == "-" {
                return set_positional(state, rest);
            }
            for letter in flag.text.chars().skip(1) {
                let named =
                    if letter == 'o' { rest.split_off_first().map(|name| name.text.as_str()) } else { None };
                match (letter, named) {
                    ('e', _) | (_, Some("errexit")) => state.exits_on_error = flag.text.starts_with('-'),
                    ('x', _) | (_, Some("xtrace")) => state.is_tracing = flag.text.starts_with('-'),
                    ('f', _) | (_, Some("noglob")) => state.globbing = Globbing::Unknown,
                    ('u' | 'v' | 'C' | 'E' | 'T' | 'm' | 'b' | 'h' | 'o', None) => {}
                    (_, Some(name)) if QUIET_OPTIONS.split_ascii_whitespace().any(|quiet| quiet == name) => {}
                    _ => self.unseen("set", "Runs {} with options whose outcome Menshen cannot follow", span),
                }
            }
        }
        if let Some(first) = rest.first() {
            if first.may_be_flag() {
                self.unknown_code("", span);
            }
            set_positional(state, rest);
        }
    }

    pub(super) fn shopt(&mut self, arguments: &[Arg], state: &mut State, span: &Span) {
        let (flags, names) = flags_and_operands(arguments, "");
        if !flags.iter().any(|(letter, _)| matches!(letter, 's' | 'u')) && !names.iter().any(Arg::may_be_flag)
        {
            return;
        }
        for name in names {
            match name.text.as_str() {
                "nullglob" => state.globbing = state.globbing.max(Globbing::DropsUnmatched),
                "dotglob" | "nocaseglob" => state.globbing = Globbing::Unknown,
                name if name != "errexit"
                    && QUIET_OPTIONS.split_ascii_whitespace().any(|quiet| quiet == name) => {}
                _ => self.unseen("shopt", "Runs {} with options whose outcome Menshen cannot follow", span),
            }
        }
    }
}

pub(super) fn set_positional(state: &mut State, arguments: &[Arg]) {
    let (items, is_counted) = as_items(arguments);
    state.set("@", Variable { items: items.into(), is_ragged: !is_counted, ..Variable::default() });
}

/// Reads a builtin's leading flags. Those in `with_values` take a value.
pub(super) fn flags_and_operands<'a>(
    mut rest: &'a [Arg],
    with_values: &str,
) -> (Vec<(char, String)>, &'a [Arg]) {
    let mut flags = Vec::new();
    while let Some((flag, after)) =
        rest.split_first().filter(|(flag, _)| flag.text.len() > 1 && flag.text.starts_with(['-', '+']))
    {
        rest = after;
        if flag.text == "--" {
            break;
        }
        let mut letters = flag.text[1..].chars();
        while let Some(letter) = letters.next() {
            if !with_values.contains(letter) {
                flags.push((letter, String::new()));
                continue;
            }
            let next = || rest.split_off_first().map(|value| value.text.clone()).unwrap_or_default();
            flags.push((
                letter,
                Some(letters.collect()).filter(|value: &String| !value.is_empty()).unwrap_or_else(next),
            ));
            break;
        }
    }
    (flags, rest)
}
