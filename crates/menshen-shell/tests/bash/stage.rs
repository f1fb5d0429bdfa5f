//! A throw-away folder in which bash finds no programs but stubs. Each stub logs its arguments: `ok` then succeeds,
//! `no` fails, and `say` prints them.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use menshen_shell::Description;
use tempfile::TempDir;

use crate::common::{self, Entries};

const STUBS: [&str; 3] = ["ok", "no", "say"];
const FILES: [&str; 8] = ["a.txt", "b.txt", "ab", "B", "a b", ".hidden", "sub/c.py", "sub/deep/d.py"];

pub struct Stage {
    _folder: TempDir,
    home: String,
    work: String,
    entries: Entries,
}

impl Stage {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap().display().to_string();
        let work = format!("{home}/work");
        fs::create_dir_all(format!("{work}/sub/deep")).unwrap();
        FILES.iter().for_each(|name| fs::write(format!("{work}/{name}"), "").unwrap());
        fs::create_dir(format!("{home}/bin")).unwrap();
        let stub = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bash/stub.sh");
        STUBS.iter().for_each(|name| symlink(stub, format!("{home}/bin/{name}")).unwrap());
        // With no entry, each stub would be unseen code.
        let entries = STUBS.map(|name| format!("[programs.{name}]\ntraits = 'inert'\n")).concat();
        Self { _folder: folder, home, work, entries: common::entries_in("stubs", &entries) }
    }

    /// The stubs pass for installed programs here, since one that lies in temp would be unseen code too.
    pub fn describe(&self, script: &str) -> Description {
        let environment = [("HOME", self.home.clone()), ("PATH", "/usr/bin".to_owned())];
        common::describe_on_disk(script, &self.home, &self.work, &self.entries, &environment)
    }

    fn bash(&self) -> Command {
        let mut bash = Command::new("/usr/bin/timeout");
        bash.args(["--signal=KILL", "10", "/bin/bash"]);
        bash.current_dir(&self.work).env_clear().stdin(Stdio::null());
        bash.env("HOME", &self.home).env("PATH", format!("{}/bin", self.home)).env("LC_ALL", "C.UTF-8");
        bash
    }

    /// The words of each stub that ran. The log is a pipe, so that its end waits for jobs in the background.
    pub fn run(&self, script: &str) -> Vec<Vec<String>> {
        let launch = r#"/bin/bash -c "$0" 9>&1 >/dev/null 2>&1 | /bin/cat"#;
        let ended = self.bash().args(["-c", launch, script]).output().unwrap();
        assert!(ended.status.signal() != Some(9), "{script:?} did not end");
        let log = String::from_utf8_lossy(&ended.stdout);
        let (mut fields, mut runs) = (log.split_terminator('\0'), Vec::new());
        while let Some(count) = fields.next() {
            runs.push(fields.by_ref().take(count.parse().unwrap()).map(str::to_owned).collect());
        }
        runs
    }

    /// Only parses. After some errors bash stops reading and still exits with 0, so it must echo a last line.
    pub fn accepts(&self, script: &str) -> bool {
        let checked = self.bash().args(["-nvc", "--", &format!("{script}\n\n#end")]).output().unwrap();
        let complaints = String::from_utf8_lossy(&checked.stderr);
        checked.status.success() && complaints.contains("#end") && !complaints.contains(": -c: ")
    }
}
