//! The keys that sign tokens, and the keys of trusted back ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::transaction::json;
use crate::{Error, Transaction};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceKey {
    pub name: String,
    /// The roles that it may give its customers.
    pub roles: Vec<String>,
    /// The agents that it may get tokens for. Empty for any.
    #[serde(default)]
    pub agents: Vec<String>,
}

pub struct SigningKey {
    pub id: String,
    /// In hex.
    pub seed: String,
    pub created: i64,
}

impl Transaction<'_> {
    pub fn service_key(&self, name: &str) -> Result<Option<ServiceKey>, Error> {
        self.entry("select data from service_keys where name = ?1", [name])
    }

    pub fn service_key_by_hash(&self, hash: &str) -> Result<Option<ServiceKey>, Error> {
        self.entry("select data from service_keys where hash = ?1", [hash])
    }

    pub fn service_keys(&self) -> Result<Vec<ServiceKey>, Error> {
        self.entries("select data from service_keys order by name", ())
    }

    pub fn add_service_key(&self, key: &ServiceKey, hash: &str) -> Result<(), Error> {
        self.execute("insert into service_keys values (?1, ?2, ?3)", (&key.name, hash, json(key)?)).map(drop)
    }

    /// Tells whether there was one.
    pub fn remove_service_key(&self, name: &str) -> Result<bool, Error> {
        Ok(self.execute("delete from service_keys where name = ?1", [name])? > 0)
    }

    /// Those that still verify. The one that signs comes first.
    pub fn signing_keys(&self) -> Result<Vec<SigningKey>, Error> {
        let sql = "select id, seed, created from signing_keys where coalesce(expires > ?1, true)
                   order by expires desc nulls first";
        let rows = self.rows(sql, [self.seconds()])?;
        Ok(rows.into_iter().map(|(id, seed, created)| SigningKey { id, seed, created }).collect())
    }

    pub fn has_signing_key(&self, id: &str) -> Result<bool, Error> {
        let sql = "select 1 from signing_keys where id = ?1 and coalesce(expires > ?2, true)";
        Ok(self.row::<(i64,)>(sql, (id, self.seconds()))?.is_some())
    }

    /// The keys before it verify until the second `until` at the latest.
    pub fn add_signing_key(&self, key: &SigningKey, until: i64) -> Result<(), Error> {
        self.execute("update signing_keys set expires = ?1 where coalesce(expires > ?1, true)", [until])?;
        self.execute("insert into signing_keys values (?1, ?2, ?3, null)", (&key.id, &key.seed, key.created))
            .map(drop)
    }
}
