//! The paths that `find`, `grep -l` or `git ls-files` prints, kept as the subtrees that it walks.

use menshen_policy::files::{Flow, Kind, LastLink, Links, beneath};
use menshen_policy::{ResolvedPath, Subtree};

use super::{At, Spot};
use crate::interpret::{Interpreter, State};
use crate::limits::MAX_WORDS;
use crate::marks;
use crate::syntax::Span;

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
        let unknown = || vec![Spot::Unknown(String::new())];
        let is_here = |found: &&Found| found.relative_to.is_none() || found.relative_to == at.cwd;
        let Some(found) = self.found.get(index).filter(is_here) else { return unknown() };
        let mut spots: Vec<_> = found.paths.iter().cloned().map(Spot::Path).collect();
        spots.extend(found.has_unknown_tree.then(|| Spot::Unknown(String::new())));
        for tree in &found.trees {
            // A program that recurses takes each folder whole, whatever `find` left out under it.
            if is_recursive && found.has_folders {
                let Some(folders) = self.members(tree, true, |kind| kind == Kind::Folder) else {
                    return unknown();
                };
                spots.extend(folders.into_iter().map(Spot::Path));
            }
            if is_recursive && found.has_links && last == LastLink::Follow {
                let Some(links) = self.members(tree, false, |kind| kind == Kind::Link) else {
                    return unknown();
                };
                spots.extend(
                    links
                        .iter()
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

    /// Text that is about to be split into words. A path with a space in it falls apart, and each piece is a path too.
    pub fn before_splitting(&mut self, text: &str, state: &State, span: &Span) -> String {
        if marks::is_known(text) {
            return text.to_owned();
        }
        let at = At { cwd: state.folder(), invocation: None };
        let with_pieces =
            |c| marks::found_index(c).and_then(|index| self.with_pieces(index, &at, span)).unwrap_or(c);
        text.chars().map(with_pieces).collect()
    }

    fn with_pieces(&mut self, index: usize, at: &At, span: &Span) -> Option<char> {
        let mut found = self.found.get(index)?.clone();
        let mut pieces = Vec::new();
        let mut split = |path: &str| {
            let printed = found.relative_to.as_ref().and_then(|folder| beneath(folder.as_str(), path));
            let printed = printed.unwrap_or(path);
            if printed.contains([' ', '\t', '\n', '\'', '"', '\\']) {
                // `xargs` takes quotes away, and the shell does not.
                let unquoted = printed.replace(['\'', '"', '\\'], "");
                let words = printed.split_ascii_whitespace().chain(unquoted.split_ascii_whitespace());
                pieces.extend(words.chain([unquoted.as_str()]).map(str::to_owned));
            }
            pieces.len() > MAX_WORDS
        };
        let files = self.context.places.files;
        let is_too_many = found.paths.iter().any(|path| split(path.as_str()))
            || found
                .trees
                .iter()
                .any(|tree| tree.find(files, tree.root.as_str(), &mut |entry| split(entry.path)) != Ok(None));
        pieces.sort_unstable();
        pieces.dedup();
        if pieces.is_empty() && !is_too_many {
            return None;
        }
        if let Some(flag) = pieces.iter().find(|piece| piece.len() > 1 && piece.starts_with('-')) {
            self.unseen(flag, "Passes on {}, a piece of a file's name, which is read as a flag", span);
        }
        found.has_unknown_tree |= is_too_many;
        for piece in pieces {
            match self.resolve(at, &piece, LastLink::Follow) {
                Some(path) => found.paths.push(path),
                None => found.has_unknown_tree = true,
            }
        }
        Some(self.mark_found(found))
    }

    /// A walk that starts at a symlink may print the link itself.
    pub fn link_at(&self, at: &At, root: &str) -> Option<ResolvedPath> {
        let path = self.resolve(at, root, LastLink::Keep);
        path.filter(|path| self.context.places.files.kind(path.as_str()) == Some(Kind::Link))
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
        let walked = tree.walk_from(files, tree.root.as_str(), &mut |entry| {
            // The walk does not show what lies behind a link.
            if tree.filter.links == Links::Followed && self.linked_folder(entry.path, entry.kind).is_some() {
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
