//! Walks a subtree to learn what it holds.

use super::ignore::{Ignores, Mention};
use super::{Contents, Files, Kind, Links, Subtree, beneath, join};
use crate::wildcard::{Case, path_matches};

pub const MAX_WALKED_ENTRIES: usize = 2_000_000;

/// The walk could not see everything, so the subtree may hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    SkipFolder,
    Stop,
}

/// An entry that the program would come upon. Folders that it only passes through are not `admitted`.
pub struct Entry<'a> {
    pub path: &'a str,
    pub name: &'a str,
    pub kind: Kind,
    pub admitted: bool,
}

struct Walk<'a> {
    tree: &'a Subtree,
    files: &'a dyn Files,
    ignores: Ignores<'a>,
    /// The folder whose entries are listed. It differs from the root for a copy.
    source: &'a str,
}

impl Subtree {
    /// Visits `start`, a path at or under the root, and all under it.
    pub fn walk_from(
        &self,
        files: &dyn Files,
        start: &str,
        visit: &mut dyn FnMut(&Entry) -> Flow,
    ) -> Result<(), TooLarge> {
        Walk::new(self, files).run(start, None, visit)
    }

    /// A quicker walk, which may leave out files whose names fail `is_notable`.
    pub(crate) fn walk_outline(
        &self,
        files: &dyn Files,
        is_notable: &dyn Fn(&str) -> bool,
        visit: &mut dyn FnMut(&Entry) -> Flow,
    ) -> Result<(), TooLarge> {
        Walk::new(self, files).run(self.root.as_str(), Some(is_notable), visit)
    }

    /// The first admitted path at or under `start` that passes the test.
    pub fn find(
        &self,
        files: &dyn Files,
        start: &str,
        test: &mut dyn FnMut(&Entry) -> bool,
    ) -> Result<Option<String>, TooLarge> {
        let mut found = None;
        self.walk_from(files, start, &mut |entry| {
            if entry.admitted && test(entry) {
                found = Some(entry.path.to_owned());
                return Flow::Stop;
            }
            Flow::Continue
        })?;
        Ok(found)
    }
}

impl<'a> Walk<'a> {
    fn new(tree: &'a Subtree, files: &'a dyn Files) -> Self {
        let source = match &tree.contents {
            Contents::CopyOf(source) => source,
            Contents::Present | Contents::Anything => &tree.root,
        };
        Self { tree, files, ignores: Ignores::new(files), source: source.as_str() }
    }

    fn run(
        &mut self,
        start: &str,
        is_notable: Option<&dyn Fn(&str) -> bool>,
        visit: &mut dyn FnMut(&Entry) -> Flow,
    ) -> Result<(), TooLarge> {
        let Some(start) = beneath(self.tree.root.as_str(), start) else { return Ok(()) };
        let Some(kind) = self.files.kind(&join(self.source, start)) else { return Ok(()) };
        for (end, _) in start.match_indices('/') {
            let above = &start[..end];
            if self.files.kind(&join(self.source, above)) != Some(Kind::Folder) || !self.enters(above) {
                return Ok(());
            }
        }
        let mut pending = vec![(start.to_owned(), kind)];
        let mut seen = 0;
        while let Some((relative, kind)) = pending.pop() {
            let path = join(self.tree.root.as_str(), &relative);
            let name = path.rsplit('/').next().unwrap_or_default();
            let admitted = self.admits(&relative, name, kind);
            let leads_on =
                kind == Kind::Folder || (kind == Kind::Link && self.tree.filter.links == Links::Followed);
            let entered = leads_on && self.enters(&relative);
            if !admitted && !entered {
                continue;
            }
            match visit(&Entry { path: &path, name, kind, admitted }) {
                Flow::Stop => break,
                Flow::Continue if entered && kind == Kind::Folder => {}
                Flow::Continue | Flow::SkipFolder => continue,
            }
            // A name that is not UTF-8 cannot be opened again from its text.
            if seen > MAX_WALKED_ENTRIES || name.contains(char::REPLACEMENT_CHARACTER) {
                return Err(TooLarge);
            }
            let mut queue = |name: &str, kind: Kind| {
                seen += 1;
                if kind.leads_on() || self.tree.filter.admits_name(name) {
                    pending.push((
                        if relative.is_empty() { name.to_owned() } else { join(&relative, name) },
                        kind,
                    ));
                }
            };
            let folder = join(self.source, &relative);
            match is_notable {
                Some(is_notable) => self.files.outline(&folder, is_notable, &mut queue),
                None => self.files.entries(&folder, &mut queue),
            }
        }
        Ok(())
    }

    fn admits(&mut self, relative: &str, name: &str, kind: Kind) -> bool {
        let filter = &self.tree.filter;
        if relative.is_empty() {
            return filter.admits_name(name);
        }
        let is_required =
            |name: &str| filter.required_folders.iter().any(|folder| folder.eq_ignore_ascii_case(name));
        if !filter.required_folders.is_empty()
            && !self.source.split('/').chain(relative.split('/')).any(is_required)
        {
            return false;
        }
        filter.insists_on(name) || (filter.admits_name(name) && !self.is_skipped(relative, name, kind))
    }

    fn enters(&mut self, relative: &str) -> bool {
        let filter = &self.tree.filter;
        if relative.is_empty() {
            return filter.max_depth != Some(0);
        }
        let name = relative.rsplit('/').next().unwrap_or_default();
        filter.max_depth.is_none_or(|depth| relative.split('/').count() < depth)
            && !filter.skipped_folders.iter().any(|pattern| path_matches(pattern, relative, Case::Exact))
            && (filter.insists_on(name) || !self.is_skipped(relative, name, Kind::Folder))
    }

    fn is_skipped(&mut self, relative: &str, name: &str, kind: Kind) -> bool {
        let filter = &self.tree.filter;
        let hidden = filter.skip_hidden && name.starts_with('.');
        if !filter.skip_ignored {
            return hidden;
        }
        // Most tools that obey git's ignore files stay out of git's own folder.
        if name == ".git" {
            return !filter.enters_git;
        }
        let (path, is_folder) = (join(self.source, relative), kind == Kind::Folder);
        match self.ignores.mention(&path, is_folder) {
            Some(mention) => {
                mention == Mention::Ignored
                    && !(filter.keeps_tracked && self.ignores.may_be_tracked(&path, is_folder))
            }
            None => hidden,
        }
    }
}
