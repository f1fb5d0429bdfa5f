//! The log as its users see it: real files, real processes, and what an editor or a crash does to them.
//! One test program, so that it is linked once.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers are test code too")]

mod crashes;
mod format;
mod reading;
mod redaction;
mod support;
mod tampering;
