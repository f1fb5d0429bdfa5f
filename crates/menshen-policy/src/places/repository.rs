//! Finds the git repository around a folder, and its other worktrees.

use crate::files::{Files, Kind, ResolvedPath, join, parent};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// The top of the working tree, or a bare repository itself.
    pub root: ResolvedPath,
    /// Holds the configuration and hooks, which worktrees share.
    pub common: ResolvedPath,
    /// Holds this working tree's index.
    pub own: ResolvedPath,
    pub is_bare: bool,
}

impl Repository {
    /// The repository that git would use in `folder`.
    pub fn around(files: &dyn Files, folder: &ResolvedPath) -> Option<Self> {
        std::iter::successors(Some(folder.as_str()), |folder| parent(folder)).find_map(|folder| {
            let root = || ResolvedPath::trusted(folder.to_owned());
            if let Some((own, common)) = git_folders(files, folder) {
                return Some(Self { root: root(), common, own, is_bare: false });
            }
            let has = |name| files.kind(&join(folder, name)).is_some();
            (has("HEAD") && (has("objects") || has("commondir"))).then(|| Self {
                root: root(),
                common: root(),
                own: root(),
                is_bare: true,
            })
        })
    }

    /// Every working tree of this repository. Each must point back, so that a stale entry claims nothing.
    pub(crate) fn worktrees(&self, files: &dyn Files) -> Vec<ResolvedPath> {
        let mut candidates: Vec<_> = parent(self.common.as_str()).map(str::to_owned).into_iter().collect();
        let registry = join(self.common.as_str(), "worktrees");
        files.entries(&registry, &mut |name, _| {
            let entry = join(&registry, name);
            let link = files.read(&join(&entry, "gitdir")).map(|text| pointed_at(files, &entry, &text));
            candidates.extend(link.and_then(|link| parent(link.as_str()).map(str::to_owned)));
        });
        candidates
            .retain(|folder| git_folders(files, folder).is_some_and(|(_, common)| common == self.common));
        candidates.into_iter().map(ResolvedPath::trusted).collect()
    }
}

/// The working tree's own folder, and the shared one.
fn git_folders(files: &dyn Files, root: &str) -> Option<(ResolvedPath, ResolvedPath)> {
    let dot_git = join(root, ".git");
    let own = match files.kind(&dot_git)? {
        Kind::Folder => {
            return Some((ResolvedPath::trusted(dot_git.clone()), ResolvedPath::trusted(dot_git)));
        }
        _ => match files.read(&dot_git) {
            Some(text) => pointed_at(files, root, text.strip_prefix("gitdir:")?),
            None => ResolvedPath::folder(files, &dot_git),
        },
    };
    let common =
        files.read(&join(own.as_str(), "commondir")).map(|text| pointed_at(files, own.as_str(), &text));
    Some((own.clone(), common.unwrap_or(own)))
}

fn pointed_at(files: &dyn Files, from: &str, text: &str) -> ResolvedPath {
    match text.trim() {
        absolute if absolute.starts_with('/') => ResolvedPath::folder(files, absolute),
        relative => ResolvedPath::folder(files, &join(from, relative)),
    }
}
