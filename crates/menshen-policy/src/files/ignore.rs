//! What git ignores, read from the ignore files between a repository's root and a path.

use std::collections::HashMap;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use gix_ignore::search::Ignore;

use super::{Files, ResolvedPath, beneath, join, parent};
use crate::Repository;

/// Past this, any file counts as tracked.
const MAX_INDEX_BYTES_SEARCHED: usize = 1 << 30;

/// Search tools also obey `.ignore` files, and git does not. Their lines count only where they bring a file back.
const SEARCH_ONLY: [&str; 2] = [".rgignore", ".ignore"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mention {
    Ignored,
    /// Brought back by a `!` line, which makes search tools read even a hidden file.
    Restored,
}

struct Folder {
    is_repository: bool,
    git: Search,
    search_only: Search,
}

pub(crate) struct Ignores<'a> {
    files: &'a dyn Files,
    folders: HashMap<String, Folder>,
    /// The index of each repository, by its root.
    indexes: HashMap<String, Option<String>>,
    index_bytes_searched: usize,
}

impl<'a> Ignores<'a> {
    pub(crate) fn new(files: &'a dyn Files) -> Self {
        Self { files, folders: HashMap::new(), indexes: HashMap::new(), index_bytes_searched: 0 }
    }

    /// What the ignore files say of this entry itself, apart from the folders above it.
    pub(crate) fn mention(&mut self, path: &str, is_folder: bool) -> Option<Mention> {
        let mut nearest = None;
        for folder in std::iter::successors(parent(path), |folder| parent(folder)) {
            let lists = self.load(folder);
            let relative = beneath(folder, path)?;
            let ask = |search: &Search| {
                let found = search.pattern_matching_relative_path(
                    relative.into(),
                    Some(is_folder),
                    Case::Sensitive,
                )?;
                Some(if found.pattern.is_negative() { Mention::Restored } else { Mention::Ignored })
            };
            if ask(&lists.search_only) == Some(Mention::Restored) {
                return Some(Mention::Restored);
            }
            nearest = nearest.or_else(|| ask(&lists.git));
            if lists.is_repository {
                return nearest;
            }
        }
        None
    }

    /// Whether git ignores the folder, or one above it.
    pub(crate) fn hides_folder(&mut self, folder: &str) -> bool {
        std::iter::successors(Some(folder), |folder| parent(folder))
            .take_while(|folder| self.files.kind(&join(folder, ".git")).is_none())
            .collect::<Vec<_>>()
            .into_iter()
            .any(|folder| self.mention(folder, true) == Some(Mention::Ignored))
    }

    /// Looks for the path in git's index, where each is written out. In version 4 they share their starts, so there
    /// the name has to do.
    pub(crate) fn may_be_tracked(&mut self, path: &str, is_folder: bool) -> bool {
        let Some(repository) = Repository::around(self.files, &ResolvedPath::trusted(path.to_owned())) else {
            return false;
        };
        let file = join(repository.own.as_str(), "index");
        let index = self.indexes.entry(file.clone()).or_insert_with(|| self.files.read(&file));
        let (Some(index), Some(relative)) = (index, beneath(repository.root.as_str(), path)) else {
            return self.files.kind(&file).is_some();
        };
        self.index_bytes_searched += index.len();
        let is_written_out = !index.starts_with("DIRC\0\0\0\x04");
        let sought = if is_written_out { relative } else { relative.rsplit('/').next().unwrap_or(relative) };
        // The byte before a path is its length, and a `/` there is most likely part of a longer path.
        let is_whole = |at: usize| {
            !is_written_out
                || !index[..at].ends_with('/')
                || is_folder
                || relative.len() % 256 == usize::from(b'/')
        };
        self.index_bytes_searched > MAX_INDEX_BYTES_SEARCHED
            || index
                .match_indices(&format!("{sought}{}", if is_folder { '/' } else { '\0' }))
                .any(|(at, _)| is_whole(at))
    }

    fn load(&mut self, folder: &str) -> &Folder {
        let files = self.files;
        let search = |names: &[&str]| {
            let mut search = Search::default();
            for name in names.iter().rev() {
                if let Some(text) = files.read(&join(folder, name)) {
                    // This fails only on a root path, and none is given.
                    let _ = search.add_patterns_buffer(text.as_bytes(), "ignore", None, Ignore::default());
                }
            }
            search
        };
        self.folders.entry(folder.to_owned()).or_insert_with(|| Folder {
            is_repository: files.kind(&join(folder, ".git")).is_some(),
            git: search(&[".gitignore", ".git/info/exclude"]),
            search_only: search(&SEARCH_ONLY),
        })
    }
}
