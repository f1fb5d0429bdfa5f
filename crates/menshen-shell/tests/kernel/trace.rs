//! Runs a command under strace and tells what it did. Reads, programs and addresses come from the trace. Changes
//! come from the snapshots around it, so a temporary file that is gone by the end is no change.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Stdio;

use crate::area::{Area, Node, Snapshot, is_installed};

const SECONDS: &str = "2";
const MAX_OUTPUT_BYTES: u64 = 1 << 18;
const READS: &str = "read,pread64,readv,preadv,preadv2,mmap,sendfile,splice,copy_file_range";
/// These are recorded and made to fail, so that no command reaches a socket or another process.
const BLOCKED: &str = "bind,sendto,sendmsg,sendmmsg,kill";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    Read,
    Created,
    Changed,
    /// Its name is gone, and the same file has another.
    Renamed,
    Deleted,
}

pub struct Observed {
    pub has_succeeded: bool,
    pub errors: String,
    pub before: Snapshot,

    pub files: BTreeSet<(Act, String)>,
    /// Each program that it tried to start, with the arguments as strace prints them.
    pub programs: Vec<(String, String)>,
    /// The calls that name a network address, other than a name server's.
    pub addresses: Vec<String>,
    /// The calls that would have sent something, such as a name to look up.
    pub messages: Vec<String>,
}

pub fn observe(area: &Area, command: &str) -> Observed {
    assert!(is_installed("strace"), "This test needs strace. Install it, as with `apt-get install strace`.");
    let (trace, errors) = (area.outer.path().join("trace"), area.outer.path().join("errors"));
    let before = area.snapshot();
    let mut child = area
        .command("prlimit")
        .args(["--fsize=8000000", "--core=0", "timeout", "--signal=KILL", SECONDS])
        .args(["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-s", "64", "-e", "signal=none", "-o"])
        .arg(&trace)
        .args([
            format!("--trace=execve,connect,{READS},{BLOCKED}"),
            format!("--inject={BLOCKED}:error=EPERM"),
        ])
        // This call is skipped too, but seems to succeed, so that the program shows what it would send.
        .arg("--inject=connect:retval=0")
        .args(["bash", "-c", command])
        .stdout(Stdio::piped())
        .stderr(File::create(&errors).unwrap())
        .spawn()
        .unwrap();
    // Closing the pipe ends a program such as `yes`.
    io::copy(&mut child.stdout.take().unwrap().take(MAX_OUTPUT_BYTES), &mut io::sink()).unwrap();
    let has_succeeded = child.wait().unwrap().success();
    let text_of = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let (trace, errors, after) = (text_of(trace), text_of(errors), area.snapshot());
    assert!(trace.contains("execve("), "strace could not trace `{command}`: {errors}");
    let files = changes(&before, &after);
    let mut observed = Observed {
        has_succeeded,
        errors,
        before,
        files,
        programs: Vec::new(),
        addresses: Vec::new(),
        messages: Vec::new(),
    };
    // The first line starts the shell.
    trace.lines().skip(1).for_each(|line| observed.note(line));
    observed
}

fn changes(before: &Snapshot, after: &Snapshot) -> BTreeSet<(Act, String)> {
    let of_old = before.iter().filter_map(|(path, node)| match after.get(path) {
        Some(now) => (now != node).then_some((Act::Changed, path)),
        None if after.values().any(|other| other == node) => Some((Act::Renamed, path)),
        None => Some((Act::Deleted, path)),
    });
    let new = after.keys().filter(|path| !before.contains_key(*path)).map(|path| (Act::Created, path));
    of_old.chain(new).map(|(act, path)| (act, path.clone())).collect()
}

impl Observed {
    pub fn has_changes(&self) -> bool {
        self.files.iter().any(|(act, _)| *act != Act::Read)
    }

    fn note(&mut self, line: &str) {
        let Some((call, arguments)) = line.split_once('(') else { return };
        let call = call.rsplit(' ').next().unwrap();
        if call == "execve" {
            let (program, rest) = arguments.trim_start_matches('"').split_once('"').unwrap_or_default();
            self.programs.push((program.to_owned(), rest.to_owned()));
        } else if call == "connect" || BLOCKED.split(',').any(|name| name == call) {
            let is_addressed =
                arguments.contains("sa_family=AF_INET") && !arguments.contains("port=htons(53)");
            self.addresses.extend(is_addressed.then(|| line.to_owned()));
            self.messages.extend(call.starts_with("send").then(|| line.to_owned()));
        } else if READS.split(',').any(|name| name == call) {
            // A descriptor is shown as `3</path>`, and the source is the first but for `sendfile`.
            let descriptor = arguments.split('<').nth(if call == "sendfile" { 2 } else { 1 });
            let path = descriptor.and_then(|rest| rest.split('>').next()).unwrap_or_default();
            // What the command made itself has no content that it could learn.
            if self.before.get(path).is_some_and(Node::is_file) {
                self.files.insert((Act::Read, path.to_owned()));
            }
        }
    }
}
