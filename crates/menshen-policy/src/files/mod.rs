//! The file system as the decision sees it: a read-only trait, and paths resolved through it.

mod ignore;
mod memory;
mod path;
mod subtree;
mod walk;

pub use memory::MemoryFiles;
pub use path::{LastLink, ResolvedPath, beneath, join, parent, tidy};
pub use subtree::{Contents, Filter, Links, NameRule, Subtree, is_selective};
pub use walk::{Entry, Flow, MAX_WALKED_ENTRIES, TooLarge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A device, pipe or socket.
    Special,
}

impl Kind {
    /// Whether a walk could go on through it.
    pub fn leads_on(self) -> bool {
        matches!(self, Self::Folder | Self::Link)
    }
}

/// Paths are absolute. What the user cannot see counts as absent, since the call could not reach it either.
pub trait Files {
    /// Does not follow a symlink at the end of the path.
    fn kind(&self, path: &str) -> Option<Kind>;

    fn link_target(&self, path: &str) -> Option<String>;

    fn entries(&self, folder: &str, visit: &mut dyn FnMut(&str, Kind));

    /// The content of a regular file of modest size.
    fn read(&self, path: &str) -> Option<String>;

    fn is_executable(&self, path: &str) -> bool;

    /// At least the folders, the links, and the files whose names pass `is_notable`. The test is the same in every
    /// call for one policy, so the answer can be remembered.
    fn outline(&self, folder: &str, is_notable: &dyn Fn(&str) -> bool, visit: &mut dyn FnMut(&str, Kind)) {
        self.entries(folder, &mut |name, kind| {
            if kind.leads_on() || is_notable(name) {
                visit(name, kind);
            }
        });
    }
}

pub(crate) use ignore::Ignores;
