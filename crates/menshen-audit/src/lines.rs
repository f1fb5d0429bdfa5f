//! Splits a file into lines, from either end, in bounded memory.
//! A line keeps its newline, so that callers can tell a finished line from one that is torn or overlong.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::line::MAX_LINE;

/// Reads start small, because a hook wants only the last line or two, and double up to the limit.
const FIRST_READ: usize = 4 << 10;
const MAX_READ: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

pub(crate) struct Lines {
    order: Order,
    /// The part of the file that has not been read.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// The part of the buffer that has not been handed out.
    pending: Range<usize>,
    line: Range<usize>,
    read_size: usize,
}

impl Lines {
    /// Covers a file's first `len` bytes.
    pub fn new(order: Order, len: u64) -> Self {
        Self { order, unread: 0..len, buffer: Vec::new(), pending: 0..0, line: 0..0, read_size: FIRST_READ }
    }

    /// The line that `advance` moved to.
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// Moves to the next line. Returns false when there is none.
    pub fn advance(&mut self, file: &File) -> io::Result<bool> {
        loop {
            let Range { start, end } = self.pending;
            let bytes = &self.buffer[start..end];
            let newline = match self.order {
                Order::OldestFirst => memchr::memchr(b'\n', bytes),
                Order::NewestFirst => memchr::memrchr(b'\n', &bytes[..bytes.len().saturating_sub(1)]),
            };
            (self.line, self.pending) = match (newline.map(|at| start + at + 1), self.order) {
                (Some(split), Order::OldestFirst) => (start..split, split..end),
                (Some(split), Order::NewestFirst) => (split..end, start..split),
                (None, _) if self.unread.is_empty() || bytes.len() > MAX_LINE => (start..end, 0..0),
                (None, _) => {
                    self.read_more(file)?;
                    continue;
                }
            };
            return Ok(!self.line.is_empty());
        }
    }

    fn read_more(&mut self, file: &File) -> io::Result<()> {
        let kept = self.pending.len();
        let size = (self.unread.end - self.unread.start).min(self.read_size as u64) as usize;
        self.read_size = MAX_READ.min(self.read_size * 2);
        if self.buffer.len() < kept + size {
            self.buffer.resize(kept + size, 0);
        }
        let (kept_at, read_at, offset) = match self.order {
            Order::OldestFirst => {
                self.unread.start += size as u64;
                (0, kept, self.unread.start - size as u64)
            }
            Order::NewestFirst => {
                self.unread.end -= size as u64;
                (size, 0, self.unread.end)
            }
        };
        self.buffer.copy_within(self.pending.clone(), kept_at);
        self.pending = 0..kept + size;
        file.read_exact_at(&mut self.buffer[read_at..read_at + size], offset)
    }
}
