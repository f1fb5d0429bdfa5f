//! What the shell knows at one point of one course through a command line. Where a `cd` may fail or a branch may be
//! skipped, several courses go on side by side.

use std::collections::BTreeMap;
use std::rc::Rc;

use menshen_policy::ResolvedPath;

use crate::Context;
use crate::limits::MAX_COURSES;
use crate::marks::{self, NUMBER};
use crate::syntax::Command;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub real: ResolvedPath,
    /// As `cd` spelled it, which is what `cd ..` and `$PWD` go by.
    pub logical: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variable {
    /// One item, unless it is an array. The positional parameters are the array `@`.
    pub items: Rc<[String]>,
    /// The items stand for any number of their kind.
    pub is_ragged: bool,
    pub is_exported: bool,
    /// On some course it was never set, so it may still have the environment's value.
    pub may_be_inherited: bool,
    /// An assignment fails, which in some places does not end the line.
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub struct Function(pub Rc<Command>);

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Function {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Globbing {
    #[default]
    Usual,
    /// `nullglob`
    DropsUnmatched,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// `None` is unknown.
    pub cwd: Option<Rc<Folder>>,
    /// The folders that `popd` returns to.
    pub stack: Vec<Option<Rc<Folder>>>,
    pub variables: Rc<BTreeMap<Rc<str>, Variable>>,
    pub functions: Rc<BTreeMap<Rc<str>, Function>>,
    pub globbing: Globbing,
    pub exits_on_error: bool,
    /// `set -x` prints every word, even one that is only tested.
    pub is_tracing: bool,
    /// A variable is set that changes what programs do.
    pub is_tampered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Succeeded,
    Failed,
    Either,
    /// Leaves this many loops.
    Breaks(usize),
    Returns,
    Exits,
}

impl Status {
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Either)
    }
}

pub type Courses = Vec<(State, Status)>;

impl State {
    pub fn new(context: &Context) -> Self {
        let folder = Folder {
            real: ResolvedPath::folder(context.places.files, context.cwd),
            logical: context.cwd.to_owned(),
        };
        Self { cwd: Some(Rc::new(folder)), ..Self::default() }
    }

    pub fn ends(self, status: Status) -> Courses {
        vec![(self, status)]
    }

    pub fn folder(&self) -> Option<ResolvedPath> {
        self.cwd.as_ref().map(|cwd| cwd.real.clone())
    }

    pub fn set(&mut self, name: &str, variable: Variable) {
        let variable = match self.variables.get(name) {
            Some(before) if *before == variable => return,
            Some(before) if before.is_read_only => Variable::either(Some(before), Some(&variable)),
            _ => variable,
        };
        Rc::make_mut(&mut self.variables).insert(name.into(), variable);
    }

    pub fn freeze(&mut self, name: &str) {
        if let Some(variable) = Rc::make_mut(&mut self.variables).get_mut(name) {
            variable.is_read_only = true;
        }
    }

    pub fn forget(&mut self, name: &str) {
        if self.variables.contains_key(name) {
            Rc::make_mut(&mut self.variables).remove(name);
        }
    }

    /// Ends a temporary value. Shells differ on when it lasts, so an earlier value comes back as unknown.
    pub fn restore(&mut self, name: &str, before: &Self) {
        match (before.variables.get(name), self.variables.get(name)) {
            (None, _) => self.forget(name),
            (earlier, now) => self.set(name, Variable::either(earlier, now)),
        }
    }

    /// What a new shell process starts with.
    pub fn for_child(&self) -> Self {
        let exported = self.variables.iter().filter(|(_, variable)| variable.is_exported);
        let variables =
            Rc::new(exported.map(|(name, variable)| (Rc::clone(name), variable.clone())).collect());
        Self { cwd: self.cwd.clone(), variables, is_tampered: self.is_tampered, ..Self::default() }
    }

    /// Keeps only what holds in both states. Their functions must be the same.
    pub fn widen(&mut self, other: &Self) {
        if self.cwd != other.cwd {
            self.cwd = None;
        }
        if self.stack != other.stack {
            self.stack = vec![None];
        }
        let mine = Rc::clone(&self.variables);
        for name in mine.keys().chain(other.variables.keys()) {
            self.set(name, Variable::either(mine.get(name), other.variables.get(name)));
        }
        self.globbing = self.globbing.max(other.globbing);
        self.exits_on_error &= other.exits_on_error;
        self.is_tracing |= other.is_tracing;
        self.is_tampered |= other.is_tampered;
    }
}

impl Variable {
    pub fn of(text: String) -> Self {
        Self { items: Rc::new([text]), ..Self::default() }
    }

    fn either(first: Option<&Self>, second: Option<&Self>) -> Self {
        if let Some(same) = first.filter(|_| first == second) {
            return same.clone();
        }
        let both = || first.into_iter().chain(second);
        let items = || both().flat_map(|variable| variable.items.iter());
        let is_number =
            items().all(|item| !item.is_empty() && item.chars().all(|c| c == NUMBER || c.is_ascii_digit()));
        let fetched = items().find(|item| item.contains(marks::FETCHED));
        let text =
            if is_number { NUMBER.to_string() } else { marks::unknown_from(fetched.map_or("", |item| item)) };
        Self {
            is_ragged: both().any(|variable| variable.is_ragged || variable.items.len() != 1),
            is_exported: both().any(|variable| variable.is_exported),
            may_be_inherited: first.is_none()
                || second.is_none()
                || both().any(|variable| variable.may_be_inherited),
            is_read_only: both().any(|variable| variable.is_read_only),
            ..Self::of(text)
        }
    }
}

/// Joins courses that are alike, and gives up detail while there are too many: first variables, then folders.
pub fn merge(courses: Courses) -> Courses {
    let tests: [fn(&State, &State) -> bool; 3] = [
        |a, b| a == b,
        |a, b| a.functions == b.functions && a.cwd == b.cwd,
        |a, b| a.functions == b.functions,
    ];
    tests.into_iter().enumerate().fold(courses, |courses, (round, is_alike)| {
        let most = if round == 0 { 1 } else { MAX_COURSES };
        if courses.len() <= most { courses } else { join(courses, is_alike) }
    })
}

pub fn join(courses: Courses, is_alike: fn(&State, &State) -> bool) -> Courses {
    let mut joined = Courses::new();
    for (state, status) in courses {
        let can_join = |other: Status| other == status || (other.goes_on() && status.goes_on());
        match joined.iter_mut().find(|(kept, kept_status)| can_join(*kept_status) && is_alike(kept, &state)) {
            Some((kept, kept_status)) => {
                if *kept != state {
                    kept.widen(&state);
                }
                *kept_status = if *kept_status == status { status } else { Status::Either };
            }
            None => joined.push((state, status)),
        }
    }
    joined
}
