//! The verifiable log: hash-chained JSON Lines that many processes append to at once.
//! `docs/audit.md` describes the format and what it guarantees.

mod digest;
mod entry;
mod error;
mod filter;
mod folder;
mod id;
mod line;
mod lines;
mod log;
mod records;
mod redact;
mod shrink;
mod snapshot;
mod summary;
mod tail;
mod verify;

pub use entry::{AdminEntry, DecisionEntry, Entry, OutcomeEntry, RepairEntry};
pub use error::{Cause, Error};
pub use filter::Filter;
pub use id::new_request_id;
pub use jiff::Timestamp;
pub use log::Log;
pub use records::{Record, Records};
pub use redact::{Redactor, find_secrets};
pub use summary::ResultSummary;
pub use verify::Verified;
