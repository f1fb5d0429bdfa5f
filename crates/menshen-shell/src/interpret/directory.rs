//! `cd`, `pushd` and `popd`. A change into a folder that is not surely there may fail, and the line goes on where
//! it was.

use std::rc::Rc;

use menshen_policy::files::{Kind, LastLink, join, tidy};

use super::declarations::flags_and_operands;
use super::state::{Courses, Folder, Variable};
use super::{Interpreter, State, Status};
use crate::expand::Arg;
use crate::marks;
use crate::touch::At;

impl Interpreter<'_> {
    pub(super) fn change_directory(&mut self, builtin: &str, arguments: &[Arg], before: State) -> Courses {
        let (flags, operands) = flags_and_operands(arguments, "");
        let is_plain = flags.iter().all(|(letter, _)| matches!(letter, 'L' | 'P'));
        let variable = |name| self.lookup(&before, name).map(|variable| variable.items.concat());
        let mut after = before.clone();
        let path = match (builtin, operands) {
            ("popd", []) if is_plain && !before.stack.is_empty() => {
                after.stack.pop().flatten().map(|folder| folder.logical.clone())
            }
            ("cd", []) if is_plain => variable("HOME"),
            ("cd", [path]) if path.text == "-" => variable("OLDPWD"),
            ("cd" | "pushd", [path])
                if is_plain && path.text != "-" && !before.variables.contains_key("CDPATH") =>
            {
                Some(path.text.clone())
            }
            _ => {
                after.stack = vec![None];
                None
            }
        };
        if builtin == "pushd" {
            after.stack.push(before.cwd.clone());
        }
        if builtin != "cd" || operands.first().is_some_and(|path| path.text == "-") {
            self.print(marks::UNKNOWN.to_string());
        }
        let previous =
            before.cwd.as_ref().map_or_else(|| marks::UNKNOWN.to_string(), |cwd| cwd.logical.clone());
        after.set("OLDPWD", Variable::of(previous));
        after.forget("PWD");

        let folders = self.folders_named(path.as_deref(), &before);
        let is_sure = folders
            .iter()
            .all(|folder| folder.as_ref().is_some_and(|folder| self.is_surely_a_folder(folder)));
        let mut ends: Courses =
            folders.into_iter().map(|cwd| (State { cwd, ..after.clone() }, Status::Succeeded)).collect();
        ends.extend((!is_sure).then_some((before, Status::Failed)));
        ends
    }

    /// `..` is taken from the path as it was spelled, and with `-P` or as a fallback from the real one.
    fn folders_named(&mut self, path: Option<&str>, state: &State) -> Vec<Option<Rc<Folder>>> {
        let Some(path) = path.filter(|path| marks::is_known(path)) else { return vec![None] };
        let at = At { cwd: state.folder(), invocation: None };
        let logical = match &state.cwd {
            _ if path.starts_with('/') => tidy(path),
            Some(cwd) => tidy(&join(&cwd.logical, path)),
            None => return vec![None],
        };
        let by_spelling = self.resolve(&at, &logical, LastLink::Follow).map(|real| Folder { real, logical });
        let by_disk = self
            .resolve(&at, path, LastLink::Follow)
            .map(|real| Folder { logical: real.as_str().to_owned(), real });
        let is_same = by_spelling.as_ref().map(|folder| folder.real.as_str())
            == by_disk.as_ref().map(|folder| folder.real.as_str());
        [by_spelling]
            .into_iter()
            .chain((!is_same).then_some(by_disk))
            .map(|folder| folder.map(Rc::new))
            .collect()
    }

    fn is_surely_a_folder(&self, folder: &Folder) -> bool {
        let (files, path) = (self.context.places.files, folder.real.as_str());
        self.changes.is_fresh_temp(path)
            || (files.kind(path) == Some(Kind::Folder)
                && files.kind(&join(path, ".")).is_some()
                && !self.changes.is_disturbed(path))
    }
}
