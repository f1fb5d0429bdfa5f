//! A log in a database. It is several chains, so that writers do not queue: each takes one that is free. The lines are
//! the same as in a file, with some fields beside them to search by.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;

use serde::Deserialize;

use crate::line::{Head, Header};
use crate::{Error, Filter};

/// A longer value is cut in its column, where an index could not hold it.
const MAX_KEY_BYTES: usize = 255;

/// The fields that a row has beside its line, in the order of `Row::keys`.
pub const KEY_NAMES: [&str; 8] =
    ["kind", "user", "agent", "session", "tool", "decision", "request_id", "call"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub chain: u32,
    pub seq: u64,
    pub time_us: i64,
    pub keys: [Option<String>; 8],
    /// Without its newline.
    pub line: String,
}

/// Rows come a page at a time, and an empty page is the last.
pub trait Chains: Debug + Send + Sync {
    /// Gives `extend` a chain that no one else is writing, and stores the rows and the head that it returns.
    fn append(&self, is_durable: bool, extend: &dyn Fn(u32, Head) -> (Vec<Row>, Head)) -> Result<(), Error>;
    /// In the order of their numbers.
    fn heads(&self) -> Result<Vec<(u32, Head)>, Error>;
    /// The chain and number of a row that lies outside every chain, which a search would find and no walk would.
    fn stray(&self) -> Result<Option<(i64, i64)>, Error>;
    fn rows_after(&self, chain: u32, seq: u64) -> Result<Vec<Row>, Error>;
    /// At least the rows that match, by time, from the one that follows `after`.
    fn search(&self, filter: &Filter, is_newest_first: bool, after: Option<&Row>) -> Result<Vec<Row>, Error>;
    fn remove_through(&self, chain: u32, seq: u64) -> Result<(), Error>;
}

pub fn key_of(value: &str) -> String {
    value[..value.floor_char_boundary(MAX_KEY_BYTES)].replace('\0', "")
}

impl Row {
    /// `None` if the line is not a record.
    pub fn of(chain: u32, line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Keys {
            kind: Option<String>,
            user: Option<String>,
            agent: Option<String>,
            session: Option<String>,
            tool: Option<String>,
            decision: Option<String>,
            request_id: Option<String>,
            call: Option<String>,
        }
        let (header, line) = (Header::parse(line).ok()?, str::from_utf8(line).ok()?.trim_end_matches('\n'));
        let Keys { kind, user, agent, session, tool, decision, request_id, call } =
            serde_json::from_str(line).ok()?;
        let keys = [kind, user, agent, session, tool, decision, request_id, call]
            .map(|key| key.as_deref().map(key_of));
        Some(Self {
            chain,
            seq: header.seq,
            time_us: header.time()?.as_microsecond(),
            keys,
            line: line.to_owned(),
        })
    }
}

/// The rows of a search.
pub(crate) struct Search {
    pub chains: Arc<dyn Chains>,
    pub is_newest_first: bool,
    pub page: VecDeque<Row>,
    pub last: Option<Row>,
}

impl Search {
    pub fn next(&mut self, filter: &Filter) -> Result<Option<&Row>, Error> {
        if self.page.is_empty() {
            self.page = self.chains.search(filter, self.is_newest_first, self.last.as_ref())?.into();
        }
        Ok(self.page.pop_front().map(|row| &*self.last.insert(row)))
    }
}
