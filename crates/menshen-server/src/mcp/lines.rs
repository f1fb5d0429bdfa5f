//! Lines of a bounded length, as stdio and event streams both have them.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

const BUFFER_BYTES: usize = 64 << 10;

pub struct Lines<R> {
    reader: BufReader<R>,
    max_bytes: usize,
}

pub enum Line {
    /// With its line break, unless it is the last.
    Whole(Vec<u8>),
    /// The start of one that is too long. The rest is yet to be read.
    Cut(Vec<u8>),
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, reader), max_bytes }
    }

    /// `None` at the end, and once reading fails.
    pub async fn next(&mut self) -> Option<Line> {
        let mut line = Vec::new();
        let count = (&mut self.reader).take(self.max_bytes as u64).read_until(b'\n', &mut line).await.ok()?;
        match count == self.max_bytes && !line.ends_with(b"\n") {
            true => Some(Line::Cut(line)),
            false => (count > 0).then_some(Line::Whole(line)),
        }
    }
}

pub async fn write(writer: &mut (impl AsyncWrite + Unpin), line: &[u8]) -> io::Result<()> {
    writer.write_all(line).await?;
    writer.flush().await
}
