//! Sole use of something for a while, across processes. A lease ends by itself, in case its holder has died.

use std::time::Duration;

use crate::transaction::micros;
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// Takes all of them or none, so that two holders cannot wait for each other.
    pub fn lease(&self, subjects: &[String], holder: &str, length: Duration) -> Result<bool, Error> {
        for subject in subjects {
            let sql = "select 1 from leases where subject = ?1 and expires_us > ?2";
            if self.row::<(i64,)>(sql, (subject, self.micros()))?.is_some() {
                return Ok(false);
            }
        }
        for subject in subjects {
            self.execute(
                "insert into leases values (?1, ?2, ?3) on conflict (subject) do update set holder = ?2, expires_us = ?3",
                (subject, holder, micros(self.now + length)),
            )?;
        }
        Ok(true)
    }

    pub fn release(&self, subjects: &[String], holder: &str) -> Result<(), Error> {
        let sql = "delete from leases where subject = ?1 and holder = ?2";
        subjects.iter().try_for_each(|subject| self.execute(sql, (subject, holder)).map(drop))
    }
}
