//! The answers to calls that came with an idempotency key.

use std::time::Duration;

use crate::{Error, Transaction};

const KEPT_FOR: Duration = Duration::from_hours(24);

pub struct Reply {
    /// Of the call, so that the key cannot fetch the answer for another.
    pub fingerprint: String,
    pub request_id: String,
    pub body: String,
}

impl Transaction<'_> {
    pub fn reply(&self, key: &str) -> Result<Option<Reply>, Error> {
        let sql = "select fingerprint, request_id, body from replies where key = ?1 and expires > ?2";
        let found = self.row(sql, (key, self.seconds()))?;
        Ok(found.map(|(fingerprint, request_id, body)| Reply { fingerprint, request_id, body }))
    }

    /// `None` frees the key.
    pub fn set_reply(&self, key: &str, reply: Option<&Reply>) -> Result<(), Error> {
        let Some(Reply { fingerprint, request_id, body }) = reply else {
            return self.execute("delete from replies where key = ?1", [key]).map(drop);
        };
        let values = (key, fingerprint, request_id, body, self.after(KEPT_FOR));
        self.execute("insert or replace into replies values (?1, ?2, ?3, ?4, ?5)", values).map(drop)
    }
}
