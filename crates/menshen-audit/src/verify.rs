//! Walks the chain from its first record, and explains the first place where it breaks.
//! A sound log is read once; only naming the cause of a break looks further ahead.

use std::vec::IntoIter;

use crate::expected::{Against, Expected, contradiction};
use crate::line::{Head, Header, Link};
use crate::lines::Order;
use crate::snapshot::{Reader, Segment, Snapshot};
use crate::tail::Tear;
use crate::{Cause, Chains, Checkpoint, Claim, Error, Log, Mark, RepairEntry, Row};

/// Records between two reports of progress.
const RECORDS_TO_A_REPORT: u64 = 20_000;

/// A log whose chains are whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verified {
    pub records: u64,
    /// Older ones, which were removed for their age.
    pub pruned: u64,
    /// Files, or in a database chains.
    pub segments: usize,
    /// The last record's hash, or zeros for an empty log. Only a checkpoint that is kept elsewhere can
    /// show later that the log was cut short or rewritten.
    pub head: String,
    /// An unfinished last line, as the next writer will record it.
    pub torn: Option<RepairEntry>,
}

impl Log {
    /// Checks every record that the log holds now. Writers may carry on meanwhile.
    pub fn verify(&self) -> Result<Verified, Error> {
        self.verify_against(Against::default())
    }

    pub fn verify_against(&self, against: Against) -> Result<Verified, Error> {
        let is_signed = |checkpoint: &&Checkpoint| {
            checkpoint.claim == Claim::Head && against.key.is_some_and(|key| checkpoint.is_signed_by(key))
        };
        if let Some(unsigned) = against.checkpoints.iter().find(|checkpoint| !is_signed(checkpoint)) {
            return Err(contradiction(unsigned, Cause::Unsigned));
        }
        let (verified, chains) = match &self.chains {
            Some(chains) => self.verify_rows(&**chains, &against)?,
            None => (self.verify_files(&against)?, vec![0]),
        };
        let named = against.checkpoints.iter().flat_map(|checkpoint| &checkpoint.heads);
        for lost in named.filter(|mark| !chains.contains(&mark.chain)) {
            Expected::of(&against, lost.chain).end_at(&Head::EMPTY)?;
        }
        Ok(verified)
    }

    fn verify_files(&self, against: &Against) -> Result<Verified, Error> {
        let Snapshot { segments, torn, strays } = Snapshot::take(&self.folder, u64::MAX)?;
        let oldest =
            segments.first().map(|segment| segment.reopened().read(Order::OldestFirst)).transpose()?;
        let first = oldest.and_then(|mut reader| Some(Header::parse(reader.next_line().ok()??).ok()?.seq));
        let start = self.start_of(0, first.unwrap_or(1), against.key)?;
        let (count, bytes, mut done) = (segments.len(), segments.iter().map(Segment::size).sum::<u64>(), 0);
        let mut walk =
            Walk { segments: segments.into_iter(), head: start, line: 0, expected: Expected::of(against, 0) };
        walk.expected.reach(&start)?;
        while let Some(segment) = walk.segments.next() {
            done += segment.size();
            walk.check(segment)?;
            against.progress.inspect(|report| report(done as f64 / bytes.max(1) as f64));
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
        walk.expected.end_at(&walk.head)?;
        let head = Mark::of(0, &walk.head).hash;
        Ok(Verified {
            records: walk.head.seq - start.seq,
            pruned: start.seq,
            segments: count,
            head,
            torn: repair,
        })
    }

    /// Also returns the chains' numbers.
    fn verify_rows(&self, chains: &dyn Chains, against: &Against) -> Result<(Verified, Vec<u32>), Error> {
        let (ends, mut verified) = (chains.heads()?, Verified::default());
        if let Some((chain, seq)) = chains.stray()? {
            return Err(Error::BrokenChain { chain: chain as u32, seq: seq as u64, cause: Cause::Inserted });
        }
        if let Some((_, chain)) = ends.iter().zip(0..).find(|((chain, _), expected)| chain != expected) {
            return Err(Error::BrokenChain { chain, seq: 1, cause: Cause::LostChain });
        }
        let total = ends.iter().map(|(_, end)| end.seq).sum::<u64>();
        for &(chain, end) in &ends {
            let (mut rows, mut expected) = (chains.rows_after(chain, 0)?, Expected::of(against, chain));
            let mut head =
                self.start_of(chain, rows.first().map_or(end.next_seq(), |row| row.seq), against.key)?;
            verified.pruned += head.seq;
            let broken = |head: &Head, cause| Error::BrokenChain { chain, seq: head.next_seq(), cause };
            while head.seq < end.seq && !rows.is_empty() {
                for row in rows.iter().take_while(|row| row.seq <= end.seq) {
                    expected.reach(&head)?;
                    head = follow(&head, row).map_err(|cause| broken(&head, cause))?;
                    verified.records += 1;
                    let is_due = verified.records.is_multiple_of(RECORDS_TO_A_REPORT);
                    against
                        .progress
                        .filter(|_| is_due)
                        .inspect(|report| report((verified.records + verified.pruned) as f64 / total as f64));
                }
                rows = if rows.last().is_some_and(|row| row.seq < end.seq) {
                    chains.rows_after(chain, head.seq)?
                } else {
                    Vec::new()
                };
            }
            if head.seq < end.seq || head.hash != end.hash {
                let cause = if head.seq < end.seq {
                    Cause::CutOff { first: head.next_seq(), last: end.seq }
                } else {
                    Cause::Relinked
                };
                return Err(broken(&head, cause));
            }
            expected.end_at(&head)?;
            (verified.segments, verified.head) = (verified.segments + 1, Mark::of(chain, &head).hash);
        }
        Ok((verified, ends.iter().map(|(chain, _)| *chain).collect()))
    }
}

/// The columns are checked too, since a wrong one would hide its record from a search.
fn follow(head: &Head, row: &Row) -> Result<Head, Cause> {
    let link = Link::check(row.line.as_bytes())?;
    match link.head.seq {
        _ if Row::of(row.chain, row.line.as_bytes()).as_ref() != Some(row) => Err(Cause::Altered),
        seq if seq > head.next_seq() => Err(Cause::Removed { first: head.next_seq(), last: seq - 1 }),
        _ if link.follows(head) => Ok(link.head),
        _ => Err(Cause::Relinked),
    }
}

struct Walk<'a> {
    expected: Expected<'a>,
    segments: IntoIter<Segment>,
    head: Head,
    /// The number of the line that is checked next, within its segment.
    line: u64,
}

impl Walk<'_> {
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
                Ok(link) if link.follows(&self.head) => {
                    (self.head, self.line) = (link.head, self.line + 1);
                    self.expected.reach(&self.head)?;
                }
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
