//! Holds a chain to the checkpoints that were made of it.

use crate::line::Head;
use crate::{Cause, Checkpoint, Error, Mark};

/// What a log is held to, besides its own chains.
#[derive(Clone, Copy, Default)]
pub struct Against<'a> {
    pub checkpoints: &'a [Checkpoint],
    /// The public key that must have signed them, and each removal for age.
    pub key: Option<&'a str>,
    /// Told the share that is done.
    pub progress: Option<&'a dyn Fn(f64)>,
}

/// The records of one chain that checkpoints name, the oldest last.
pub(crate) struct Expected<'a>(Vec<(&'a Mark, &'a Checkpoint)>);

impl<'a> Expected<'a> {
    pub fn of(against: &Against<'a>, chain: u32) -> Self {
        let marks = against
            .checkpoints
            .iter()
            .flat_map(|checkpoint| checkpoint.heads.iter().map(move |mark| (mark, checkpoint)));
        let mut marks: Vec<_> = marks.filter(|(mark, _)| mark.chain == chain).collect();
        marks.sort_by_key(|(mark, _)| std::cmp::Reverse(mark.seq));
        Self(marks)
    }

    /// A mark before `head` is of a record that was pruned.
    pub fn reach(&mut self, head: &Head) -> Result<(), Error> {
        while let Some((mark, checkpoint)) = self.0.pop_if(|(mark, _)| mark.seq <= head.seq) {
            if mark.seq == head.seq && mark.hash.as_bytes() != head.hash {
                return Err(contradiction(checkpoint, Cause::Rewritten(mark.seq)));
            }
        }
        Ok(())
    }

    pub fn end_at(&mut self, head: &Head) -> Result<(), Error> {
        self.reach(head)?;
        let cut_off = |(mark, checkpoint): &(&Mark, &Checkpoint)| {
            contradiction(checkpoint, Cause::CutOff { first: head.next_seq(), last: mark.seq })
        };
        self.0.first().map(cut_off).map_or(Ok(()), Err)
    }
}

pub(crate) fn contradiction(checkpoint: &Checkpoint, cause: Cause) -> Error {
    Error::Contradicted { signed_at: checkpoint.signed_at.clone(), cause }
}
