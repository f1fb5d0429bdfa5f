//! Walks the chain from its first record, and explains the first place where it breaks.
//! A sound log is read once; only naming the cause of a break looks further ahead.

use std::vec::IntoIter;

use crate::line::{Head, Header, Link};
use crate::lines::Order;
use crate::snapshot::{Reader, Segment, Snapshot};
use crate::tail::Tear;
use crate::{Cause, Error, Log, RepairEntry};

/// A log whose chain is whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub records: u64,
    pub segments: usize,
    /// The last record's hash, or zeros for an empty log. Only a copy of it that is kept elsewhere can
    /// show later that the log was cut short or rewritten.
    pub head: String,
    /// An unfinished last line, as the next writer will record it.
    pub torn: Option<RepairEntry>,
}

impl Log {
    /// Checks every record that the log holds now. Writers may carry on meanwhile.
    pub fn verify(&self) -> Result<Verified, Error> {
        let Snapshot { segments, torn, strays } = Snapshot::take(&self.folder, u64::MAX)?;
        let count = segments.len();
        let mut walk = Walk { segments: segments.into_iter(), head: Head::EMPTY, line: 0 };
        while let Some(segment) = walk.segments.next() {
            walk.check(segment)?;
        }
        let mut repair = None;
        if !torn.is_empty() {
            let broken = |cause| Error::Broken { file: self.folder.current(), line: walk.line, cause };
            let tear = Tear::judge(&torn, walk.head).map_err(broken)?;
            (walk.head, repair) = (tear.head, Some(tear.repair));
        }
        if let Some(file) = strays.into_iter().min() {
            return Err(Error::Broken { file, line: 1, cause: Cause::StrayFile });
        }
        let head = String::from_utf8_lossy(&walk.head.hash).into_owned();
        Ok(Verified { records: walk.head.seq, segments: count, head, torn: repair })
    }
}

struct Walk {
    segments: IntoIter<Segment>,
    head: Head,
    /// The number of the line that is checked next, within its segment.
    line: u64,
}

impl Walk {
    fn check(&mut self, segment: Segment) -> Result<(), Error> {
        let last_seq = segment.last_seq;
        let mut reader = segment.read(Order::OldestFirst)?;
        self.line = 1;
        let cause = loop {
            let Some(line) = reader.next_line()? else {
                match last_seq {
                    Some(last) if last > self.head.seq => break self.explain_gap(last + 1, &mut reader)?,
                    Some(last) if last < self.head.seq || self.line == 1 => break Cause::StrayFile,
                    _ => return Ok(()),
                }
            };
            match line.strip_suffix(b"\n").ok_or(Cause::Altered).and_then(Link::check) {
                Ok(link) if link.follows(&self.head) => (self.head, self.line) = (link.head, self.line + 1),
                Ok(link) if link.head.seq <= self.head.seq => break Cause::Inserted,
                Ok(link) if link.head.seq == self.head.next_seq() => break Cause::Relinked,
                Ok(link) => break self.explain_gap(link.head.seq, &mut reader)?,
                Err(Cause::Altered) if self.comes_later(&mut reader)? => break Cause::Inserted,
                Err(cause) => break cause,
            }
        };
        Err(Error::Broken { file: reader.path, line: self.line, cause })
    }

    /// Record `found` came too early: the ones before it have either moved or gone.
    fn explain_gap(&mut self, found: u64, reader: &mut Reader) -> Result<Cause, Error> {
        let (first, last) = (self.head.next_seq(), found - 1);
        Ok(if self.comes_later(reader)? {
            Cause::Reordered { expected: first, found }
        } else if self.line == 1 {
            Cause::MissingSegment { first, last }
        } else {
            Cause::Removed { first, last }
        })
    }

    /// Whether the record that belongs here is anywhere in the rest of the log.
    fn comes_later(&mut self, reader: &mut Reader) -> Result<bool, Error> {
        let mut found = holds_successor(reader, &self.head)?;
        while !found && let Some(segment) = self.segments.next() {
            found = holds_successor(&mut segment.read(Order::OldestFirst)?, &self.head)?;
        }
        Ok(found)
    }
}

fn holds_successor(reader: &mut Reader, head: &Head) -> Result<bool, Error> {
    while let Some(line) = reader.next_line()? {
        if Header::parse(line).is_ok_and(|header| header.seq == head.next_seq())
            && Link::check(line.trim_ascii_end()).is_ok_and(|link| link.follows(head))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
