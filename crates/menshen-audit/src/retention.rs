//! Removes old records. Each removal is first recorded with a signed statement of where the rest begins, so the rest
//! still verifies, and no one without the key can pass a removal off as this.

use std::fs;

use ed25519_dalek::SigningKey;
use jiff::Timestamp;

use crate::checkpoint::{Checkpoint, Claim, Mark};
use crate::error::cannot;
use crate::line::{Head, Header, Link};
use crate::lines::Order;
use crate::snapshot::Snapshot;
use crate::{Chains, Entry, Error, Filter, Log};

/// Rows that one statement removes.
const ROWS_AT_ONCE: u64 = 50_000;

impl Log {
    /// Returns how many records went. Files go a segment at a time, once all of it is older than `before`. `key` is
    /// asked for only if there is something to remove.
    pub fn prune<E: From<Error>>(
        &self,
        before: Timestamp,
        key: impl Fn() -> Result<SigningKey, E>,
    ) -> Result<u64, E> {
        let announce = |chain, head: &Head| {
            let statement = Checkpoint::sign(Claim::Pruned, vec![Mark::of(chain, head)], &key()?);
            Ok::<_, E>(self.append_durably(&Entry::Prune(statement))?)
        };
        let Some(chains) = &self.chains else { return self.prune_files(before, announce) };
        let mut removed = 0;
        for (chain, _) in chains.heads()? {
            while let Some((first, last)) = old_rows(&**chains, chain, before)?
                && self.starts_rightly(chain, first)?
            {
                announce(chain, &last)?;
                chains.remove_through(chain, last.seq)?;
                removed += last.seq + 1 - first;
            }
        }
        Ok(removed)
    }

    fn prune_files<E: From<Error>>(
        &self,
        before: Timestamp,
        announce: impl Fn(u32, &Head) -> Result<(), E>,
    ) -> Result<u64, E> {
        self.seal_if_old()?;
        let mut removed = 0;
        for segment in Snapshot::take(&self.folder, u64::MAX)?
            .segments
            .into_iter()
            .filter(|segment| segment.last_seq.is_some())
        {
            let first = segment
                .reopened()
                .read(Order::OldestFirst)?
                .next_line()?
                .and_then(|line| Some(Header::parse(line).ok()?.seq));
            let mut reader = segment.read(Order::NewestFirst)?;
            let last = reader.next_line()?.filter(|line| {
                Header::parse(line).is_ok_and(|header| header.time().is_some_and(|time| time < before))
            });
            let Some((first, last)) =
                first.zip(last.and_then(|line| Link::check(line.trim_ascii_end()).ok()))
            else {
                break;
            };
            if !self.starts_rightly(0, first)? {
                break;
            }
            announce(0, &last.head)?;
            crate::folder::if_present(fs::remove_file(&reader.path))
                .map_err(cannot("remove", &reader.path))?;
            removed += last.head.seq + 1 - first;
        }
        Ok(removed)
    }

    /// A gap before old records must not be signed away with them.
    fn starts_rightly(&self, chain: u32, first: u64) -> Result<bool, Error> {
        Ok(self.start_of(chain, first, None)?.next_seq() == first)
    }

    /// The head that a chain's oldest record must follow: the empty one, unless a signed statement names another.
    pub(crate) fn start_of(&self, chain: u32, first: u64, key: Option<&str>) -> Result<Head, Error> {
        if first <= 1 {
            return Ok(Head::EMPTY);
        }
        let statements =
            self.newest_first()?.matching(&Filter { kind: Some("prune".to_owned()), ..Filter::default() });
        let mut marks = statements.flatten().flat_map(|record| match record.entry {
            Entry::Prune(it) if it.claim == Claim::Pruned && it.is_signed_by(key.unwrap_or(&it.key)) => {
                it.heads
            }
            _ => Vec::new(),
        });
        Ok(marks
            .find(|mark| mark.chain == chain && mark.seq + 1 == first)
            .and_then(|mark| mark.head())
            .unwrap_or(Head::EMPTY))
    }
}

/// The first row's number and the last one's head, for a run of old rows at a chain's start.
fn old_rows(chains: &dyn Chains, chain: u32, before: Timestamp) -> Result<Option<(u64, Head)>, Error> {
    let mut run: Option<(u64, Head)> = None;
    loop {
        let rows = chains.rows_after(chain, run.map_or(0, |(_, last)| last.seq))?;
        let is_old = |line: &str| {
            Header::parse(line.as_bytes()).is_ok_and(|header| header.time().is_some_and(|time| time < before))
        };
        let old = rows.iter().take_while(|row| is_old(&row.line)).count();
        let last = rows[..old].last().and_then(|row| Link::check(row.line.as_bytes()).ok());
        let Some((first, last)) = rows.first().zip(last) else { return Ok(run) };
        let first = run.map_or(first.seq, |(first, _)| first);
        run = Some((first, last.head));
        if old < rows.len() || last.head.seq - first >= ROWS_AT_ONCE {
            return Ok(run);
        }
    }
}
