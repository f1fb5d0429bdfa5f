//! The end of a segment: where the chain stands, and whether the last writer finished.
//! Only what an interrupted write can leave counts as torn, so a tear cannot disguise an edit.

use std::fs::File;
use std::path::Path;

use serde::de::IgnoredAny;

use crate::RepairEntry;
use crate::digest::Digest;
use crate::error::{Cause, Error, cannot};
use crate::folder::{Folder, len_of};
use crate::line::{Head, Header, Link, MAX_LINE};
use crate::lines::{Lines, Order};

pub(crate) struct Tail {
    /// The last finished line's record.
    pub head: Head,
    /// The length of the finished lines.
    pub finished: u64,
    /// What follows them. Nearly always empty.
    pub torn: Vec<u8>,
}

impl Tail {
    /// Reads the end of the current segment. The caller holds the writer's lock.
    pub fn of_current(folder: &Folder, file: &File, path: &Path) -> Result<Self, Error> {
        let mut tail = Self::read(file, path)?;
        if tail.finished == 0
            && let Some(sealed) = folder.list()?.sealed.pop()
        {
            let file = File::open(&sealed.path).map_err(cannot("open", &sealed.path))?;
            let before = Self::read(&file, &sealed.path)?;
            if !before.torn.is_empty() || before.head.seq != sealed.last_seq {
                return Err(Error::DamagedEnd { file: sealed.path, cause: Cause::StrayFile });
            }
            tail.head = before.head;
        }
        Ok(tail)
    }

    fn read(file: &File, path: &Path) -> Result<Self, Error> {
        let len = len_of(file, path)?;
        let damaged = |cause| Error::DamagedEnd { file: path.to_owned(), cause };
        let mut tail = Self { head: Head::EMPTY, finished: len, torn: Vec::new() };
        let mut lines = Lines::new(Order::NewestFirst, len);
        while lines.advance(file).map_err(cannot("read", path))? {
            if let Some(line) = lines.line().strip_suffix(b"\n") {
                tail.head = Link::check(line).map_err(damaged)?.head;
                break;
            }
            if lines.line().len() > MAX_LINE {
                return Err(damaged(Cause::Altered));
            }
            tail.torn = lines.line().to_vec();
            tail.finished -= tail.torn.len() as u64;
        }
        Ok(tail)
    }
}

/// An unfinished last line.
pub(crate) struct Tear {
    pub repair: RepairEntry,
    /// Includes the torn line, if it is kept.
    pub head: Head,
}

impl Tear {
    /// Accepts `torn` only if it could be the start of the record after `head`.
    pub fn judge(torn: &[u8], head: Head) -> Result<Self, Cause> {
        let opening = head.next_opening();
        if !torn.iter().zip(opening.as_bytes()).all(|(a, b)| a == b) {
            return Err(Header::parse(torn).err().unwrap_or(Cause::Altered));
        }
        let Digest { size, sha256 } = Digest::of_bytes(torn);
        let repair = |kept| RepairEntry { torn_bytes: size, torn_sha256: sha256, kept };
        match Link::check(torn) {
            Ok(link) if link.follows(&head) => Ok(Self { repair: repair(true), head: link.head }),
            Ok(_) => Err(Cause::Relinked),
            Err(_) if is_cut_short(torn) => Ok(Self { repair: repair(false), head }),
            Err(cause) => Err(cause),
        }
    }
}

/// Whether the bytes are valid JSON as far as they go, but stop early.
pub(crate) fn is_cut_short(bytes: &[u8]) -> bool {
    let stops_early = |bytes: &[u8]| serde_json::from_slice::<IgnoredAny>(bytes).is_err_and(|e| e.is_eof());
    // The parser calls a number that stops after `-`, `.` or `e` invalid rather than unfinished.
    stops_early(bytes) || stops_early(&[bytes, b"0"].concat())
}
