//! A gate for a process that outlives its policy. Each call looks at the policy's files, so a saved change counts from
//! the next call on. One that fails its checks or tests is refused, and the last good one stays.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use crate::{Error, Gate};

/// A file counts once it has stood still this long: an editor may be halfway through it, and a second change within
/// one tick of the clock would leave no mark.
const QUIET: Duration = Duration::from_millis(25);
/// The same, on a file system that keeps whole seconds.
const QUIET_IF_COARSE: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// The cause may lie outside the files, as with a full disk.
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(5);

/// Each file's inode, size and `ctime`, which no program can set.
type Stamp = [Option<(u64, u64, i64, i64)>; 3];

struct Current {
    stamp: Stamp,
    gate: Arc<Gate>,
    /// Why the files as they are now are not in effect, and when that was found.
    refused: Option<(String, Instant)>,
}

pub struct LiveGate {
    /// The main policy, the workspace's, and the trust in that.
    files: [PathBuf; 3],
    current: RwLock<Current>,
    reloading: Mutex<()>,
    /// Told the new hash, or why a change was refused.
    on_change: fn(Result<&str, &str>),
}

impl LiveGate {
    /// Fails if the policy is not sound now.
    pub fn new(gate: &Gate, on_change: fn(Result<&str, &str>)) -> Result<Self, Error> {
        let workspace = gate.workspace_policy_path();
        let trust = gate.machine().state.trust_file(&workspace);
        let files = [gate.machine().policy_path().to_owned(), workspace, trust];
        let stamp = settled_stamp(&files);
        let current = Current { stamp, gate: load(gate)?, refused: None };
        Ok(Self { files, current: RwLock::new(current), reloading: Mutex::new(()), on_change })
    }

    /// The gate to use now, unless the policy has to be read first.
    pub fn unchanged(&self) -> Option<Arc<Gate>> {
        let stamp = stamp(&self.files);
        let current = self.current.read().unwrap_or_else(PoisonError::into_inner);
        (current.stamp == stamp).then(|| Arc::clone(&current.gate))
    }

    pub fn current(&self) -> Arc<Gate> {
        self.unchanged().unwrap_or_else(|| {
            let _alone = self.reloading.lock().unwrap_or_else(PoisonError::into_inner);
            self.unchanged().unwrap_or_else(|| self.reload())
        })
    }

    /// Why the policy's files, as last seen, are not in effect.
    pub fn refused(&self) -> Option<String> {
        self.current
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .refused
            .as_ref()
            .map(|(why, _)| why.clone())
    }

    /// To be called now and then. It takes up a change before a call has to wait for it.
    pub fn refresh(&self) {
        self.current();
        let _alone = self.reloading.lock().unwrap_or_else(PoisonError::into_inner);
        let current = self.current.read().unwrap_or_else(PoisonError::into_inner);
        let is_due = current.refused.as_ref().is_some_and(|(_, when)| when.elapsed() > RETRY_REFUSED_AFTER);
        drop(current);
        if is_due {
            self.reload();
        }
    }

    fn reload(&self) -> Arc<Gate> {
        let old = Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner).gate);
        let stamp = settled_stamp(&self.files);
        let hash = |gate: &Gate| gate.policy().map(|loaded| loaded.hash.clone()).unwrap_or_default();
        let (gate, refused) = match load(&old) {
            Ok(gate) => {
                if hash(&gate) != hash(&old) {
                    (self.on_change)(Ok(&hash(&gate)));
                }
                (gate, None)
            }
            Err(error) => {
                let why = error.to_string();
                if self.refused().as_ref() != Some(&why) {
                    let detail = json!({ "cause": why.lines().next(), "policy_hash": hash(&old) });
                    let _ = old.record_administration("policy.refused", detail);
                    (self.on_change)(Err(&why));
                }
                (old, Some((why, Instant::now())))
            }
        };
        *self.current.write().unwrap_or_else(PoisonError::into_inner) =
            Current { stamp, gate: Arc::clone(&gate), refused };
        gate
    }
}

/// Check, test, record. The swap is the caller's.
fn load(from: &Gate) -> Result<Arc<Gate>, Error> {
    let gate = from.renewed();
    gate.policy().map_err(|error| Error::Unsound(error.to_string()))?.bring_into_effect(&gate)?;
    Ok(Arc::new(gate))
}

fn stamp(files: &[PathBuf; 3]) -> Stamp {
    files.each_ref().map(|path| {
        fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    })
}

fn settled_stamp(files: &[PathBuf; 3]) -> Stamp {
    let (started, mut last) = (Instant::now(), stamp(files));
    loop {
        let is_coarse = last.iter().flatten().any(|(.., nanoseconds)| *nanoseconds == 0);
        thread::sleep(if is_coarse { QUIET_IF_COARSE } else { QUIET });
        let now = stamp(files);
        if now == last || started.elapsed() > LONGEST_WAIT {
            return now;
        }
        last = now;
    }
}
