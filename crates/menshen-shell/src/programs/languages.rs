//! Code that a program is given: scripts that Menshen reads (sed, awk, SQL, patches), and those that it cannot.

use menshen_policy::files::{Kind, LastLink};
use menshen_policy::program::{Role, Trait, Verb};
use menshen_policy::{Access, Effect, Permission, Risk, Target};
use menshen_sql::{Access as Sql, Dialect};

use super::Run;
use crate::expand::Arg;
use crate::interpret::{Input, Interpreter};
use crate::marks::{self, NUMBER};
use crate::scripts::{Act, awk, patch, sed};
use crate::syntax::{Grammar, Span};
use crate::touch::At;

impl Interpreter<'_> {
    pub(super) fn languages(&mut self, run: &Run) {
        let reading = &run.reading;
        self.sed(run);
        self.awk(run);
        self.sql(run);
        reading.in_role(Role::Patch).for_each(|file| self.patch(run, file));
        for code in reading.in_role(Role::Code) {
            self.foreign_code(
                run,
                &self.piped_text(&code.text).unwrap_or_else(|| code.text.clone()),
                &code.span,
            );
        }
        for script in reading.in_role(Role::Script) {
            self.mentions(std::slice::from_ref(script), run.state, Some(&run.at));
            match self.piped_text(&script.text) {
                // A shell reads its script bit by bit, so a command in it may swallow some of what follows.
                Some(text) if reading.has(Trait::Shell) && reading.in_role(Role::Shell).next().is_none() => {
                    self.with_input(self.input.shared(), |this| this.shell_text(run, &text, &script.span));
                    self.runs_unseen(run, "Runs {} on a script from its input", &script.span);
                }
                Some(text) => self.foreign_code(run, &text, &script.span),
                None if !marks::is_known_in_shape(&script.text) => {
                    self.foreign_code(run, &script.text, &script.span)
                }
                None => self.foreign_code(run, "", run.span()),
            }
        }
    }

    /// The text behind a name that stands for a stream.
    fn piped_text(&self, name: &str) -> Option<String> {
        match (name, &self.input) {
            ("-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0", Input::Text(text)) => {
                Some(text.to_string())
            }
            _ => self.pipe(name).map(|text| text.to_string()),
        }
    }

    fn foreign_code(&mut self, run: &Run, text: &str, span: &Span) {
        if text.contains(marks::FETCHED) {
            self.unknown_code(text, span);
        }
        self.runs_unseen(run, "Runs {}, whose code Menshen cannot see", run.span());
    }

    /// The parts of a script as one text, unless one of them could change its shape.
    fn script_of(&mut self, run: &Run, parts: &[&Arg]) -> Option<(String, Span)> {
        let span = parts.first()?.span.start..parts.last()?.span.end;
        let text = parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n");
        if !marks::is_known_in_shape(&text) {
            self.runs_unseen(run, "Runs {} with a script that is known only when it runs", &span);
            self.foreign_code(run, &text, &span);
            return None;
        }
        Some((text, span))
    }

    fn sed(&mut self, run: &Run) {
        let scripts: Vec<_> = run.reading.in_role(Role::Sed).collect();
        // GNU sed reads `-i '' word` as an empty script and a file.
        if let ([word], true) =
            (scripts.as_slice(), run.reading.in_role(Role::Suffix).any(|suffix| suffix.text.is_empty()))
            && self
                .resolve(&run.at, &word.text, LastLink::Follow)
                .is_some_and(|path| self.context.places.files.kind(path.as_str()).is_some())
        {
            self.touch(&run.at, Access::Write, word, None);
        }
        if let Some((script, span)) = self.script_of(run, &scripts) {
            sed::read(&script).into_iter().for_each(|act| self.script_act(run, act, &span));
        }
    }

    fn awk(&mut self, run: &Run) {
        let programs: Vec<_> = run.reading.in_role(Role::Awk).collect();
        if let Some((program, span)) = self.script_of(run, &programs) {
            awk::read(&program).into_iter().for_each(|act| self.script_act(run, act, &span));
        }
    }

    fn patch(&mut self, run: &Run, file: &Arg) {
        let path = match (&self.input, file.text.as_str()) {
            (Input::File(path), "-") => path.clone(),
            _ => file.text.clone(),
        };
        let is_envelope = run.reading.name == "apply_patch";
        if file.text != "-" && !is_envelope {
            self.touch(&run.at, Access::Read, file, None);
        }
        // The shell opens a redirect before the program changes its folder.
        let at = At {
            cwd: if file.text == "-" { run.state.folder() } else { run.at.cwd.clone() },
            invocation: None,
        };
        let is_moved = at.cwd != run.state.folder();
        let on_disk = || {
            let path = self
                .resolve(&at, &path, LastLink::Follow)
                .filter(|path| !self.changes.was_written(path.as_str()) && !is_moved)?;
            self.context.places.files.read(path.as_str()).map(|text| marks::disarm(&text).into_owned())
        };
        let text = match is_envelope && file.text != "-" {
            true => Some(file.text.clone()),
            false => self.piped_text(&path).or_else(on_disk),
        };
        let strip = run.reading.in_role(Role::Strip).last().map(|count| count.text.parse().ok());
        let acts = match (text.filter(|text| marks::is_known(text)), strip) {
            (Some(text), _) if is_envelope => patch::read_envelope(&text),
            (Some(text), None | Some(Some(_))) => patch::read(&text, strip.flatten()),
            _ => vec![Act::UnknownWrite],
        };
        let is_reversed = run.reading.flag(&["-R", "--reverse"]).is_some();
        // As in `git diff | git apply -R`.
        if is_reversed && file.text == "-" && matches!(acts.as_slice(), [Act::UnknownWrite]) {
            self.git_verb(run, Verb::GitDiscard, None);
        }
        for act in acts {
            if let (false, Act::Write(path) | Act::Delete(path)) = (is_envelope, &act) {
                // What is patched can come out again, as through `patch -o`.
                let patched = file.with(path);
                let real = self.resolve(&run.at, path, LastLink::Follow);
                if real.is_none_or(|real| self.context.places.files.kind(real.as_str()).is_some()) {
                    self.touch(&run.at, Access::Read, &patched, None);
                }
                self.beside(run, &run.at, &patched);
            }
            if let (true, Act::Write(path) | Act::Delete(path)) = (is_reversed, &act) {
                let other = if matches!(act, Act::Write(_)) {
                    Act::Delete(path.clone())
                } else {
                    Act::Write(path.clone())
                };
                self.script_act(run, other, &file.span);
            }
            self.script_act(run, act, &file.span);
        }
    }

    fn script_act(&mut self, run: &Run, act: Act, span: &Span) {
        match act {
            Act::Shell(line) => {
                self.runs_unseen(run, "Runs {} with a script that runs commands", span);
                self.with_input(self.input.shared(), |this| {
                    this.child_shell(run, &line, span, Grammar::Bash)
                });
            }
            Act::Variable(name) => self.reveal(&run.state.for_child(), &name, span),
            Act::Environment => self.reveal_all(span),
            Act::Unseen(why) => {
                self.runs_unseen(run, format!("Runs {{}} with code that Menshen cannot follow ({why})"), span)
            }
            file_act => self.file_act(&run.at, file_act, span),
        }
    }

    pub fn file_act(&mut self, at: &At, act: Act, span: &Span) {
        let (access, path) = match act {
            Act::Read(path) => (Access::Read, path),
            Act::Write(path) => (Access::Write, path),
            Act::Delete(path) => (Access::Delete, path),
            Act::Move(from, to) => {
                let places = self.context.places;
                let is_in_workspace = |path: &str| {
                    self.resolve(at, path, LastLink::Keep)
                        .is_some_and(|path| places.place(&path) == menshen_policy::Place::Workspace)
                };
                let loss = if is_in_workspace(&from) && is_in_workspace(&to) {
                    Act::Write(from.clone())
                } else {
                    Act::Delete(from.clone())
                };
                return [Act::Read(from), loss, Act::Write(to)]
                    .into_iter()
                    .for_each(|act| self.file_act(at, act, span));
            }
            Act::UnknownRead => (Access::Read, marks::UNKNOWN.to_string()),
            _ => (Access::Write, marks::UNKNOWN.to_string()),
        };
        self.touch(at, access, &Arg::new(path, span), None);
    }

    fn sql(&mut self, run: &Run) {
        let reading = &run.reading;
        let dialects = [
            (Trait::Sqlite, Dialect::Sqlite),
            (Trait::Postgres, Dialect::Postgres),
            (Trait::Mysql, Dialect::Mysql),
        ];
        let dialect = dialects.into_iter().find(|(name, _)| reading.has(*name)).map(|(_, dialect)| dialect);
        let mut texts: Vec<_> = reading.in_role(Role::Sql).cloned().collect();
        if texts.is_empty() && dialect.is_some() && reading.in_role(Role::Script).next().is_none() {
            texts.push(Arg::new(self.input.text(), run.span()));
        }
        let mut writes = false;
        for sql in texts {
            let mut accesses = menshen_sql::read_client_input(
                &sql.text.replace(NUMBER, "1").replace(marks::is_mark, "x"),
                dialect.unwrap_or(Dialect::Generic),
            );
            if !marks::is_known_in_shape(&sql.text) {
                self.foreign_code(run, &sql.text, &sql.span);
                accesses.push(Sql::Unseen("it is known only when it runs"));
            }
            for access in accesses {
                writes |= !matches!(access, Sql::Read(_) | Sql::ReadFile(_));
                self.sql_access(run, access, &sql.span);
            }
        }
        let files = self.context.places.files;
        for database in reading.in_role(Role::Database).filter(|database| database.text != ":memory:") {
            self.touch(&run.at, Access::Read, database, None);
            let is_missing = self
                .resolve(&run.at, &database.text, LastLink::Follow)
                .is_some_and(|path| files.kind(path.as_str()) != Some(Kind::File));
            // SQLite creates the file that it does not find.
            if (writes || is_missing) && reading.flag(&["-readonly", "--readonly"]).is_none() {
                self.touch(&run.at, Access::Write, database, None);
            }
        }
    }

    fn sql_access(&mut self, run: &Run, access: Sql, span: &Span) {
        let (permission, target, risk, phrase) = match access {
            Sql::Read(table) => (Permission::DB_READ, Target::Name(table), Risk::Low, "Reads the table {}"),
            Sql::Write(table) => {
                (Permission::DB_WRITE, Target::Name(table), Risk::High, "Changes rows of {}")
            }
            Sql::Schema(table) => {
                (Permission::DB_SCHEMA, Target::Name(table), Risk::High, "Changes the schema of {}")
            }
            Sql::Destroy(table) => {
                (Permission::DB_SCHEMA, Target::Name(table), Risk::Critical, "Drops or empties {}")
            }
            Sql::ReadFile(path) => return self.script_act(run, Act::Read(self.with_home(path)), span),
            Sql::WriteFile(path) => return self.script_act(run, Act::Write(self.with_home(path)), span),
            Sql::Shell(line) => return self.script_act(run, Act::Shell(line), span),
            Sql::Unseen(why) => {
                self.script_act(run, Act::Unseen(why), span);
                (Permission::DB_WRITE, Target::Unknown, Risk::High, "May change any table")
            }
        };
        self.emit(Effect::new(permission, target, risk, phrase), span, run.at.invocation.as_ref());
    }

    /// Database clients expand `~` themselves.
    fn with_home(&self, path: String) -> String {
        if path.starts_with("~/") { self.context.places.layout.absolute(&path) } else { path }
    }
}
