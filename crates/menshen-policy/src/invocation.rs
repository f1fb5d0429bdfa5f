//! One run of a program within a command line, as `command` rules see it.

use std::sync::Arc;

/// `None` stands for a word that is known only when the command runs.
pub type Word = Option<String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Invocation {
    /// The program's bare name, then its arguments.
    pub words: Vec<Word>,
    /// The subcommands and operands alone: `push origin` in `git -C . push -q origin`.
    pub operands: Vec<Word>,
    /// The program as an allow rule must spell it: a bare name, or a path such as `./test.sh`. `None` when the
    /// words do not tell what runs: after `sudo`, outside the workspace, with a risky variable, with piped code.
    pub vouchable_as: Option<String>,
    /// The runner that was given these words, as in `uv run pytest`. A rule that names it speaks of this too.
    pub runner: Option<Arc<Invocation>>,
}

impl Invocation {
    /// This invocation, then each runner around it.
    pub fn and_runners(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |inner| inner.runner.as_deref())
    }

    /// The strict reading, for allow rules: `command` is how the words start.
    pub fn starts_with(&self, command: &[String], exact: bool) -> bool {
        let Some((program, arguments)) = command.split_first() else { return false };
        self.vouchable_as.as_ref() == Some(program)
            && if exact { self.words.len() == command.len() } else { self.words.len() >= command.len() }
            && arguments
                .iter()
                .zip(self.words.iter().skip(1))
                .all(|(wanted, word)| word.as_ref() == Some(wanted))
    }

    /// The loose reading, for deny and ask rules: flags may stand anywhere, and an unknown word may be any.
    pub fn may_be(&self, command: &[String], exact: bool) -> bool {
        let (Some((program, wanted)), Some((name, arguments))) =
            (command.split_first(), self.words.split_first())
        else {
            return false;
        };
        if name.as_deref() != program.rsplit('/').next() || (exact && arguments.len() != wanted.len()) {
            return false;
        }
        let is_flag = |word: &&String| word.starts_with('-');
        let operands = || wanted.iter().filter(|word| !is_flag(word));
        // `operands` has a subcommand's own name, and this has it as it was spelled.
        let spelled = arguments.iter().filter(|word| !word.as_ref().is_some_and(|word| is_flag(&word)));
        may_start(arguments.iter(), wanted.iter())
            || ((may_start(self.operands.iter(), operands()) || may_start(spelled, operands()))
                && wanted.iter().filter(is_flag).all(|flag| arguments.iter().any(|word| may_set(word, flag))))
    }

    /// The command that an allow rule would name, if one can.
    pub fn as_command(&self) -> Option<Vec<String>> {
        let spelled = |run: &Self| {
            std::iter::once(&run.vouchable_as).chain(run.words.iter().skip(1)).cloned().collect()
        };
        self.and_runners().filter_map(spelled).last()
    }
}

fn may_start<'a>(
    mut words: impl Iterator<Item = &'a Word>,
    wanted: impl Iterator<Item = &'a String>,
) -> bool {
    for wanted in wanted {
        match words.next() {
            Some(Some(word)) if word == wanted => {}
            Some(None) => return true,
            _ => return false,
        }
    }
    true
}

fn may_set(word: &Word, flag: &str) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-').filter(|rest| !rest.starts_with('-'))
    }
    let Some(word) = word else { return true };
    match (letters(word), letters(flag)) {
        (Some(given), Some(wanted)) => wanted.chars().all(|letter| given.contains(letter)),
        _ => word == flag || word.split('=').next() == Some(flag),
    }
}
