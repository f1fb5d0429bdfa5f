//! The roles in which a word names one file or folder.

use menshen_policy::files::{Contents, LastLink};
use menshen_policy::program::{Role, Trait};
use menshen_policy::{Access, Subtree};

use super::Run;
use super::network::remote_host;
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::marks;
use crate::touch::{At, Replacement, Spot};

impl Interpreter<'_> {
    pub(super) fn files(&mut self, run: &Run) {
        let reading = &run.reading;
        for given in &reading.given {
            let accesses: &[Access] = match given.role {
                Role::Read | Role::Names => &[Access::Read],
                Role::Archive if !reading.has(Trait::Creates) => &[Access::Read],
                Role::Archive if reading.has(Trait::Appends) => &[Access::Read, Access::Write],
                Role::Write if reading.has(Trait::Consumes) && given.position.is_some() => {
                    &[Access::Write, Access::Delete]
                }
                Role::Write | Role::Archive => &[Access::Write],
                Role::Edit if reading.has(Trait::Consumes) => &[Access::Read, Access::Write, Access::Delete],
                Role::Edit => &[Access::Read, Access::Write],
                Role::Delete => &[Access::Delete],
                Role::List => &[Access::List],
                Role::Extract | Role::Data => &[],
                _ => continue,
            };
            let arg = &given.arg;
            // Only operands are walked: `grep -r -f patterns` reads one file of patterns.
            let walk = run.walk.as_ref().filter(|_| given.position.is_some() || given.role == Role::Delete);
            let is_stream = arg.text == "-"
                && matches!(given.role, Role::Read | Role::Write | Role::Archive | Role::Names);
            let is_remote = given.role == Role::Archive && remote_host(&arg.text).is_some();
            for at in run.places_for(given).iter().filter(|_| !is_remote) {
                for access in accesses.iter().filter(|_| !is_stream) {
                    match reading.has(Trait::Pathspecs) && given.position.is_some() {
                        true => self.touch_pathspec(run, *access, arg),
                        false => self.touch(at, *access, arg, walk),
                    }
                    if reading.has(Trait::AddsEnding) {
                        self.with_endings(at, *access, arg);
                    }
                }
                match given.role {
                    Role::Extract => self.extract(at, arg),
                    Role::Data => self.data(at, arg),
                    Role::Names => self.touch(at, Access::Read, &Arg::unknown(&arg.span), None),
                    Role::Write | Role::Edit if !is_stream => self.beside(run, at, arg),
                    _ => {}
                }
            }
        }
    }

    pub(super) fn extract(&mut self, at: &At, arg: &Arg) {
        for spot in self.spots(at, arg, LastLink::Follow, false) {
            let Spot::Path(root) = spot else {
                self.touch(at, Access::Write, &Arg::unknown(&arg.span), None);
                continue;
            };
            let tree = Subtree { contents: Contents::Anything, ..Subtree::whole(root.clone()) };
            self.touch_tree(at, Access::Write, tree, &arg.span);
            let by = at.invocation.clone();
            self.changes.replace(
                &root,
                Replacement { is_inside: true, may_hold_links: true, by, ..Replacement::default() },
            );
        }
    }

    /// `@file`, `name=@file`, `name=<file` and `name@file`, each perhaps followed by `;type=…`.
    fn data(&mut self, at: &At, arg: &Arg) {
        let text = arg.text.as_str();
        let name_end =
            text.find(|c: char| !c.is_alphanumeric() && !"_-.[]".contains(c)).unwrap_or(text.len());
        let rest = &text[name_end..];
        let value = rest.strip_prefix('=').unwrap_or(rest);
        match value.strip_prefix('@').or_else(|| rest.strip_prefix("=<")) {
            Some("-") => {}
            Some(files) => {
                let listed =
                    files.split(';').next().unwrap_or(files).split(',').map(|file| file.trim_matches('"'));
                listed.chain([files]).for_each(|file| self.touch(at, Access::Read, &arg.with(file), None));
            }
            None if value.starts_with(marks::is_wild) => {
                self.touch(at, Access::Read, &Arg::unknown(&arg.span), None)
            }
            None => {}
        }
    }
}
