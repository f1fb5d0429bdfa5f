//! The bytes of one line: `{"v":1,"seq":N,"time":"…",` the entry `,"prev":"…","hash":"…"}`.
//! The chain's fields sit at fixed places, so checking a line needs no JSON parser.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::Cause;

const VERSION: u64 = 1;

/// No line is longer, which bounds every reader's memory.
pub(crate) const MAX_LINE: usize = 1 << 20;

const PREV: &[u8] = b",\"prev\":\"";
const HASH: &[u8] = b",\"hash\":\"";

/// A SHA-256 in lower-case hex.
pub type Hash = [u8; 64];

/// The newest record of a chain.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

impl Head {
    pub const EMPTY: Self = Self { seq: 0, hash: [b'0'; 64] };

    pub fn next_seq(&self) -> u64 {
        self.seq.saturating_add(1)
    }

    /// How the next record's line begins.
    pub(crate) fn next_opening(&self) -> String {
        format!("{{\"v\":{VERSION},\"seq\":{},\"time\":\"", self.next_seq())
    }

    /// Adds the line for `entry`, a JSON object, to `out`, and returns the new head.
    pub(crate) fn extend(&self, time: Timestamp, entry: &[u8], out: &mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(format!("{}{time:.6}\",", self.next_opening()).as_bytes());
        out.extend_from_slice(&entry[1..entry.len() - 1]);
        out.extend_from_slice(&[PREV, &self.hash, b"\""].concat());
        let hash = hash_of(&out[start..]);
        out.extend_from_slice(&[HASH, &hash, b"\"}\n"].concat());
        Self { seq: self.next_seq(), hash }
    }
}

/// The fields that open a line.
pub(crate) struct Header<'a> {
    pub seq: u64,
    time: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a [u8]) -> Result<Self, Cause> {
        let (version, rest) = number_after(b"{\"v\":", line).ok_or(Cause::Altered)?;
        if version != VERSION {
            return Err(Cause::UnknownVersion(version));
        }
        let (seq, rest) = number_after(b",\"seq\":", rest).ok_or(Cause::Altered)?;
        let rest = rest.strip_prefix(b",\"time\":\"").ok_or(Cause::Altered)?;
        let end = memchr::memchr(b'"', rest).ok_or(Cause::Altered)?;
        Ok(Self { seq, time: &rest[..end] })
    }

    pub fn time(&self) -> Option<Timestamp> {
        jiff::fmt::temporal::DateTimeParser::new().parse_timestamp(self.time).ok()
    }
}

/// The place in the chain of a line that matches its own hash.
pub(crate) struct Link {
    pub prev: Hash,
    pub head: Head,
}

impl Link {
    pub fn check(line: &[u8]) -> Result<Self, Cause> {
        let seq = Header::parse(line)?.seq;
        let fields = line.strip_suffix(b"}").ok_or(Cause::Altered)?;
        let (hashed, hash) = hash_at_end(HASH, fields).ok_or(Cause::Altered)?;
        let (_, prev) = hash_at_end(PREV, hashed).ok_or(Cause::Altered)?;
        if hash_of(hashed) != hash {
            return Err(Cause::Altered);
        }
        Ok(Self { prev, head: Head { seq, hash } })
    }

    pub fn follows(&self, head: &Head) -> bool {
        self.head.seq == head.next_seq() && self.prev == head.hash
    }
}

fn hash_of(bytes: &[u8]) -> Hash {
    let mut hash = [0; 64];
    // Fails only if the lengths disagree, and they are fixed.
    let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut hash);
    hash
}

fn number_after<'a>(label: &[u8], bytes: &'a [u8]) -> Option<(u64, &'a [u8])> {
    let rest = bytes.strip_prefix(label)?;
    let (digits, rest) = rest.split_at(rest.iter().take_while(|b| b.is_ascii_digit()).count());
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

fn hash_at_end<'a>(label: &[u8], bytes: &'a [u8]) -> Option<(&'a [u8], Hash)> {
    let (rest, hash) = bytes.strip_suffix(b"\"")?.split_last_chunk()?;
    Some((rest.strip_suffix(label)?, *hash))
}
