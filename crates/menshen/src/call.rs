//! What a door hands to the gate, and what it gets back.

use menshen_policy::{Mode, User, Verdict};
use serde_json::{Map, Value};

/// What the model asked for.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub tool: String,
    pub args: Map<String, Value>,
    /// The absolute path that relative ones start from.
    pub cwd: String,
    /// For the record: the host's own name for the tool, and its arguments that `args` does not hold.
    pub sent: Option<(String, Map<String, Value>)>,
    /// Why the door could not read the call, which is then refused.
    pub fault: Option<String>,
    /// The tool only keeps the host's own books, such as a to-do list.
    pub is_bookkeeping: bool,
    /// Ties a later report of the outcome to this call.
    pub key: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Who {
    /// A user of this machine: the one named, else `MENSHEN_USER`, else the OS user.
    Local(Option<String>),
    /// Someone whom the program that embeds the gate vouches for.
    Given(User),
}

/// Who calls and for whom. It comes from the host or the embedding program, never from the call.
#[derive(Clone, Debug)]
pub struct Identity {
    pub who: Who,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub mode: Mode,
}

/// What a door can do with an answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Door {
    /// The host has tools of its own, so one that the policy does not list needs `tool:call` and is not refused.
    pub is_hook: bool,
    pub can_ask: bool,
    /// If Menshen says nothing, the host prompts by itself or runs the call in its own sandbox.
    pub guards_by_itself: bool,
}

#[derive(Debug)]
#[must_use]
pub enum Authorization {
    Permit(Permit),
    /// Menshen has no objection of its own, and leaves the call to the host's settings.
    Deferred,
    Ask(Held),
    Refused(Held),
}

/// Leave to run one call. Only the gate makes one, and only once the record is written.
#[derive(Debug)]
pub struct Permit {
    pub(crate) subject: crate::record::Subject,
    pub(crate) verdict: Verdict,
    pub(crate) granted: std::time::Instant,
}

impl Permit {
    pub fn request_id(&self) -> &str {
        &self.subject.request_id
    }

    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }
}

#[derive(Debug)]
pub struct Held {
    pub request_id: String,
    /// Its decision is `ask` too where the door could not ask.
    pub verdict: Verdict,
    /// Whether `menshen allow` can write rules that let this call through.
    pub has_remedy: bool,
}

#[derive(Clone, Debug)]
pub struct Outcome<'a> {
    pub is_success: bool,
    /// Only its size, field names and hash are recorded.
    pub result: &'a Value,
    /// Without it, the time since the decision is recorded.
    pub duration_ms: Option<u64>,
}
