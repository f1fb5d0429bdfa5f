//! The syntax tree of a command line.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

/// Byte offsets in the command line.
pub type Span = Range<usize>;

pub type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
#[derive(Debug)]
pub struct Chain {
    pub links: Vec<(When, Pipeline)>,
    pub in_background: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    Succeeded,
    Failed,
}

#[derive(Debug, Default)]
pub struct Pipeline {
    pub negated: bool,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub form: Form,
    pub redirects: Vec<Redirect>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Form {
    Simple {
        assignments: Vec<Word>,
        words: Vec<Word>,
    },
    Subshell(List),
    Group(List),
    If {
        branches: Vec<(List, List)>,
        otherwise: List,
    },
    While {
        condition: List,
        until: bool,
        body: List,
    },
    /// Without words, it loops over the positional parameters.
    For {
        name: String,
        words: Option<Vec<Word>>,
        body: List,
    },
    Counting {
        header: Word,
        body: List,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, List)>,
    },
    Function {
        name: String,
        body: Rc<Command>,
    },
    Arithmetic(Word),
    /// The words of `[[ … ]]`.
    Test(Vec<Word>),
}

#[derive(Debug)]
pub struct Redirect {
    /// A number, or the variable of `{name}>file`.
    pub descriptor: Option<String>,
    pub kind: RedirectKind,
    pub appends: bool,
    pub span: Span,
}

#[derive(Debug)]
pub enum RedirectKind {
    Input(Word),
    Output(Word),
    /// `&>`
    AllOutput(Word),
    /// `<>`
    Both(Word),
    CopyInput(Word),
    CopyOutput(Word),
    HereString(Word),
    /// The body is filled in at the end of the line.
    Heredoc(Rc<OnceCell<Word>>),
}

#[derive(Debug, Default)]
pub struct Word {
    pub parts: Vec<Part>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Part {
    /// Unquoted text, in which braces, wildcards and `~` are special.
    Bare(String),
    Quoted(String),
    Expansion {
        what: Expansion,
        is_quoted: bool,
    },
}

#[derive(Debug)]
pub enum Expansion {
    Parameter(Box<Parameter>),
    Command(List),
    Arithmetic(Word),
    /// `<(…)`, or `>(…)` when the command is fed.
    Process {
        list: List,
        is_fed: bool,
    },
    /// The `(…)` of `name=(…)`.
    Array(Vec<Word>),
    /// An extended glob. Zsh reads the same text as qualifiers, which can run code.
    Group(Word),
}

#[derive(Debug, Default)]
pub struct Parameter {
    /// `#` or `!`.
    pub prefix: Option<char>,
    pub name: String,
    pub is_braced: bool,
    pub index: Option<Word>,
    pub operator: &'static str,
    pub argument: Word,
    pub span: Span,
}

impl Word {
    /// The text, if no part of it is quoted or expanded.
    pub fn bare(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// The items of `name=(…)`.
    pub fn array(&self) -> Option<&[Word]> {
        self.parts.iter().find_map(|part| match part {
            Part::Expansion { what: Expansion::Array(items), .. } => Some(items.as_slice()),
            _ => None,
        })
    }

    /// Whether it is `$name` and nothing more.
    pub fn is_one_parameter(&self) -> bool {
        let [Part::Expansion { what: Expansion::Parameter(parameter), .. }] = self.parts.as_slice() else {
            return false;
        };
        parameter.prefix.is_none()
            && parameter.index.is_none()
            && matches!(parameter.operator, "" | "-" | ":-")
            && parameter.argument.parts.is_empty()
    }

    pub fn push_bare(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Bare(last)) => last.push_str(text),
            _ => self.parts.push(Part::Bare(text.to_owned())),
        }
    }

    pub fn push_quoted(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Quoted(last)) => last.push_str(text),
            _ => self.parts.push(Part::Quoted(text.to_owned())),
        }
    }

    /// Whether it has the form `name=…`, `name+=…` or `name[…]=…`.
    pub fn is_assignment(&self) -> bool {
        let Some(Part::Bare(first)) = self.parts.first() else { return false };
        let (name, rest) = first.split_at(first.find(|c| !super::is_name_char(c)).unwrap_or(first.len()));
        let closes_index =
            |part: &Part| matches!(part, Part::Bare(text) if text.contains("]=") || text.contains("]+="));
        super::is_name(name)
            && (rest.starts_with('=')
                || rest.starts_with("+=")
                || (rest.starts_with('[') && self.parts.iter().any(closes_index)))
    }
}
