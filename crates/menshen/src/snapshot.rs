//! The disk at one moment. Judging asks about the same paths many times, and each is looked up once.

use std::cell::RefCell;
use std::collections::BTreeMap;

use menshen_policy::Files;
use menshen_policy::files::Kind;

use crate::disk::Disk;
use crate::outlines::Outlines;

pub(crate) struct Snapshot<'a> {
    outlines: &'a Outlines,
    kinds: RefCell<BTreeMap<String, Option<Kind>>>,
}

impl<'a> Snapshot<'a> {
    pub fn new(outlines: &'a Outlines) -> Self {
        Self { outlines, kinds: RefCell::default() }
    }
}

impl Files for Snapshot<'_> {
    fn kind(&self, path: &str) -> Option<Kind> {
        let mut kinds = self.kinds.borrow_mut();
        kinds.get(path).copied().unwrap_or_else(|| *kinds.entry(path.to_owned()).or_insert(Disk.kind(path)))
    }

    fn outline(&self, folder: &str, is_notable: &dyn Fn(&str) -> bool, visit: &mut dyn FnMut(&str, Kind)) {
        self.outlines.outline(folder, is_notable, visit);
    }

    fn link_target(&self, path: &str) -> Option<String> {
        Disk.link_target(path)
    }

    fn entries(&self, folder: &str, visit: &mut dyn FnMut(&str, Kind)) {
        Disk.entries(folder, visit);
    }

    fn read(&self, path: &str) -> Option<String> {
        Disk.read(path)
    }

    fn is_executable(&self, path: &str) -> bool {
        Disk.is_executable(path)
    }
}
