//! What the arguments of unseen code give away. It is taken to read the files that they name, to change Menshen's if
//! they name those, and to run a known program that they name, as launchers do.

use menshen_policy::files::{Kind, LastLink, parent};
use menshen_policy::{Access, Effect, Nature, Permission, Place, Risk, Target};

use super::table;
use crate::expand::Arg;
use crate::interpret::{Input, Interpreter, Launch, State};
use crate::marks;
use crate::touch::At;

impl Interpreter<'_> {
    pub fn mentions(&mut self, arguments: &[Arg], state: &State, at: Option<&At>) {
        let at = at.cloned().unwrap_or_else(|| At { cwd: state.folder(), invocation: None });
        for arg in arguments {
            if marks::only_found(&arg.text).is_some() {
                self.touch(&at, Access::Read, arg, None);
            }
            let name = marks::shown(arg.text.rsplit('/').next().unwrap_or_default());
            if !marks::is_known(&arg.text)
                && name.starts_with('.')
                && self.context.places.secrets.is_file_name(&name)
            {
                self.touch(&at, Access::Read, arg, None);
            }
            // As in `--key=path`, `field@path` and `path:/in/a/container`.
            let text = arg.text.as_str();
            let mut paths = vec![text];
            paths.extend(text.split_once(['=', '@']).map(|(_, value)| value.trim_start_matches('@')));
            paths.extend(text.split_once(':').map(|(before, _)| before));
            paths.retain(|path| {
                marks::is_known(path) && !path.starts_with('-') && !path.contains('\n') && !path.is_empty()
            });
            paths.into_iter().for_each(|path| self.mentioned_path(&at, path, arg));
        }
    }

    fn mentioned_path(&mut self, at: &At, text: &str, arg: &Arg) {
        let places = self.context.places;
        let from_home = text.starts_with("~/").then(|| places.layout.absolute(text));
        let Some(path) = self.resolve(at, from_home.as_deref().unwrap_or(text), LastLink::Follow) else {
            return;
        };
        let is_in_folder = || parent(path.as_str()).is_some_and(|folder| places.files.kind(folder).is_some());
        let is_private =
            || matches!(places.locate(path.as_str()), (Place::Home, rest) if rest.starts_with('.'));
        let access = match places.files.kind(path.as_str()) {
            _ if text.contains(['.', '/'])
                && path.spellings().any(|spelling| places.is_protected(spelling))
                && is_in_folder() =>
            {
                Access::Write
            }
            Some(Kind::File) => Access::Read,
            Some(Kind::Folder) if is_private() => Access::Read,
            _ => return,
        };
        self.emit(places.assess_path(access, path), &arg.span, at.invocation.as_ref());
    }

    /// Any word may happen to be a program's name, so only what is both grave and specific counts.
    pub fn may_launch(&mut self, arguments: &[Arg], state: &State) {
        let is_program = |word: &Arg| {
            let name = word.text.rsplit('/').next().unwrap_or_default();
            !name.contains(' ') && name.len() < 64 && table::lookup(self.context, name).is_some()
        };
        let Some(start) = arguments.split_last().and_then(|(_, earlier)| earlier.iter().position(is_program))
        else {
            return;
        };
        let (command, span) = (&arguments[start..], &arguments[start].span);
        if self.is_guessing || !self.spend(command.len(), span) {
            return;
        }
        let effects_before = self.effects.len();
        let launch = Launch {
            span: span.start..command.last().map_or(span.end, |last| last.span.end),
            runner: None,
            is_foreign: true,
        };
        self.guessing(|this| {
            this.with_input(Input::Inherited, |this| this.launch(command, state.clone(), &launch))
        });
        let is_subcommand = command
            .get(1)
            .is_some_and(|word| table::lookup(self.context, &format!("menshen {}", word.text)).is_some());
        let is_telling = |effect: &Effect| match effect.nature {
            Nature::Administers => is_subcommand || effect.permission != Permission::SHELL_SYSTEM,
            _ => {
                effect.risk == Risk::Critical
                    && effect.target != Target::Unknown
                    && effect.permission != Permission::FILE_READ
            }
        };
        for effect in self.take_effects_from(effects_before).into_iter().filter(is_telling) {
            let origin = effect.origin.clone();
            self.emit(effect, origin.span.as_ref().unwrap_or(span), origin.invocation.as_ref());
        }
    }
}
