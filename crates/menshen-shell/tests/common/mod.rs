//! What the tests of this crate share.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helper fails by panicking")]

use std::collections::BTreeMap;
use std::fs;

use menshen_policy::program::Program;
use menshen_policy::{Document, Source};

pub fn built_in_entries() -> BTreeMap<String, Program> {
    let mut entries = BTreeMap::new();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/programs")).unwrap() {
        let path = file.unwrap().path();
        let source = Source { name: path.to_str().unwrap(), text: &fs::read_to_string(&path).unwrap() };
        entries.extend(Document::parse(&source).unwrap_or_else(|error| panic!("{error}")).programs().clone());
    }
    entries
}
