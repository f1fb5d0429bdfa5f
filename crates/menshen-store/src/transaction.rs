//! One transaction, at one moment, and the few ways in which the other modules query it.

use std::time::Duration;

use menshen_audit::Cipher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
pub(crate) use crate::cell::Json;
use crate::cell::{FromRow, Values};
use crate::connection::Connection;

const ENCRYPTED: &str = "encrypted:";

pub struct Transaction<'a> {
    pub(crate) connection: &'a dyn Connection,
    pub(crate) cipher: Option<&'a Cipher>,
    /// Since 1970. It is read once the transaction has begun, so that it agrees with the order of writes.
    pub now: Duration,
}

pub(crate) fn json(value: &impl Serialize) -> Result<String, Error> {
    Ok(serde_json::to_string(value)?)
}

pub(crate) fn micros(length: Duration) -> i64 {
    length.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Transaction<'_> {
    pub fn seconds(&self) -> i64 {
        self.now.as_secs().cast_signed()
    }

    /// The second at which something that starts now has lasted this long.
    pub fn after(&self, length: Duration) -> i64 {
        (self.now + length).as_secs().cast_signed()
    }

    pub(crate) fn micros(&self) -> i64 {
        micros(self.now)
    }

    /// Returns how many rows changed.
    pub(crate) fn execute(&self, sql: &str, values: impl Values) -> Result<usize, Error> {
        Ok(self.connection.query(sql, &values.cells())?.1)
    }

    pub(crate) fn row<R: FromRow>(&self, sql: &str, values: impl Values) -> Result<Option<R>, Error> {
        Ok(self.rows(sql, values)?.pop())
    }

    pub(crate) fn rows<R: FromRow>(&self, sql: &str, values: impl Values) -> Result<Vec<R>, Error> {
        self.connection.query(sql, &values.cells())?.0.into_iter().map(R::from_row).collect()
    }

    /// For a query of one column of JSON.
    pub(crate) fn entry<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Values,
    ) -> Result<Option<T>, Error> {
        Ok(self.entries(sql, values)?.pop())
    }

    pub(crate) fn entries<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Values,
    ) -> Result<Vec<T>, Error> {
        Ok(self.rows(sql, values)?.into_iter().map(|(Json(entry),)| entry).collect())
    }

    /// JSON that quotes a call, which is encrypted if the store has a cipher. `owner` is its row's key.
    pub(crate) fn private(&self, value: &impl Serialize, owner: &str) -> Result<String, Error> {
        let Some(cipher) = self.cipher else { return json(value) };
        Ok(format!("{ENCRYPTED}{}", cipher.encrypt(&json(value)?, owner).ok_or(Error::Encrypted)?))
    }

    /// For a query of such JSON and its owner.
    pub(crate) fn private_entries<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Values,
    ) -> Result<Vec<T>, Error> {
        let read = |(text, owner): (String, String)| {
            let decrypted = text.strip_prefix(ENCRYPTED).map(|text| {
                self.cipher.and_then(|cipher| cipher.decrypt(text, &owner)).ok_or(Error::Encrypted)
            });
            Ok(serde_json::from_str(&decrypted.transpose()?.unwrap_or(text))?)
        };
        self.rows(sql, values)?.into_iter().map(read).collect()
    }
}
