//! Loops. One over known words is followed word by word, and any other until a pass shows nothing new.

use super::flow::{or_unreached, split};
use super::state::{Courses, join, merge};
use super::{Interpreter, State, Status};
use crate::syntax::{List, Span, When, Word};

/// After this many passes that each found a new state, what differs between them becomes unknown.
const EXACT_PASSES: usize = 3;

impl Interpreter<'_> {
    pub(super) fn while_loop(
        &mut self,
        condition: &List,
        until: bool,
        body: &List,
        state: State,
        span: &Span,
    ) -> Courses {
        let mut left = Courses::new();
        let mut ends = self.repeat(state, span, |this, courses| {
            let tested = this.condition(condition, courses);
            let (taken, passed) = split(tested.clone(), if until { When::Failed } else { When::Succeeded });
            left.extend(passed);
            this.list_from(body, or_unreached(taken, &tested))
        });
        ends.extend(after_pass(left));
        merge(ends)
    }

    pub(super) fn counting_loop(&mut self, header: &Word, body: &List, state: State) -> Courses {
        self.repeat(state, &header.span, |this, mut courses| {
            courses.iter_mut().for_each(|(state, _)| this.arithmetic_word(header, state));
            this.list_from(body, courses)
        })
    }

    pub(super) fn for_loop(
        &mut self,
        name: &str,
        words: Option<&[Word]>,
        body: &List,
        mut state: State,
        span: &Span,
    ) -> Courses {
        let items = match words {
            Some(words) => self.expand_words(words, &mut state),
            None => self.positional_arguments(&state, span),
        };
        if items.is_empty() {
            self.uncertainly(true, |this| this.list(body, state.clone()));
        }
        let is_repeated = items.len() > 1;
        let (mut courses, mut ends) = (state.ends(Status::Succeeded), Courses::new());
        for item in items {
            let pass = |this: &mut Self, mut courses: Courses| {
                for (state, _) in courses.iter_mut().filter(|(_, status)| status.goes_on()) {
                    this.assign(state, name, item.text.clone(), &item.span);
                }
                this.list_from(body, courses)
            };
            courses = if item.splits {
                self.branch(courses, When::Always, span, |this, state| this.repeat(state, span, pass))
            } else {
                let passed = self.in_loop(is_repeated, |this| pass(this, courses));
                // `break` and `continue` are not told apart, so such a course both leaves and goes on.
                ends.extend(passed.iter().filter(|(_, status)| matches!(status, Status::Breaks(_))).cloned());
                ends = merge(ends);
                merge(passed.into_iter().map(|(state, status)| (state, resumed(status))).collect())
            };
        }
        courses.extend(after_pass(ends));
        merge(courses)
    }

    /// Every state that any number of passes could leave.
    fn repeat(
        &mut self,
        state: State,
        span: &Span,
        mut pass: impl FnMut(&mut Self, Courses) -> Courses,
    ) -> Courses {
        let mut reached = state.ends(Status::Either);
        let mut left = Courses::new();
        for count in 1.. {
            let replaced_before = self.changes.replacements();
            let ends = self.in_loop(true, |this| pass(this, reached.clone()));
            let (going_on, leaving): (Courses, Courses) =
                after_pass(ends).partition(|(_, status)| status.goes_on());
            left = merge([left, leaving].concat());
            let mut next = merge([reached.clone(), going_on].concat());
            if count >= EXACT_PASSES && next != reached {
                next = join(next, |a, b| a.functions == b.functions);
            }
            let is_settled = next == reached && (count > 1 || self.changes.replacements() == replaced_before);
            reached = next;
            if is_settled || !self.spend(1, span) {
                break;
            }
        }
        merge([reached, left].concat())
    }

    fn in_loop(&mut self, is_repeated: bool, pass: impl FnOnce(&mut Self) -> Courses) -> Courses {
        self.scope.loops += 1;
        let ends = self.uncertainly(is_repeated, pass);
        self.scope.loops -= 1;
        ends
    }
}

fn resumed(status: Status) -> Status {
    if matches!(status, Status::Breaks(_)) { Status::Either } else { status }
}

fn after_pass(ends: Courses) -> impl Iterator<Item = (State, Status)> {
    ends.into_iter().map(|(state, status)| match status {
        Status::Breaks(loops) if loops > 1 => (state, Status::Breaks(loops - 1)),
        Status::Returns | Status::Exits => (state, status),
        _ => (state, Status::Either),
    })
}
