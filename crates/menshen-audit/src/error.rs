//! What can go wrong with the log, worded for the person who has to act on it.
//! `Broken` is evidence about the log's content; the other errors are about reaching or extending it.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot {action} {}: {cause}. Check the audit folder's permissions and the free space on its disk",
        path.display()
    )]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error("the audit log is broken at {}, line {line}: {cause}", file.display())]
    Broken { file: PathBuf, line: u64, cause: Cause },

    #[error(
        "the audit log cannot be continued at the end of {}: {cause}. Run `menshen audit verify`, then \
         restore the file, or move its folder aside as evidence so that a new log starts",
        file.display()
    )]
    DamagedEnd { file: PathBuf, cause: Cause },

    #[error("{} holds a line that is not a record. Run `menshen audit verify` to find it", file.display())]
    Unreadable { file: PathBuf },

    #[error("the audit log is broken in its chain {chain}, at record {seq}: {cause}")]
    BrokenChain { chain: u32, seq: u64, cause: Cause },

    #[error("the audit log is not the one that the checkpoint of {signed_at} saw: {cause}")]
    Contradicted { signed_at: String, cause: Cause },

    #[error("the audit log cannot be reached: {0}")]
    Unreachable(String),

    #[error("this entry cannot be recorded: {0}")]
    BadEntry(String),
}

/// How a log departs from its chain.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the record was altered, as it does not match its hash")]
    Altered,
    #[error("this record or the one before it was altered and hashed again, as they do not link up")]
    Relinked,
    #[error("{} removed", span(*first, *last))]
    Removed { first: u64, last: u64 },
    #[error("it was cut short or emptied: {} removed", span(*first, *last))]
    CutOff { first: u64, last: u64 },
    #[error("record {0}, or one before it, was rewritten")]
    Rewritten(u64),
    #[error("the checkpoint is altered, or signed with another key")]
    Unsigned,
    #[error("the whole chain was removed")]
    LostChain,
    #[error("a line was inserted here or just before")]
    Inserted,
    #[error("records were reordered: record {found} stands where record {expected} belongs")]
    Reordered { expected: u64, found: u64 },
    #[error("a segment is missing, or this one lost its start: {} removed", span(*first, *last))]
    MissingSegment { first: u64, last: u64 },
    #[error("the file was inserted or renamed, as its name does not fit the log")]
    StrayFile,
    #[error("unknown format version {0}: upgrade Menshen, and if that does not help, the record was altered")]
    UnknownVersion(u64),
}

fn span(first: u64, last: u64) -> String {
    if first == last { format!("record {first} was") } else { format!("records {first} to {last} were") }
}

/// For `map_err`: names the action and the file that an I/O error belongs to.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}
