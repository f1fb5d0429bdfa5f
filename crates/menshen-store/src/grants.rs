//! What people have allowed for the rest of a session.

use menshen_policy::Grant;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Party, Transaction};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Granted {
    pub id: String,
    #[serde(flatten)]
    pub party: Party,
    #[serde(flatten)]
    pub grant: Grant,
    pub granted_by: String,
    /// Seconds since 1970.
    pub expires: i64,
}

impl Transaction<'_> {
    pub fn grants(&self, party: &Party) -> Result<Vec<Grant>, Error> {
        let sql =
            "select data, id from grants where person = ?1 and agent = ?2 and session = ?3 and expires > ?4";
        let all = self.private_entries(sql, (&party.user, &party.agent, &party.session, self.seconds()))?;
        Ok(all.into_iter().map(|granted: Granted| granted.grant).collect())
    }

    /// In the order of their ids.
    pub fn granted(&self) -> Result<Vec<Granted>, Error> {
        self.private_entries("select data, id from grants where expires > ?1 order by id", [self.seconds()])
    }

    pub fn add_grant(&self, granted: &Granted) -> Result<(), Error> {
        let (user, agent, session) = granted.party.columns();
        let values =
            (&granted.id, user, agent, session, granted.expires, self.private(granted, &granted.id)?);
        self.execute("insert into grants values (?1, ?2, ?3, ?4, ?5, ?6)", values).map(drop)
    }

    pub fn remove_grant(&self, id: &str) -> Result<(), Error> {
        self.execute("delete from grants where id = ?1", [id]).map(drop)
    }
}
