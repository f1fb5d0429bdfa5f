//! Word expansion, in the shell's order: braces, `~`, parameters and commands, splitting, then globs.

mod arithmetic;
mod braces;
mod fields;
mod glob;
mod parameter;

use braces::Piece;
use fields::Fields;

use crate::interpret::{Input, Interpreter, State};
use crate::marks::{self, NUMBER, UNKNOWN};
use crate::syntax::{Expansion, List, Part, Span, Word};

const DECLARATIONS: [&str; 5] = ["export", "declare", "typeset", "local", "readonly"];

/// One argument of a command.
#[derive(Clone, Debug, Default)]
pub struct Arg {
    pub text: String,
    pub span: Span,
    /// It stands for any number of arguments, or none.
    pub splits: bool,
    /// It stands for one argument at least.
    pub is_never_empty: bool,
    /// The items of `name=(…)`.
    pub array: Option<Vec<Arg>>,
}

impl Arg {
    pub fn new(text: impl Into<String>, span: &Span) -> Self {
        Self { text: text.into(), span: span.clone(), ..Self::default() }
    }

    pub fn unknown(span: &Span) -> Self {
        Self::new(UNKNOWN, span)
    }

    /// Another text from the same place.
    pub fn with(&self, text: impl Into<String>) -> Self {
        Self { splits: self.splits, ..Self::new(text, &self.span) }
    }

    pub fn may_be_flag(&self) -> bool {
        self.text.starts_with(marks::is_wild) || (self.splits && self.text.contains(marks::is_wild))
    }
}

/// Arguments as the items of an array, and whether their number is known.
pub fn as_items(arguments: &[Arg]) -> (Vec<String>, bool) {
    (arguments.iter().map(|item| item.text.clone()).collect(), arguments.iter().all(|item| !item.splits))
}

impl Interpreter<'_> {
    pub fn expand_command(&mut self, words: &[Word], state: &mut State) -> Vec<Arg> {
        let name = words.first().and_then(Word::bare).unwrap_or_default();
        let mut arguments = Vec::with_capacity(words.len());
        for (at, word) in words.iter().enumerate() {
            let before = at.checked_sub(1).and_then(|before| words[before].bare());
            // Braces expand here too, and then the word is an ordinary one.
            let is_one =
                || word.array().is_some() || braces::expand(word).is_some_and(|choices| choices.len() == 1);
            if DECLARATIONS.contains(&name) && word.is_assignment() && is_one() {
                let array = word.array().map(|items| self.expand_words(items, state));
                arguments.push(Arg { array, ..Arg::new(self.expand_assignment(word, state), &word.span) });
            } else if matches!(name, "[" | "test")
                && matches!(before, Some("-n" | "-z"))
                && word.is_one_parameter()
                && !state.is_tracing
                && !state.functions.contains_key(name)
            {
                // Testing whether a secret is set does not show it.
                arguments.push(Arg::unknown(&word.span));
            } else {
                self.expand_word(word, state, &mut arguments);
            }
        }
        arguments
    }

    pub fn expand_words(&mut self, words: &[Word], state: &mut State) -> Vec<Arg> {
        let mut arguments = Vec::new();
        words.iter().for_each(|word| self.expand_word(word, state, &mut arguments));
        arguments
    }

    fn expand_word(&mut self, word: &Word, state: &mut State, arguments: &mut Vec<Arg>) {
        if word.array().is_some() {
            self.unknown_code("", &word.span);
        }
        let Some(choices) = braces::expand(word) else {
            self.expand_text(word, state);
            // What the braces could spell includes `$(…)` and any variable's name.
            self.unknown_code("", &word.span);
            return arguments.push(Arg { splits: true, ..Arg::unknown(&word.span) });
        };
        // Once braces have expanded, bash no longer takes the word for an assignment.
        let is_assignment = word.is_assignment() && choices.len() == 1;
        for pieces in choices {
            let mut fields = Fields::splitting(state);
            self.expand_pieces(&pieces, is_assignment, state, &mut fields, &word.span);
            for mut field in fields.finish() {
                if field.splits {
                    field.text = self.before_splitting(&field.text, state, &word.span);
                }
                let count = arguments.len();
                self.expand_glob(field, state, &word.span, arguments);
                if !self.spend((arguments.len() - count).max(1), &word.span) {
                    return;
                }
            }
        }
    }

    /// Expands without splitting or globs.
    pub fn expand_text(&mut self, word: &Word, state: &mut State) -> String {
        self.expand_whole(word, false, state).text
    }

    pub fn expand_assignment(&mut self, word: &Word, state: &mut State) -> String {
        self.expand_whole(word, true, state).text
    }

    fn expand_whole(&mut self, word: &Word, is_assignment: bool, state: &mut State) -> fields::Field {
        let mut fields = Fields::joining();
        self.expand_pieces(&braces::pieces(word), is_assignment, state, &mut fields, &word.span);
        fields.finish().pop().unwrap_or_default()
    }

    fn expand_pieces(
        &mut self,
        pieces: &[Piece],
        is_assignment: bool,
        state: &mut State,
        fields: &mut Fields,
        span: &Span,
    ) {
        for (at, piece) in pieces.iter().enumerate() {
            let size = fields.size();
            match piece {
                Piece::Bare(text) => {
                    self.expand_tildes(text, (at == 0, at + 1 == pieces.len()), is_assignment, state, fields)
                }
                Piece::Other(Part::Bare(text) | Part::Quoted(text)) => fields.quoted(text),
                Piece::Other(Part::Expansion { what, is_quoted }) => {
                    self.nested(span, |this| this.expansion(what, *is_quoted, state, fields, span));
                }
            }
            if !self.spend_text(fields.size() - size, span) {
                return;
            }
        }
    }

    /// A `~` counts at the start of a word, and after `=` or `:` in an assignment.
    fn expand_tildes(
        &self,
        text: &str,
        (is_first, is_last): (bool, bool),
        is_assignment: bool,
        state: &State,
        fields: &mut Fields,
    ) {
        let mut done = 0;
        for (at, _) in text.match_indices('~') {
            let follows = |separator| is_assignment && text[..at].ends_with(separator);
            let is_start = (is_first && at == 0)
                || follows(':')
                || (is_first && follows('=') && text.find('=') == Some(at - 1));
            if !is_start || at < done {
                continue;
            }
            let end = text[at..].find(|c| c == '/' || (is_assignment && c == ':')).map(|end| at + end);
            let Some(end) = end.or(is_last.then_some(text.len())) else {
                continue;
            };
            let home = self.context.places.layout.home.as_str();
            let folder = match &text[at + 1..end] {
                "" => self.lookup(state, "HOME").map(|variable| variable.items.concat()),
                "+" => self.lookup(state, "PWD").map(|variable| variable.items.concat()),
                user if home.rsplit('/').next() == Some(user)
                    || (self.context.variable)("USER").is_some_and(|own| own == user) =>
                {
                    Some(home.to_owned())
                }
                _ => None,
            };
            fields.bare(&text[done..at]);
            fields.quoted(&folder.unwrap_or_else(|| format!("/{UNKNOWN}")));
            done = end;
        }
        fields.bare(&text[done..]);
    }

    fn expansion(
        &mut self,
        what: &Expansion,
        is_quoted: bool,
        state: &mut State,
        fields: &mut Fields,
        span: &Span,
    ) {
        match what {
            Expansion::Parameter(parameter) => self.parameter(parameter, is_quoted, state, fields),
            Expansion::Command(list) => {
                let mut printed = self.substitute(list, state, self.input.shared());
                // `$(< file)` prints the file, with no command to say so.
                if printed.is_empty() && !list.is_empty() {
                    printed.push(UNKNOWN);
                }
                fields.expanded(printed.trim_end_matches('\n'), is_quoted);
            }
            Expansion::Arithmetic(expression) => {
                self.arithmetic_word(expression, state);
                fields.quoted(&NUMBER.to_string());
            }
            Expansion::Process { list, is_fed } => {
                self.has_background_jobs = true;
                let input = if *is_fed {
                    Input::Text(marks::unknown_from(&self.input.text()).into())
                } else {
                    self.input.shared()
                };
                let printed = self.substitute(list, state, input);
                if *is_fed {
                    self.print(marks::unknown_from(&printed));
                }
                fields.quoted(&self.open_pipe(printed));
            }
            Expansion::Array(_) => {}
            Expansion::Group(inside) => {
                self.expand_text(inside, state);
                self.unseen("glob", "Uses an extended {}, which zsh would read as code", span);
                fields.expanded(&UNKNOWN.to_string(), false);
            }
        }
    }

    fn substitute(&mut self, list: &List, state: &State, input: Input) -> String {
        let state = State { exits_on_error: false, ..state.clone() };
        self.capture(|this| this.until_exit(|this| this.with_input(input, |this| this.list(list, state)))).1
    }
}
