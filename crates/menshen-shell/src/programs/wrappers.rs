//! Programs that run another command: `timeout`, `sudo`, `env`, `xargs`, `sh -c`, `ssh` and their kin.

use std::rc::Rc;

use menshen_policy::program::{Role, Trait, Verb};
use menshen_policy::{Effect, Nature, Permission, Risk, Target};

use super::Run;
use crate::expand::{Arg, as_items};
use crate::interpret::{Folder, Input, Interpreter, Launch, State, Variable};
use crate::marks::{self, UNKNOWN};
use crate::syntax::{Grammar, Span};

/// Forms that a POSIX shell reads as something else than bash does.
const BASH_ONLY: [&str; 5] = ["((", "[[", "$'", "$[", "&>"];

impl Run<'_> {
    /// The state in which a command of this program starts.
    pub fn child_state(&self) -> State {
        let mut state = self.state.for_child();
        if self.at.cwd != self.state.folder() {
            state.cwd =
                self.at.cwd.clone().map(|real| Rc::new(Folder { logical: real.as_str().to_owned(), real }));
        }
        state.is_tampered |= self.is_foreign();
        state
    }

    fn is_foreign(&self) -> bool {
        self.launch.is_foreign || self.reading.does(Verb::System) || self.reading.has(Trait::Elsewhere)
    }

    pub fn child_launch(&self) -> Launch {
        let runner = if self.reading.has(Trait::Transparent) {
            self.launch.runner.clone()
        } else {
            self.at.invocation.clone()
        };
        Launch { span: self.span().clone(), runner, is_foreign: self.is_foreign() }
    }
}

impl Interpreter<'_> {
    /// True if a command was run, which has then printed for itself.
    pub(super) fn wrapped(&mut self, run: &Run) -> bool {
        let reading = &run.reading;
        let lines: Vec<_> = reading.in_role(Role::Shell).collect();
        if lines.is_empty() && reading.command.is_empty() && !reading.has(Trait::Env) {
            if reading.has(Trait::Elsewhere) && reading.has(Trait::Joins) {
                self.unseen_input(&Arg::unknown(run.span()));
            }
            return false;
        }
        let work = |this: &mut Self| {
            lines.iter().for_each(|line| this.shell_text(run, &line.text, &line.span));
            this.nested(run.span(), |this| this.run_command(run));
        };
        let is_plain = reading.has(Trait::Transparent) || reading.has(Trait::Shell);
        let effects_before = self.effects.len();
        self.in_subshell(|this| this.uncertainly(!is_plain, work));
        if reading.has(Trait::Elsewhere) {
            self.keep_only_grave(effects_before);
            self.print(marks::FETCHED.to_string());
        }
        true
    }

    fn run_command(&mut self, run: &Run) {
        let reading = &run.reading;
        let (mut state, launch, mut command) =
            (run.child_state(), run.child_launch(), reading.command.as_slice());
        if reading.has(Trait::Elsewhere) {
            state.cwd = None;
        }
        if reading.has(Trait::Env) {
            while let Some((setting, rest)) =
                command.split_first().filter(|(word, _)| word.text.contains('='))
            {
                let is_named =
                    self.assign_text(&setting.text, None, &mut state, true, &setting.span).is_some();
                if !is_named || (setting.splits && setting.may_be_flag()) {
                    self.runs_unseen(run, "Runs {} with a setting that Menshen cannot follow", &setting.span);
                }
                command = rest;
            }
            let prints_all =
                reading.flag(&["-i", "--ignore-environment"]).is_none() && reading.verbs.is_empty();
            if command.is_empty() && prints_all {
                self.reveal_all(run.span());
            }
        }
        if reading.has(Trait::Xargs) {
            self.xargs(run, &state, &launch);
        } else if reading.has(Trait::Joins) && !command.is_empty() {
            let line = command.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
            self.evaluate(&line, run.span(), state, Grammar::Bash);
        } else {
            self.launch(command, state, &launch);
        }
    }

    /// A command line for a new shell, which the program starts or is.
    pub(super) fn shell_text(&mut self, run: &Run, text: &str, span: &Span) {
        let is_bash = run.reading.has(Trait::Shell) && !run.reading.has(Trait::Posix);
        self.child_shell(run, text, span, Grammar::Bash);
        if !is_bash && BASH_ONLY.iter().any(|form| text.contains(form)) {
            self.capture(|this| this.child_shell(run, text, span, Grammar::Posix));
        }
    }

    pub(super) fn child_shell(&mut self, run: &Run, text: &str, span: &Span, grammar: Grammar) {
        let mut state = run.child_state();
        if run.reading.has(Trait::Elsewhere) {
            state.cwd = None;
        }
        if run.reading.has(Trait::Shell) {
            state.is_tracing = run.reading.flags.iter().any(|(flag, value)| {
                *flag == "-x" || value.as_ref().is_some_and(|name| name.text == "xtrace")
            });
            let operands = run.reading.given.iter().filter(|given| {
                given.role == Role::Text && given.position.is_some_and(|at| at != usize::MAX)
            });
            let operands: Vec<_> = operands.map(|given| given.arg.clone()).collect();
            if let Some((zero, rest)) = operands.split_first() {
                let (items, is_counted) = as_items(if zero.splits { &operands } else { rest });
                state.set("0", Variable::of(zero.text.clone()));
                state.set(
                    "@",
                    Variable { items: items.into(), is_ragged: !is_counted, ..Variable::default() },
                );
            }
        }
        self.until_exit(|this| {
            this.with_input(this.input.shared(), |this| this.evaluate(text, span, state, grammar))
        });
    }

    fn xargs(&mut self, run: &Run, state: &State, launch: &Launch) {
        let reading = &run.reading;
        let placeholder = reading
            .flag(&["-I", "-i", "-J", "--replace"])
            .map(|value| value.map_or("{}", |value| value.text.as_str()));
        let splits_as_usual = reading
            .flag(&["-d", "--delimiter"])
            .flatten()
            .is_none_or(|delimiter| matches!(delimiter.text.as_str(), "\n" | "\\n"));
        let keeps_lines =
            placeholder.is_some() || reading.flag(&["-0", "--null", "-d", "--delimiter"]).is_some();
        let input = self.input.text().into_owned();
        let input = if keeps_lines { input } else { self.before_splitting(&input, run.state, run.span()) };
        let is_plain = marks::is_known(&input)
            && !input.contains(['\'', '"', '\\'])
            && reading.flag(&["-0", "--null", "-d", "--delimiter"]).is_none();
        let item = |text: &str| Arg::new(text, run.span());
        let items: Vec<_> = match () {
            () if !splits_as_usual || reading.flag(&["-a", "--arg-file"]).is_some() => {
                vec![Arg { splits: true, ..Arg::unknown(run.span()) }]
            }
            () if is_plain && placeholder.is_some() => {
                input.lines().map(|line| item(line.trim_start())).collect()
            }
            () if is_plain => input.split_ascii_whitespace().map(item).collect(),
            () => vec![Arg {
                splits: true,
                is_never_empty: reading.flag(&["-r", "--no-run-if-empty"]).is_some(),
                ..item(marks::some_lines_of(&input).trim_end())
            }],
        };
        let mut commands = Vec::new();
        if let Some(placeholder) = placeholder.filter(|placeholder| !placeholder.is_empty()) {
            let is_unclear = !marks::is_known(placeholder);
            let slots: usize =
                reading.command.iter().map(|word| word.text.matches(placeholder).count()).sum();
            let own: usize = reading.command.iter().map(|word| word.text.len() + 1).sum();
            if !self
                .spend_text(slots.saturating_mul(input.len()).saturating_add(own * items.len()), run.span())
            {
                return;
            }
            commands.extend(items.iter().map(|item| {
                let fill = |word: &Arg| {
                    word.with(if is_unclear {
                        UNKNOWN.to_string()
                    } else {
                        word.text.replace(placeholder, &item.text)
                    })
                };
                reading.command.iter().map(fill).collect::<Vec<_>>()
            }));
        } else {
            commands.push([reading.command.as_slice(), &items].concat());
            // In batches, each item may come first or last.
            let is_batched =
                reading.flag(&["-n", "-L", "-l", "-s", "--max-args", "--max-lines", "--max-chars"]).is_some();
            let batches = items.chunks(1).chain(items.windows(2)).filter(|_| is_batched && items.len() > 1);
            commands.extend(batches.map(|batch| [reading.command.as_slice(), batch].concat()));
        }
        for command in commands.iter().filter(|_| !reading.command.is_empty()) {
            if self.spend(command.len(), run.span()) {
                self.with_input(Input::Inherited, |this| this.launch(command, state.clone(), launch));
            }
        }
        if reading.command.is_empty() {
            self.print(marks::some_lines_of(&input));
        }
    }

    /// The files of another machine are not ours to rate. What cannot be taken back there still counts.
    fn keep_only_grave(&mut self, from: usize) {
        for effect in self.take_effects_from(from).into_iter().filter(|effect| effect.risk == Risk::Critical)
        {
            let kept = match &effect.permission {
                permission if *permission == Permission::FILE_DELETE => Effect::new(
                    Permission::SHELL_SYSTEM,
                    Target::Unknown,
                    Risk::Critical,
                    "Deletes files on another machine or in a container",
                ),
                permission if *permission == Permission::FILE_READ && effect.nature == Nature::Ordinary => {
                    Effect::new(
                        permission.clone(),
                        Target::Unknown,
                        Risk::Critical,
                        "Reads secrets on another machine or in a container",
                    )
                }
                permission if permission.is_about_files() || effect.nature == Nature::Administers => continue,
                _ => effect.clone(),
            };
            self.emit(kept, &effect.origin.span.unwrap_or_default(), effect.origin.invocation.as_ref());
        }
    }
}
