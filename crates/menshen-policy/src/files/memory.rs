//! An imaginary file system, on which a policy's tests give the same answers on every machine.

use std::collections::BTreeMap;

use super::{Files, Kind, beneath, parent, tidy};

#[derive(Clone, Debug, Default)]
pub struct MemoryFiles {
    /// The text is a file's content or a link's target.
    nodes: BTreeMap<String, (Kind, String)>,
}

impl MemoryFiles {
    /// Adds a file, or a folder if the path ends in `/`, with the folders above it.
    pub fn add(&mut self, path: &str, content: &str) {
        match path.strip_suffix('/') {
            Some(folder) => self.insert(folder, Kind::Folder, ""),
            None => self.insert(path, Kind::File, content),
        }
    }

    pub fn add_link(&mut self, path: &str, target: &str) {
        self.insert(path, Kind::Link, target);
    }

    fn insert(&mut self, path: &str, kind: Kind, text: &str) {
        self.nodes.insert(path.to_owned(), (kind, text.to_owned()));
        for folder in std::iter::successors(parent(path), |folder| parent(folder)) {
            self.nodes.insert(folder.to_owned(), (Kind::Folder, String::new()));
        }
    }

    fn text_of(&self, path: &str, wanted: Kind) -> Option<String> {
        self.nodes.get(path).filter(|(kind, _)| *kind == wanted).map(|(_, text)| text.clone())
    }
}

impl Files for MemoryFiles {
    fn kind(&self, path: &str) -> Option<Kind> {
        self.nodes.get(&tidy(path)).map(|(kind, _)| *kind)
    }

    fn link_target(&self, path: &str) -> Option<String> {
        self.text_of(path, Kind::Link)
    }

    fn entries(&self, folder: &str, visit: &mut dyn FnMut(&str, Kind)) {
        for (path, (kind, _)) in &self.nodes {
            if let Some(name) = beneath(folder, path).filter(|name| !name.is_empty() && !name.contains('/')) {
                visit(name, *kind);
            }
        }
    }

    fn read(&self, path: &str) -> Option<String> {
        self.text_of(path, Kind::File)
    }

    fn is_executable(&self, path: &str) -> bool {
        self.read(path).is_some_and(|content| content.starts_with("#!"))
    }
}
