//! Files that a program uses beside the one that it is given: a backup, a packed or unpacked copy, or the same name
//! with an ending that was left off.

use menshen_policy::files::{Filter, Kind, LastLink, NameRule};
use menshen_policy::program::{Role, Trait};
use menshen_policy::wildcard::escape;
use menshen_policy::{Access, ResolvedPath, Subtree};

use super::Run;
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::marks;
use crate::touch::{At, Spot};

/// What gzip and zip try after a name.
const ADDED_ENDINGS: [&str; 6] = [".gz", ".z", "-z", ".Z", ".zip", ".ZIP"];
const PACKED_ENDINGS: &str = "gz z Z tgz taz bz bz2 tbz tbz2 xz txz lzma tlz lz lz4 zst tzst";

impl Interpreter<'_> {
    pub(super) fn with_endings(&mut self, at: &At, access: Access, arg: &Arg) {
        for longer in ADDED_ENDINGS.map(|ending| format!("{}{ending}", arg.text)) {
            let path = self.resolve(at, &longer, LastLink::Keep);
            if path.is_some_and(|path| self.context.places.files.kind(path.as_str()).is_some()) {
                self.touch(at, access, &arg.with(longer), None);
            }
        }
    }

    /// What a program makes at or beside a file that it writes.
    pub(super) fn beside(&mut self, run: &Run, at: &At, arg: &Arg) {
        let reading = &run.reading;
        // Of the suffixes that flags give, the last counts. Those that the entry supplies all do.
        let suffixes = || reading.given.iter().filter(|given| given.role == Role::Suffix);
        let chosen = suffixes().rfind(|given| given.position.is_none());
        let supplied = suffixes().filter(|given| given.position.is_some());
        for suffix in chosen.filter(|given| !given.arg.text.is_empty()).into_iter().chain(supplied) {
            self.backup(at, arg, &suffix.arg);
        }
        // Changing the permissions of `.claude` or `.git` changes what can be done with the files in it.
        let is_hidden_folder = |path: ResolvedPath| path.name().starts_with('.') && self.may_be_folder(&path);
        if !reading.has(Trait::MakesFolders)
            && self.resolve(at, &arg.text, LastLink::Follow).is_some_and(is_hidden_folder)
        {
            self.touch(at, Access::Write, arg, Some(&Filter::default()));
        }
        if !reading.has(Trait::MakesFolders) && !reading.has(Trait::Suffixed) {
            return;
        }
        let files = self.context.places.files;
        for spot in self.spots(at, arg, LastLink::Keep, false) {
            match spot {
                Spot::Path(path) if reading.has(Trait::MakesFolders) => {
                    self.changes.make_folder(&path, files.kind(path.as_str()) == Some(Kind::Folder));
                }
                // The ending goes on the word as it is spelled, so `src/` and `.` name files within the folder.
                Spot::Path(_) if marks::is_known(&arg.text) => self.siblings(at, arg),
                Spot::Path(path) => self.siblings(at, &arg.with(path.as_str())),
                Spot::Tree(tree) if reading.has(Trait::Suffixed) => self.packed_or_unpacked(at, arg, tree),
                Spot::Tree(_) | Spot::Unknown(_) => {}
            }
        }
    }

    fn backup(&mut self, at: &At, arg: &Arg, suffix: &Arg) {
        let is_found = marks::only_found(&arg.text).is_some();
        if suffix.text.contains(['/', '*']) || (is_found && !marks::is_known(&suffix.text)) {
            return self.touch(at, Access::Write, &Arg::unknown(&suffix.span), None);
        }
        let longer = |path: &str| arg.with(format!("{path}{}", suffix.text));
        if !is_found {
            return self.touch(at, Access::Write, &longer(&arg.text), None);
        }
        for spot in self.spots(at, arg, LastLink::Keep, false) {
            match spot {
                Spot::Path(path) => self.touch(at, Access::Write, &longer(path.as_str()), None),
                Spot::Tree(tree) => {
                    self.touch_tree(at, Access::Write, ending_in(tree, &escape(&suffix.text)), &arg.span)
                }
                Spot::Unknown(_) => {}
            }
        }
    }

    /// The name without its ending, and with any other.
    fn siblings(&mut self, at: &At, arg: &Arg) {
        let (folder, name) = arg.text.split_at(arg.text.rfind('/').map_or(0, |slash| slash + 1));
        let stem = name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !matches!(*stem, "" | "."));
        if let Some(stem) = stem {
            self.touch(at, Access::Write, &arg.with(format!("{folder}{stem}")), None);
        }
        let siblings = Filter::named([format!("{}*", escape(stem.unwrap_or(name)))]);
        self.touch(
            at,
            Access::Write,
            &arg.with(format!("{folder}.")),
            Some(&Filter { max_depth: Some(1), ..siblings }),
        );
    }

    fn packed_or_unpacked(&mut self, at: &At, arg: &Arg, tree: Subtree) {
        let is_packed = |name: &str| {
            name.rsplit_once('.')
                .is_some_and(|(_, last)| PACKED_ENDINGS.split(' ').any(|ending| ending == last))
        };
        match self.members(&tree, false, |kind| kind != Kind::Folder) {
            Some(members) => members
                .iter()
                .filter(|member| is_packed(member.name()))
                .for_each(|member| self.siblings(at, &arg.with(member.as_str()))),
            None => self.touch(at, Access::Write, &Arg::unknown(&arg.span), None),
        }
        self.touch_tree(at, Access::Write, ending_in(tree, ".*"), &arg.span);
    }
}

/// The subtree's names, each with this pattern after it.
fn ending_in(mut tree: Subtree, ending: &str) -> Subtree {
    let patterns = tree.filter.selection().unwrap_or_else(|| vec!["*"]);
    tree.filter.names =
        patterns.iter().map(|pattern| NameRule::Narrow(format!("{pattern}{ending}"))).collect();
    (tree.filter.only_included, tree.filter.skip_ignored) = (true, false);
    tree
}
