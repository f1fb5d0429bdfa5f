//! What the call has done to the disk so far. The disk is seen as it was before the call, so a path that the call
//! has replaced no longer means what it seems to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use menshen_policy::files::{Contents, Kind, beneath, join, parent};
use menshen_policy::{Access, Invocation, ResolvedPath, Subtree};

/// A link, a move or an extraction over a path.
#[derive(Default)]
pub struct Replacement {
    /// What now stands there, if it is known.
    pub source: Option<ResolvedPath>,
    /// The folder stays itself, and only what is in it is replaced.
    pub is_inside: bool,
    pub may_hold_links: bool,
    pub is_moved_folder: bool,
    pub by: Option<Arc<Invocation>>,
}

#[derive(Default)]
pub struct Changes {
    replaced: BTreeMap<String, Replacement>,
    written: BTreeSet<String>,
    /// Folders in which any file may have been written.
    written_trees: BTreeSet<String>,
    /// Folders that were given entries which the disk does not show yet.
    filled_trees: BTreeSet<String>,
    /// Folders that were deleted, moved or given other permissions.
    disturbed: BTreeSet<String>,
    made_folders: BTreeSet<String>,
    fresh_temps: BTreeSet<String>,
    whole_globs: BTreeMap<String, WholeGlob>,
    /// What git and search tools ignore may no longer be what the disk says.
    pub has_changed_ignores: bool,
}

/// A glob that took all that its folder shows.
struct WholeGlob {
    folder: ResolvedPath,
    not_deleted: BTreeSet<String>,
    /// The glob spells out part of a name, as `*.log` does.
    is_selective: bool,
}

const IGNORE_FILES: [&str; 4] = [".gitignore", ".ignore", ".rgignore", "exclude"];

fn and_above(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent(path))
}

/// The paths that lie under the folder, in the order of their bytes.
fn range_under(folder: &str) -> (Bound<String>, Bound<String>) {
    let folder = folder.trim_end_matches('/');
    (Bound::Included(format!("{folder}/")), Bound::Excluded(format!("{folder}0")))
}

impl Replacement {
    /// A command that is described twice, on two courses or in a loop, does not stand in its own way.
    fn hinders(&self, user: Option<&Arc<Invocation>>) -> bool {
        !self.by.as_ref().zip(user).is_some_and(|(by, user)| Arc::ptr_eq(by, user))
    }
}

impl Changes {
    pub fn note(&mut self, access: Access, path: &ResolvedPath, kind: Option<Kind>) {
        self.has_changed_ignores |=
            matches!(access, Access::Write | Access::Delete) && IGNORE_FILES.contains(&path.name());
        if access == Access::Write {
            self.written.insert(path.as_str().to_owned());
        }
        if matches!(access, Access::Write | Access::Delete) && matches!(kind, Some(Kind::Folder | Kind::Link))
        {
            self.disturbed.insert(path.as_str().to_owned());
        }
    }

    pub fn note_tree(&mut self, access: Access, tree: &Subtree) {
        let root = &tree.root;
        self.note(access, root, Some(Kind::Folder));
        if tree.contents != Contents::Present {
            self.filled_trees.insert(root.as_str().to_owned());
        }
        if access == Access::Write {
            self.written_trees.insert(root.as_str().to_owned());
        }
    }

    pub fn note_whole_glob(&mut self, folder: &ResolvedPath, names: BTreeSet<String>, is_selective: bool) {
        let is_selective =
            is_selective && self.whole_globs.get(folder.as_str()).is_none_or(|earlier| earlier.is_selective);
        self.whole_globs.insert(
            folder.as_str().to_owned(),
            WholeGlob { folder: folder.clone(), not_deleted: names, is_selective },
        );
    }

    /// The folder that this delete leaves empty, of all that a glob showed in it.
    pub fn folder_emptied_by(&mut self, path: &ResolvedPath, is_recursive: bool) -> Option<ResolvedPath> {
        let glob = self.whole_globs.get_mut(parent(path.as_str())?)?;
        let is_last = glob.not_deleted.remove(path.name()) && glob.not_deleted.is_empty();
        (is_last && (is_recursive || !glob.is_selective)).then(|| glob.folder.clone())
    }

    pub fn replace(&mut self, path: &ResolvedPath, replacement: Replacement) {
        self.replaced.insert(path.as_str().to_owned(), replacement);
    }

    pub fn make_folder(&mut self, path: &ResolvedPath, exists: bool) {
        // `mkdir -p` leaves a folder that is there as it is.
        if exists && !self.written_trees.contains(path.as_str()) {
            self.disturbed.remove(path.as_str());
        }
        self.made_folders.extend(and_above(path.as_str()).map(str::to_owned));
    }

    pub fn make_temp(&mut self, path: &str) {
        self.fresh_temps.insert(path.to_owned());
        self.made_folders.insert(path.to_owned());
    }

    pub fn replacements(&self) -> usize {
        self.replaced.len()
    }

    pub fn has_replacements(&self) -> bool {
        !self.replaced.is_empty()
    }

    /// The replacement of this path or of a folder above it, with the path that was replaced.
    pub fn replacement_of<'p>(
        &self,
        path: &'p str,
        user: Option<&Arc<Invocation>>,
    ) -> Option<(&'p str, &Replacement)> {
        and_above(path).take_while(|_| self.has_replacements()).find_map(|step| {
            let replacement = self.replaced.get(step)?;
            (replacement.hinders(user) && !(replacement.is_inside && step == path))
                .then_some((step, replacement))
        })
    }

    pub fn replacements_under(
        &self,
        folder: &str,
        user: Option<&Arc<Invocation>>,
    ) -> impl Iterator<Item = &Replacement> {
        let under = self.replaced.range(range_under(folder)).map(|(_, replacement)| replacement);
        self.replaced
            .get(folder)
            .into_iter()
            .chain(under)
            .filter(move |replacement| replacement.hinders(user))
    }

    pub fn has_unknown_entries(&self, folder: &str) -> bool {
        self.replacement_of(&join(folder, "*"), None).is_some()
            || and_above(folder).any(|folder| self.filled_trees.contains(folder))
    }

    pub fn was_written(&self, path: &str) -> bool {
        self.written.contains(path) || and_above(path).any(|folder| self.written_trees.contains(folder))
    }

    pub fn has_writes_under(&self, folder: &str) -> bool {
        self.was_written(folder) || self.written.range(range_under(folder)).next().is_some()
    }

    /// The names that the call may have made in a folder.
    pub fn made_in<'s>(&'s self, folder: &'s str) -> impl Iterator<Item = &'s str> {
        let names = self
            .written
            .range(range_under(folder))
            .filter_map(|path| beneath(folder, path)?.split('/').next());
        names.collect::<BTreeSet<_>>().into_iter()
    }

    pub fn is_disturbed(&self, folder: &str) -> bool {
        and_above(folder).any(|folder| self.disturbed.contains(folder))
    }

    pub fn is_made_folder(&self, path: &str) -> bool {
        self.made_folders.contains(path) || self.written_trees.contains(path)
    }

    pub fn is_fresh_temp(&self, path: &str) -> bool {
        self.fresh_temps.contains(path) && !self.is_disturbed(path)
    }
}
