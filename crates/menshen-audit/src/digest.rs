//! The size and SHA-256 that stand in for a value too large, or too private, to store.
//! JSON is hashed as it is serialised, so that a large value is never copied.

use std::io::{self, Write};

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

pub(crate) struct Digest {
    pub size: u64,
    pub sha256: String,
}

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self { size: bytes.len() as u64, sha256: hex::encode(Sha256::digest(bytes)) }
    }

    /// A string counts as its own bytes, to agree with `sha256sum`; anything else as compact JSON.
    pub fn of(value: &Value) -> Self {
        if let Value::String(text) = value {
            return Self::of_bytes(text.as_bytes());
        }
        let mut sink = Sink::default();
        // A `Value` always serialises, and the sink never fails.
        let _ = serde_json::to_writer(&mut sink, value);
        Self { size: sink.size, sha256: hex::encode(sink.hasher.finalize()) }
    }

    /// The object that is stored in the value's place.
    pub fn with_head(self, head: Value) -> Value {
        json!({ "size": self.size, "sha256": self.sha256, "head": head })
    }
}

#[derive(Default)]
struct Sink {
    size: u64,
    hasher: Sha256,
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
