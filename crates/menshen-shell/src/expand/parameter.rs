//! `$name` and `${name…}`.

use menshen_policy::wildcard::{Case, name_matches};

use super::fields::Fields;
use super::{Arg, braces};
use crate::interpret::{Interpreter, State, Variable};
use crate::marks::{self, NUMBER, UNKNOWN};
use crate::syntax::{Parameter, Span, is_name};

/// Removing a prefix or suffix tries every cut, so longer values count as unknown.
const MAX_TRIMMED_BYTES: usize = 1024;

impl Interpreter<'_> {
    pub fn positional_arguments(&self, state: &State, span: &Span) -> Vec<Arg> {
        let Variable { items, is_ragged, .. } = self.lookup(state, "@").unwrap_or_else(unknown_items);
        items
            .iter()
            .map(|item| Arg { splits: is_ragged && !marks::is_known(item), ..Arg::new(item, span) })
            .collect()
    }

    pub(super) fn parameter(
        &mut self,
        parameter: &Parameter,
        is_quoted: bool,
        state: &mut State,
        fields: &mut Fields,
    ) {
        let Parameter { name, operator, argument, span, .. } = parameter;
        let index = parameter.index.as_ref().map(|index| self.expand_text(index, state));
        let all = index.as_deref().or(Some(name)).filter(|all| matches!(*all, "@" | "*"));
        if let Some(index) = index.as_deref().filter(|_| all.is_none()) {
            self.arithmetic(index, state, span);
        }
        if parameter.prefix != Some('#') && !operator.ends_with('+') {
            self.reveal(state, name, span);
        }
        if parameter.prefix == Some('!') && all.is_none() && !matches!(*operator, "*" | "@") {
            self.indirect(name, state, span);
        }
        let variable =
            self.select(state, name, index.as_deref(), all.is_some()).filter(|_| parameter.prefix.is_none());
        let value = variable.as_ref().map(|variable| variable.items.join(" "));
        let unknown = marks::unknown_from(value.as_deref().unwrap_or_default());
        let text = match (*operator, variable) {
            ("", _) if parameter.prefix == Some('#') => NUMBER.to_string(),
            ("", variable) if all == Some("@") || (all.is_some() && !is_quoted) => {
                let Variable { items, is_ragged, .. } = variable.unwrap_or_else(unknown_items);
                return fields.items(&items, is_ragged, is_quoted);
            }
            ("", _) => {
                value.filter(|_| all.is_none() || !state.variables.contains_key("IFS")).unwrap_or(unknown)
            }
            (":-" | "-" | ":=" | "=" | ":+" | "+" | ":?" | "?", _) => {
                return self.alternative(
                    parameter,
                    value.filter(|_| all.is_none()),
                    is_quoted,
                    state,
                    fields,
                );
            }
            ("#" | "##" | "%" | "%%", _) => {
                let pattern = self.expand_whole(argument, false, state);
                let pattern =
                    pattern.pattern.unwrap_or_else(|| menshen_policy::wildcard::escape(&pattern.text));
                value
                    .filter(|_| all.is_none())
                    .and_then(|value| trimmed(&value, operator, &pattern))
                    .unwrap_or(unknown)
            }
            (":", _) => {
                self.arithmetic_word(argument, state);
                unknown
            }
            _ => {
                let argument = self.expand_text(argument, state);
                if *operator == "@" && argument == "P" {
                    self.unknown_code(&unknown, span);
                }
                marks::unknown_from(&(unknown + &argument))
            }
        };
        fields.items(&[text], all.is_some() && parameter.prefix != Some('#'), is_quoted);
    }

    /// The items that the parameter names, or `None` if they are not known.
    fn select(&self, state: &State, name: &str, index: Option<&str>, is_all: bool) -> Option<Variable> {
        let (array, position) = match name.parse::<usize>() {
            Ok(position @ 1..) => ("@", Some(position - 1)),
            _ => (if name == "*" { "@" } else { name }, index.map_or(Some(0), |index| index.parse().ok())),
        };
        let variable = self.lookup(state, array)?;
        match (&*variable.items, position) {
            _ if is_all => Some(variable),
            ([only], _)
                if !marks::is_known(only)
                    && (variable.is_ragged || position == Some(0) || *only == NUMBER.to_string()) =>
            {
                Some(variable)
            }
            (items, Some(position)) if !variable.is_ragged => items.get(position).cloned().map(Variable::of),
            _ => None,
        }
    }

    /// `${!name}` reads the variable that `name` holds the name of, and evaluates an index in it.
    fn indirect(&mut self, name: &str, state: &mut State, span: &Span) {
        match self
            .select(state, name, None, false)
            .map(|variable| variable.items.concat())
            .filter(|named| is_name(named))
        {
            Some(named) => self.reveal(state, &named, span),
            None => {
                self.reveal_all(span);
                self.unknown_code("", span);
            }
        }
    }

    /// `${name:-word}` and its kin. The word's effects count whether or not it is used.
    fn alternative(
        &mut self,
        parameter: &Parameter,
        value: Option<String>,
        is_quoted: bool,
        state: &mut State,
        fields: &mut Fields,
    ) {
        let Parameter { name, operator, argument, span, .. } = parameter;
        let is_set = value
            .as_deref()
            .filter(|value| marks::is_known_in_shape(value))
            .map(|value| !value.is_empty() || !operator.starts_with(':'));
        let uses_word = is_set.map(|is_set| is_set == operator.ends_with('+'));
        if uses_word == Some(true) && !operator.ends_with(['=', '?']) {
            fields.expanded("", is_quoted);
            for (at, piece) in braces::pieces(argument).into_iter().enumerate() {
                match piece {
                    braces::Piece::Bare(text) => {
                        let has_tilde = at == 0
                            && text.starts_with('~')
                            && (text.contains('/') || argument.parts.len() == 1);
                        let (tilde, rest) =
                            text.split_at(if has_tilde { text.find('/').unwrap_or(text.len()) } else { 0 });
                        self.expand_pieces(&[braces::Piece::Bare(tilde.into())], false, state, fields, span);
                        fields.expanded(rest, is_quoted);
                    }
                    other => self.expand_pieces(&[other], false, state, fields, span),
                }
            }
            return;
        }
        let mut tried = state.clone();
        let word = self.expand_text(argument, &mut tried);
        state.widen(&tried);
        let is_unset_temp = name == "TMPDIR" && value.is_none() && operator.ends_with('-');
        let text = match (uses_word, value) {
            (Some(false), Some(value)) if !operator.ends_with('+') => value,
            (Some(false), _) => String::new(),
            _ if is_unset_temp => word,
            // The word stays in the text, so that `${X:-.env}` is still seen to name a secret.
            (_, value) => marks::unknown_from(&value.unwrap_or_default()) + &word,
        };
        if operator.ends_with('=') && uses_word != Some(false) {
            self.assign(state, name, text.clone(), span);
        }
        fields.expanded(&text, is_quoted);
    }
}

fn unknown_items() -> Variable {
    Variable { is_ragged: true, ..Variable::of(UNKNOWN.to_string()) }
}

fn trimmed(value: &str, operator: &str, pattern: &str) -> Option<String> {
    if !marks::is_known(value)
        || !marks::is_known(pattern)
        || value.len().max(pattern.len()) > MAX_TRIMMED_BYTES
    {
        return None;
    }
    let from_start = operator.starts_with('#');
    let mut cuts: Vec<_> = value.char_indices().map(|(at, _)| at).chain([value.len()]).collect();
    if from_start == (operator.len() == 2) {
        cuts.reverse();
    }
    let halves = cuts
        .into_iter()
        .map(|cut| value.split_at(cut))
        .map(|(start, end)| if from_start { (start, end) } else { (end, start) });
    Some(
        halves
            .into_iter()
            .find(|(removed, _)| name_matches(pattern, removed, Case::Exact))
            .map_or(value, |(_, kept)| kept)
            .to_owned(),
    )
}
