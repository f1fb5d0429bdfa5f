//! Sessions: an agent at work for a user, or a person who has logged in. Every token names one, and dies with it.

use menshen_policy::Mode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cell::Values;
use crate::transaction::json;
use crate::{Error, Party, Transaction};

/// Who opened a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum Issuer {
    /// An OS user, on the command line.
    Local(String),
    Person(String),
    Service(String),
    Provider(String),
}

/// What an issuer says of a user who has no account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guest {
    pub roles: Vec<String>,
    pub attrs: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: String,
    pub user: String,
    /// Absent for a person's login.
    pub agent: Option<String>,
    /// As records, limits and grants know it. It is unique for its user and agent.
    pub name: String,
    pub mode: Mode,
    pub issuer: Issuer,
    pub audience: String,
    pub guest: Option<Guest>,
    /// The policy had a profile for the agent. Without that profile, the session then stops and does not widen.
    pub has_profile: bool,
    /// Seconds since 1970.
    pub expires: i64,
}

impl Session {
    pub fn party(&self) -> Party {
        Party {
            user: self.user.clone(),
            agent: self.agent.clone().unwrap_or_default(),
            session: self.name.clone(),
        }
    }
}

/// An id is 15 hex digits, and is kept as a number, which is the quickest key to look up.
fn number(id: &str) -> Option<i64> {
    i64::from_str_radix(id, 16).ok()
}

impl Transaction<'_> {
    /// One that no session has.
    pub fn new_session_id(&self) -> Result<String, Error> {
        loop {
            let id = (getrandom::u64().map_err(|_| Error::Busy)? >> 4).cast_signed();
            if self.row::<(i64,)>("select 1 from sessions where id = ?1", [id])?.is_none() {
                return Ok(format!("{id:015x}"));
            }
        }
    }

    /// One that has not ended.
    pub fn session(&self, id: &str) -> Result<Option<Session>, Error> {
        self.entry("select data from sessions where id = ?1 and expires > ?2", (number(id), self.seconds()))
    }

    /// One that has expired too, since it still holds its name.
    pub fn session_of(&self, party: &Party) -> Result<Option<Session>, Error> {
        self.entry(
            "select data from sessions where person = ?1 and agent = ?2 and name = ?3",
            party.columns(),
        )
    }

    pub fn session_by_refresh_token(&self, hash: &str) -> Result<Option<Session>, Error> {
        let sql =
            "select data from refresh_tokens join sessions on id = session where hash = ?1 and expires > ?2";
        self.entry(sql, (hash, self.seconds()))
    }

    /// In the order of their ids, from the one that follows `after`.
    pub fn sessions(
        &self,
        user: Option<&str>,
        issuer: Option<&Issuer>,
        after: &str,
        count: u32,
    ) -> Result<Vec<Session>, Error> {
        let of_user = if user.is_some() { "person = ?1" } else { "coalesce(person = ?1, true)" };
        let sql = format!(
            "select data from sessions where {of_user} and coalesce(issuer = ?2, true) and id > ?3 and expires > ?4
             order by id limit ?5"
        );
        self.entries(
            &sql,
            (user, issuer.map(json).transpose()?, number(after).unwrap_or(-1), self.seconds(), count),
        )
    }

    pub fn put_session(&self, session: &Session) -> Result<(), Error> {
        let Session { id, user, agent, name, issuer, expires, .. } = session;
        let sql = "insert into sessions values (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                   on conflict (id) do update set expires = ?6, data = ?7";
        let agent = agent.as_deref().unwrap_or_default();
        self.execute(sql, (number(id), user, agent, name, json(issuer)?, expires, json(session)?)).map(drop)
    }

    pub fn add_refresh_token(&self, hash: &str, session: &Session) -> Result<(), Error> {
        self.execute("insert into refresh_tokens values (?1, ?2)", (hash, number(&session.id))).map(drop)
    }

    /// Its grants and requests go too, so that a later session of the same name starts with none.
    pub fn end_session(&self, session: &Session) -> Result<(), Error> {
        self.forget(&session.party())?;
        self.execute("delete from sessions where id = ?1", [number(&session.id)]).map(drop)
    }

    pub fn end_sessions_of(&self, user: &str) -> Result<(), Error> {
        self.end_each("select data from sessions where person = ?1", [user])
    }

    pub fn end_sessions_from(&self, issuer: &Issuer) -> Result<(), Error> {
        self.end_each("select data from sessions where issuer = ?1", [json(issuer)?])
    }

    pub(crate) fn sweep_sessions(&self) -> Result<(), Error> {
        self.end_each("select data from sessions where expires <= ?1 limit 10000", [self.seconds()])
    }

    fn end_each(&self, sql: &str, values: impl Values) -> Result<(), Error> {
        self.entries(sql, values)?.iter().try_for_each(|session| self.end_session(session))
    }
}
