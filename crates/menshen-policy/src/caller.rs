//! Who makes a call, for whom, and in which mode. A door fills this in; nothing in it comes from the model.

use serde_json::{Map, Value};

use crate::vocabulary::vocabulary;

vocabulary! {
    /// How much is confirmed.
    Mode, "mode" {
        Plan = "plan", Default = "default", AcceptEdits = "acceptEdits", DontAsk = "dontAsk",
        AskAll = "askAll", BypassPermissions = "bypassPermissions",
    }
}

impl Mode {
    /// Reads a host's word for a mode. No word, or an unknown one, is the default.
    pub fn of_host(word: Option<&str>) -> Self {
        match word {
            Some("auto") => Self::AcceptEdits,
            _ => word.and_then(|word| word.parse().ok()).unwrap_or(Self::Default),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub id: String,
    pub roles: Vec<String>,
    pub attributes: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub mode: Mode,
}
