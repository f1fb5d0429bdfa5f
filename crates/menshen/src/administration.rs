//! What a person changes in the gate. Each change is recorded before it is made.

use std::path::Path;

use menshen_audit::{AdminEntry, Entry};
use menshen_policy::Mode;
use serde_json::{Value, json};

use crate::machine::{os_user, text_of};
use crate::{Error, Gate, PolicyFiles};

impl Gate {
    pub fn record_administration(&self, action: &str, detail: Value) -> Result<(), Error> {
        Ok(self.log().append(&Entry::Admin(AdminEntry {
            user: os_user(),
            action: action.to_owned(),
            detail,
        }))?)
    }

    /// Accepts the workspace's policy with the content that `files` holds, or withdraws that.
    pub fn set_trust(&self, files: &PolicyFiles, is_trusted: bool) -> Result<(), Error> {
        let path = Path::new(self.layout().root.as_str()).join("menshen.toml");
        let hash = files.workspace.as_ref().and_then(|file| file.hash()).filter(|_| is_trusted);
        let action = if is_trusted { "trust" } else { "trust.revoke" };
        self.record_administration(action, json!({ "path": text_of(&path), "hash": hash }))?;
        self.machine().state.set_trusted(&path, hash.as_deref())
    }

    /// Has hooks decide in this mode too, for one session or for all. `None` ends that.
    pub fn impose_mode(&self, session: Option<&str>, mode: Option<Mode>) -> Result<(), Error> {
        self.record_administration("mode", json!({ "session": session, "mode": mode }))?;
        self.machine().state.impose_mode(session, mode)
    }
}
