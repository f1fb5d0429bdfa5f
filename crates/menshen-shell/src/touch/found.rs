//! The paths that `find`, `grep -l` or `git ls-files` prints, kept as the subtrees that it walks.

use menshen_policy::files::{Flow, Kind, LastLink, Links};
use menshen_policy::{Place, ResolvedPath, Subtree};

use super::{At, Spot};
use crate::interpret::Interpreter;
use crate::limits::{MAX_OUTSIDE_FOLDERS, MAX_WORDS};
use crate::marks;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub trees: Vec<Subtree>,
    /// Files that were named outright.
    pub paths: Vec<ResolvedPath>,
    /// The folder that the printed paths start from, unless all are absolute.
    pub relative_to: Option<ResolvedPath>,
    /// A walk starts from a folder that is not known.
    pub has_unknown_tree: bool,
    pub has_folders: bool,
    pub has_links: bool,
    /// Where in the command line `! -name …` would leave a file out.
    pub narrow_at: Option<usize>,
}

impl Interpreter<'_> {
    /// The mark that stands for these paths.
    pub fn mark_found(&mut self, found: Found) -> char {
        let index = self
            .found
            .iter()
            .rev()
            .take(16)
            .position(|known| *known == found)
            .map(|back| self.found.len() - 1 - back);
        marks::found(index.unwrap_or_else(|| {
            self.found.push(found);
            self.found.len() - 1
        }))
    }

    pub(super) fn found_spots(
        &mut self,
        at: &At,
        index: usize,
        last: LastLink,
        is_recursive: bool,
    ) -> Vec<Spot> {
        let unknown = || Spot::Unknown(String::new());
        let is_here = |found: &&Found| found.relative_to.is_none() || found.relative_to == at.cwd;
        let Some(found) = self.found.get(index).filter(is_here) else { return vec![unknown()] };
        let mut spots: Vec<_> = found.paths.iter().cloned().map(Spot::Path).collect();
        spots.extend(found.has_unknown_tree.then(unknown));
        for tree in &found.trees {
            // A program that recurses takes each folder whole, whatever `find` left out under it.
            if is_recursive && found.has_folders {
                let folders = self.members(tree, true, |kind| kind == Kind::Folder);
                spots.extend(folders.is_none().then(unknown));
                spots.extend(folders.into_iter().flatten().map(Spot::Path));
            }
            if is_recursive && found.has_links && last == LastLink::Follow {
                let links = self.members(tree, false, |kind| kind == Kind::Link);
                spots.extend(links.is_none().then(unknown));
                spots.extend(
                    links
                        .iter()
                        .flatten()
                        .filter_map(|link| self.linked_folder(link.as_str(), Kind::Link))
                        .map(Spot::Path),
                );
            }
            let mut tree = tree.clone();
            if found.has_links && last == LastLink::Follow && tree.filter.links != Links::Followed {
                tree.filter.links = if is_recursive { Links::Followed } else { Links::Opened };
            }
            spots.push(Spot::Tree(tree));
        }
        spots
    }

    fn linked_folder(&self, path: &str, kind: Kind) -> Option<ResolvedPath> {
        let files = self.context.places.files;
        let target = (kind == Kind::Link)
            .then(|| ResolvedPath::resolve(files, &ResolvedPath::root(), path, LastLink::Follow))?;
        target.filter(|target| files.kind(target.as_str()) == Some(Kind::Folder))
    }

    /// A walk that starts at a symlink may print the link itself.
    pub fn link_at(&self, at: &At, root: &str) -> Option<ResolvedPath> {
        let path = self.resolve(at, root, LastLink::Keep);
        path.filter(|path| self.context.places.files.kind(path.as_str()) == Some(Kind::Link))
    }

    /// Counts the entries of a walk, and says when it has entered too many folders.
    pub(super) fn folder_budget(&self, tree: &Subtree) -> impl FnMut(Kind) -> bool + use<> {
        let is_outside = self.context.places.locate(tree.root.as_str()).0 != Place::Workspace;
        let mut entered = 0;
        move |kind| {
            entered += usize::from(kind == Kind::Folder);
            is_outside && entered > MAX_OUTSIDE_FOLDERS
        }
    }

    /// The entries of a wanted kind. `None` if they cannot be taken one by one.
    pub fn members(
        &self,
        tree: &Subtree,
        only_topmost: bool,
        is_wanted: impl Fn(Kind) -> bool,
    ) -> Option<Vec<ResolvedPath>> {
        let files = self.context.places.files;
        let mut paths = Vec::new();
        let mut is_too_far = self.folder_budget(tree);
        let walked = tree.walk_from(files, tree.root.as_str(), &mut |entry| {
            // The walk does not show what lies behind a link.
            let follows = tree.filter.links == Links::Followed;
            if is_too_far(entry.kind) || (follows && self.linked_folder(entry.path, entry.kind).is_some()) {
                paths.push(None);
                return Flow::Stop;
            }
            if !entry.admitted || !is_wanted(entry.kind) {
                return Flow::Continue;
            }
            paths.push(ResolvedPath::resolve(files, &tree.root, entry.path, LastLink::Keep));
            match () {
                () if paths.len() > MAX_WORDS => Flow::Stop,
                () if only_topmost => Flow::SkipFolder,
                () => Flow::Continue,
            }
        });
        (walked.is_ok() && paths.len() <= MAX_WORDS).then(|| paths.into_iter().collect())?
    }
}
