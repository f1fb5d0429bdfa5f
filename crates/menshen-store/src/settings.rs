//! Single named values, and the versions of a policy that a shared store keeps.

use crate::{Error, Transaction};

pub struct KeptPolicy {
    pub hash: String,
    /// When it first took effect, in microseconds since 1970.
    pub time_us: i64,
    /// JSON.
    pub content: String,
}

impl Transaction<'_> {
    pub fn setting(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.row("select value from settings where name = ?1", [name])?.map(|(value,)| value))
    }

    pub fn set_setting(&self, name: &str, value: Option<&str>) -> Result<(), Error> {
        match value {
            Some(value) => self.execute(
                "insert into settings values (?1, ?2) on conflict (name) do update set value = ?2",
                (name, value),
            ),
            None => self.execute("delete from settings where name = ?1", [name]),
        }
        .map(drop)
    }

    pub fn keep_policy(&self, kept: &KeptPolicy) -> Result<(), Error> {
        self.execute(
            "insert into policies values (?1, ?2, ?3) on conflict do nothing",
            (&kept.hash, kept.time_us, &kept.content),
        )
        .map(drop)
    }

    pub fn kept_policies(&self) -> Result<Vec<KeptPolicy>, Error> {
        let rows = self.rows("select hash, time_us, content from policies", ())?;
        Ok(rows.into_iter().map(|(hash, time_us, content)| KeptPolicy { hash, time_us, content }).collect())
    }
}
