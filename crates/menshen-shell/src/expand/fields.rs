//! Builds the arguments of one word from its quoted, unquoted and expanded parts.

use menshen_policy::wildcard::escape;

use crate::interpret::State;
use crate::marks::{self, UNKNOWN};

#[derive(Debug, Default)]
pub struct Field {
    pub text: String,
    /// The text with its quoted parts escaped, once an unquoted wildcard has been met.
    pub pattern: Option<String>,
    pub splits: bool,
    /// Even empty quotes make an argument.
    is_present: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Splitting {
    Never,
    OnWhiteSpace,
    /// `IFS` was changed.
    Unknown,
}

pub struct Fields {
    done: Vec<Field>,
    current: Field,
    splitting: Splitting,
    size: usize,
}

impl Fields {
    pub fn splitting(state: &State) -> Self {
        let splitting =
            if state.variables.contains_key("IFS") { Splitting::Unknown } else { Splitting::OnWhiteSpace };
        Self { splitting, ..Self::joining() }
    }

    pub fn joining() -> Self {
        Self { done: Vec::new(), current: Field::default(), splitting: Splitting::Never, size: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn quoted(&mut self, text: &str) {
        if let Some(pattern) = &mut self.current.pattern {
            pattern.push_str(&escape(text).replace(']', "\\]"));
        }
        self.push(text);
    }

    pub fn bare(&mut self, text: &str) {
        let field = &mut self.current;
        if field.pattern.is_none() && text.contains(['*', '?', '[']) {
            field.pattern = Some(escape(&field.text));
        }
        field.pattern.iter_mut().for_each(|pattern| pattern.push_str(text));
        field.splits |= !marks::is_known(text);
        if !text.is_empty() {
            self.push(text);
        }
    }

    fn push(&mut self, text: &str) {
        self.size += text.len();
        self.current.text.push_str(text);
        self.current.is_present = true;
    }

    pub fn expanded(&mut self, text: &str, is_quoted: bool) {
        match self.splitting {
            _ if is_quoted => self.quoted(text),
            Splitting::Never => self.bare(text),
            Splitting::Unknown if !marks::is_line_of_one_kind(text) => {
                self.bare(&format!("{UNKNOWN}{}", marks::unknown_from(text)))
            }
            _ => {
                for (index, run) in text.split([' ', '\t', '\n']).enumerate() {
                    if index > 0 {
                        self.end_field();
                    }
                    self.bare(run);
                }
            }
        }
    }

    /// The items of `"$@"` or `${array[@]}`.
    pub fn items(&mut self, items: &[String], is_ragged: bool, is_quoted: bool) {
        for (index, item) in items.iter().enumerate() {
            match self.splitting {
                _ if index == 0 => {}
                Splitting::Never => self.quoted(" "),
                _ => self.end_field(),
            }
            self.expanded(item, is_quoted);
            self.current.splits |= is_ragged && !marks::is_known(item);
        }
    }

    fn end_field(&mut self) {
        let field = std::mem::take(&mut self.current);
        self.done.extend(field.is_present.then_some(field));
    }

    pub fn finish(mut self) -> Vec<Field> {
        self.end_field();
        self.done
    }
}
