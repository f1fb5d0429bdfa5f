//! One transaction, at one moment, and the few ways in which the other modules query it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

pub struct Transaction<'a> {
    connection: &'a Connection,
    /// Since 1970. It is read once the transaction has begun, so that it agrees with the order of writes.
    pub now: Duration,
}

/// A column of JSON.
pub(crate) struct Json<T>(pub T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|error| FromSqlError::Other(error.into()))
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<String, Error> {
    Ok(serde_json::to_string(value)?)
}

pub(crate) fn micros(length: Duration) -> i64 {
    length.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            let _ = self.connection.execute_batch("rollback");
        }
    }
}

impl<'a> Transaction<'a> {
    pub(crate) fn run<T, E: From<Error>>(
        connection: &'a Connection,
        begin: &str,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut transaction = Self { connection, now: Duration::ZERO };
        transaction.execute(begin, [])?;
        transaction.now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let result = work(&mut transaction)?;
        transaction.execute("commit", [])?;
        Ok(result)
    }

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
    pub(crate) fn execute(&self, sql: &str, values: impl Params) -> Result<usize, Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    pub(crate) fn row<R>(&self, sql: &str, values: impl Params) -> Result<Option<R>, Error>
    where
        R: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        Ok(self.connection.prepare_cached(sql)?.query_row(values, |row| R::try_from(row)).optional()?)
    }

    pub(crate) fn rows<R>(&self, sql: &str, values: impl Params) -> Result<Vec<R>, Error>
    where
        R: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(values, |row| R::try_from(row))?
            .collect::<Result<_, _>>()?)
    }

    /// For a query of one column of JSON.
    pub(crate) fn entry<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Option<T>, Error> {
        Ok(self.row(sql, values)?.map(|(Json(entry),)| entry))
    }

    pub(crate) fn entries<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: impl Params,
    ) -> Result<Vec<T>, Error> {
        Ok(self.rows(sql, values)?.into_iter().map(|(Json(entry),)| entry).collect())
    }
}
