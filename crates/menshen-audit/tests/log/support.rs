//! A throw-away log, sample entries, and ways to edit a log's files behind its back.
//! Shared by all the tests.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use menshen_audit::{Cause, DecisionEntry, Entry, Error, Log, Record};
use serde_json::json;
use tempfile::TempDir;

pub struct Scratch {
    log: Log,
    pub folder: PathBuf,
    _parent: TempDir,
}

impl Deref for Scratch {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self::filled(0, u64::MAX)
    }

    pub fn filled(records: usize, segment_limit: u64) -> Self {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("state/audit");
        let log = Log::open(&folder).unwrap().with_segment_limit(segment_limit);
        (1..=records).for_each(|n| log.append(&numbered(n)).unwrap());
        Self { log, folder, _parent: parent }
    }

    pub fn current(&self) -> PathBuf {
        self.folder.join("current.jsonl")
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|e| e == "jsonl")).collect();
        paths.sort();
        paths
    }

    pub fn all(&self) -> Vec<Record> {
        self.records().unwrap().map(Result::unwrap).collect()
    }

    /// The current segment's lines, with their newlines.
    pub fn lines(&self) -> Vec<String> {
        fs::read_to_string(self.current()).unwrap().split_inclusive('\n').map(str::to_owned).collect()
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        // A new file, since some file systems flush one that is truncated and rewritten.
        let _ = fs::remove_file(self.current());
        fs::write(self.current(), bytes).unwrap();
    }

    pub fn broken(&self) -> (PathBuf, usize, Cause) {
        match self.verify() {
            Err(Error::Broken { file, line, cause }) => (file, line as usize, cause),
            other => panic!("expected a broken log, got {other:?}"),
        }
    }
}

pub fn decision(request_id: &str) -> DecisionEntry {
    DecisionEntry {
        request_id: request_id.into(),
        user: "ann".into(),
        tool: "shell".into(),
        args: json!({ "command": "echo \"门神\"\n\u{1}", "numbers": [-1.5e-7, true, null] }),
        decision: "allow".into(),
        ..DecisionEntry::default()
    }
}

pub fn numbered(n: usize) -> Entry {
    Entry::Decision(decision(&format!("r{n}")))
}
