//! The answers to calls that came with an idempotency key.

use std::time::Duration;

use crate::{Error, Transaction};

const KEPT_FOR: Duration = Duration::from_hours(24);

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Reply {
    /// Of the call, so that the key cannot fetch the answer for another.
    pub fingerprint: String,
    pub request_id: String,
    pub body: String,
}

impl Transaction<'_> {
    pub fn reply(&self, key: &str) -> Result<Option<Reply>, Error> {
        Ok(self
            .private_entries(
                "select data, id from replies where id = ?1 and expires > ?2",
                (key, self.seconds()),
            )?
            .pop())
    }

    /// `None` frees the key.
    pub fn set_reply(&self, key: &str, reply: Option<&Reply>) -> Result<(), Error> {
        let Some(reply) = reply else {
            return self.execute("delete from replies where id = ?1", [key]).map(drop);
        };
        let sql =
            "insert into replies values (?1, ?2, ?3) on conflict (id) do update set expires = ?2, data = ?3";
        self.execute(sql, (key, self.after(KEPT_FOR), self.private(reply, key)?)).map(drop)
    }
}
