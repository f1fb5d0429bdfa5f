//! Finds out whether the fixed start of a pattern passes through a symlink. Every restricting pattern asks, so the
//! answers are shared.

use std::collections::BTreeMap;

use crate::files::{Files, Kind};

/// After this many questions about one folder, reading it is quicker than asking for each name.
const WORTH_LISTING: usize = 32;

#[derive(Default)]
struct Folder {
    kinds: BTreeMap<String, Option<Kind>>,
    is_listed: bool,
}

#[derive(Default)]
pub(super) struct LinkFinder(BTreeMap<String, Folder>);

impl LinkFinder {
    /// Whether a name after the first `resolved` bytes is a symlink.
    pub fn has_link(&mut self, files: &dyn Files, path: &str, resolved: usize) -> bool {
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        let mut kinds = ends.filter(|end| *end > resolved).map(|end| self.kind(files, &path[..end]));
        kinds.find(|kind| *kind != Some(Kind::Folder)) == Some(Some(Kind::Link))
    }

    fn kind(&mut self, files: &dyn Files, path: &str) -> Option<Kind> {
        let (above, name) = path.rsplit_once('/')?;
        if !self.0.contains_key(above) {
            self.0.insert(above.to_owned(), Folder::default());
        }
        let folder = self.0.get_mut(above)?;
        if !folder.is_listed && folder.kinds.len() == WORTH_LISTING {
            files.entries(&format!("{above}/"), &mut |name, kind| {
                if kind.leads_on() {
                    folder.kinds.insert(name.to_owned(), Some(kind));
                }
            });
            folder.is_listed = true;
        }
        match folder.kinds.get(name) {
            Some(kind) => *kind,
            None if folder.is_listed => None,
            None => *folder.kinds.entry(name.to_owned()).or_insert(files.kind(path)),
        }
    }
}
