//! The shell's own commands.

use menshen_policy::Invocation;

use super::declarations::{flags_and_operands, set_positional};
use super::state::{Courses, Variable};
use super::{Interpreter, Launch, State, Status};
use crate::expand::Arg;
use crate::marks::{self, UNKNOWN};
use crate::syntax::{Grammar, Span, Word, unescape};

const ARITHMETIC_TESTS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Interpreter<'_> {
    /// Gives the state back if the command is not a builtin.
    pub(super) fn builtin(
        &mut self,
        words: &[Arg],
        mut state: State,
        launch: &Launch,
    ) -> Result<Courses, State> {
        let Some((name, arguments)) = words.split_first() else { return Err(state) };
        let (builtin, span) = (name.text.as_str(), &launch.span);
        let mut status = Status::Either;
        if let ("echo" | "printf", Some(first), Some(last)) = (builtin, arguments.first(), arguments.last()) {
            self.literal_data.push(first.span.start..last.span.end);
        }
        match builtin {
            "cd" | "pushd" | "popd" => {
                return Ok(self.under_errexit(|this| this.change_directory(builtin, arguments, state)));
            }
            "eval" => {
                let texts: Vec<_> = arguments
                    .iter()
                    .map(|word| word.text.as_str())
                    .skip_while(|text| *text == "--")
                    .collect();
                return Ok(self.with_input(self.input.shared(), |this| {
                    this.evaluate(&texts.join(" "), span, state, Grammar::Bash)
                }));
            }
            "command" | "builtin" | "exec" => return Ok(self.prefix(builtin, arguments, state, launch)),
            ":" | "true" => status = Status::Succeeded,
            "false" => status = Status::Failed,
            "exit" | "logout" => status = Status::Exits,
            "return" if self.scope.locals.is_some() => status = Status::Returns,
            "break" | "continue" if self.scope.loops > 0 => {
                let loops = arguments.first().map_or(1, |count| count.text.parse().unwrap_or(usize::MAX));
                status = Status::Breaks(loops.clamp(1, self.scope.loops));
            }
            "return" | "break" | "continue" => {}
            "echo" => self.print(echoed(arguments)),
            "printf" => self.printf(arguments, &mut state, span),
            "pwd" => self.print(
                state.cwd.as_ref().map_or_else(|| UNKNOWN.to_string(), |cwd| format!("{}\n", cwd.logical)),
            ),
            "test" | "[" => self.test(arguments, &mut state),
            "let" => arguments
                .iter()
                .for_each(|expression| self.arithmetic(&expression.text, &mut state, &expression.span)),
            "export" | "declare" | "typeset" | "local" | "readonly" => {
                self.declare(builtin, arguments, &mut state, span)
            }
            "unset" => self.unset(arguments, &mut state),
            "read" | "mapfile" | "readarray" | "getopts" => self.read(builtin, arguments, &mut state, span),
            "set" => self.set(arguments, &mut state, span),
            "shopt" => self.shopt(arguments, &mut state, span),
            "shift" => self.shift(arguments, &mut state, span),
            "trap" => self.trap(arguments, &state),
            _ => return Err(state),
        }
        let known = |word: &Arg| marks::is_known(&word.text).then(|| word.text.clone());
        let (words, operands) = (words.iter().map(known).collect(), arguments.iter().map(known).collect());
        self.intern(Invocation { words, operands, vouchable_as: None, runner: None }, span);
        Ok(state.ends(status))
    }

    /// With `set -e`, a `cd` that stands alone ends the line if it fails.
    fn under_errexit(&mut self, work: impl FnOnce(&mut Self) -> Courses) -> Courses {
        let is_fatal = self.stands_alone;
        let mut ends = work(self);
        for (_, status) in ends
            .iter_mut()
            .filter(|(state, status)| is_fatal && state.exits_on_error && *status == Status::Failed)
        {
            *status = Status::Exits;
        }
        ends
    }

    fn prefix(&mut self, builtin: &str, arguments: &[Arg], state: State, launch: &Launch) -> Courses {
        let (flags, command) = flags_and_operands(arguments, "a");
        if flags.iter().any(|(letter, _)| matches!(letter, 'v' | 'V')) {
            self.print(match command {
                [name] => marks::location_of(&name.text),
                _ => UNKNOWN.to_string(),
            });
            return state.ends(Status::Either);
        }
        if flags.iter().any(|(letter, _)| *letter != 'p') {
            self.unseen(builtin, "Runs {} with options whose outcome Menshen cannot follow", &launch.span);
        }
        self.nested(&launch.span, |this| this.launch(command, state, launch))
    }

    fn printf(&mut self, arguments: &[Arg], state: &mut State, span: &Span) {
        let (flags, operands) = flags_and_operands(arguments, "v");
        let printed = formatted(operands);
        if let Some((_, name)) = flags.iter().find(|(letter, _)| *letter == 'v') {
            return self.assign_named(state, name, Variable::of(printed), span);
        }
        // An unknown format could be `-v` or hold `%n`, and both assign to a name that may have an index.
        if let [format, rest @ ..] = operands {
            let may_assign =
                format.text.contains("%n") || (format.may_be_flag() && (format.splits || !rest.is_empty()));
            if may_assign {
                self.unseen("printf", "Runs {} with a format that could set a variable", &format.span);
            }
        }
        self.print(printed);
    }

    /// `test -v 'a[$(…)]'` evaluates the index.
    fn test(&mut self, arguments: &[Arg], state: &mut State) {
        for pair in arguments.windows(2) {
            let [flag, name] = pair else { continue };
            if matches!(flag.text.as_str(), "-v" | "-R")
                || (flag.may_be_flag() && name.text.contains('[') && name.text.len() > 1)
            {
                self.variable_name(state, &name.text, &name.span);
            }
        }
    }

    pub(super) fn conditional(&mut self, words: &[Word], state: &mut State) {
        let operator =
            |at: Option<usize>| at.and_then(|at| words.get(at)).and_then(Word::bare).unwrap_or_default();
        for (at, word) in words.iter().enumerate() {
            let (before, after) = (operator(at.checked_sub(1)), operator(Some(at + 1)));
            if matches!(before, "-n" | "-z") && word.is_one_parameter() && !state.is_tracing {
                continue;
            }
            let text = self.expand_text(word, state);
            if ARITHMETIC_TESTS.contains(&before) || ARITHMETIC_TESTS.contains(&after) {
                self.arithmetic(&text, state, &word.span);
            } else if matches!(before, "-v" | "-R") {
                self.variable_name(state, &text, &word.span);
            }
        }
    }

    fn shift(&mut self, arguments: &[Arg], state: &mut State, span: &Span) {
        let current = self.positional_arguments(state, span);
        let count = arguments.first().map_or(Some(1), |count| count.text.parse().ok());
        match count.filter(|_| current.iter().all(|item| !item.splits)) {
            Some(count) => set_positional(state, current.get(count..).unwrap_or(&current)),
            None if current.len() == 1 && current[0].splits => {}
            None => state.forget("@"),
        }
    }

    /// The action may run at any later point, so it is described both here and at the end.
    fn trap(&mut self, arguments: &[Arg], state: &State) {
        let (_, operands) = flags_and_operands(arguments, "");
        let Some((action, signals)) = operands.split_first().filter(|(action, _)| action.text != "-") else {
            return;
        };
        let ends = self.uncertainly(true, |this| {
            this.evaluate(&action.text, &action.span, state.clone(), Grammar::Bash)
        });
        let only_at_exit = signals.iter().all(|signal| matches!(signal.text.as_str(), "EXIT" | "0"));
        if !only_at_exit && ends.iter().any(|(end, status)| end != state && status.goes_on()) {
            self.unseen(
                "trap",
                "Sets a {} that changes the shell at a time that cannot be known",
                &action.span,
            );
        }
        self.traps.push((action.text.clone(), action.span.clone()));
    }
}

fn echoed(arguments: &[Arg]) -> String {
    let is_flag = |word: &&Arg| {
        word.text
            .strip_prefix('-')
            .is_some_and(|letters| !letters.is_empty() && letters.trim_matches(['n', 'e', 'E']).is_empty())
    };
    let flags: String = arguments.iter().take_while(is_flag).map(|flag| flag.text.as_str()).collect();
    let words: Vec<_> = arguments.iter().skip_while(is_flag).map(|word| word.text.as_str()).collect();
    let text = words.join(" ") + if flags.contains('n') { "" } else { "\n" };
    // Shells differ on whether `echo` reads escapes, so the text stays only as a hint of what it could say.
    if text.contains('\\') { format!("{}{UNKNOWN}", unescape(&text)) } else { text }
}

/// Knows `%s` and escapes.
fn formatted(operands: &[Arg]) -> String {
    let unknown =
        || marks::unknown_from(&operands.iter().map(|operand| operand.text.as_str()).collect::<String>());
    let Some((format, mut values)) = operands.split_first() else { return unknown() };
    let pieces: Vec<_> = format.text.split("%s").collect();
    if pieces.iter().any(|piece| piece.contains('%')) || format.text.len() * values.len() > 1 << 16 {
        return unknown();
    }
    let mut printed = String::new();
    loop {
        for (index, piece) in pieces.iter().enumerate() {
            printed.extend(
                (index > 0).then(|| values.split_off_first()).flatten().map(|value| value.text.as_str()),
            );
            printed.push_str(&unescape(piece));
        }
        if values.is_empty() || pieces.len() == 1 {
            return printed;
        }
    }
}
