//! Selects records. A byte search rules most lines out unparsed; the parsed record then decides,
//! because the same bytes may occur inside a call's arguments.

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde_json::Value;

use crate::line::Header;
use crate::{Entry, Record};

/// A record matches if it has every field that is set here, with exactly that value.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub user: Option<String>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub tool: Option<String>,
    pub decision: Option<String>,
    pub request_id: Option<String>,
    pub call: Option<String>,
    /// `decision`, `outcome`, `admin`, `repair` or `prune`.
    pub kind: Option<String>,
    /// At or after this time.
    pub since: Option<Timestamp>,
    /// Before this time.
    pub until: Option<Timestamp>,
}

impl Filter {
    pub fn matches(&self, record: &Record) -> bool {
        self.covers(record.time)
            && self.wanted().all(|(name, value)| field(&record.entry, name) == Some(value))
    }

    fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }

    /// The fields that are set, the most selective first.
    pub fn wanted(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let fields = [
            ("request_id", &self.request_id),
            ("call", &self.call),
            ("session", &self.session),
            ("decision", &self.decision),
            ("tool", &self.tool),
            ("user", &self.user),
            ("agent", &self.agent),
            ("kind", &self.kind),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }
}

fn field<'a>(entry: &'a Entry, name: &str) -> Option<&'a str> {
    match (entry, name) {
        (Entry::Decision(_), "kind") => Some("decision"),
        (Entry::Decision(entry), "request_id") => Some(&entry.request_id),
        (Entry::Decision(entry), "call") => entry.call.as_deref(),
        (Entry::Decision(entry), "session") => entry.session.as_deref(),
        (Entry::Decision(entry), "decision") => Some(&entry.decision),
        (Entry::Decision(entry), "tool") => Some(&entry.tool),
        (Entry::Decision(entry), "user") => Some(&entry.user),
        (Entry::Decision(entry), "agent") => entry.agent.as_deref(),
        (Entry::Outcome(_), "kind") => Some("outcome"),
        (Entry::Outcome(entry), "request_id") => Some(&entry.request_id),
        (Entry::Outcome(entry), "session") => entry.session.as_deref(),
        (Entry::Outcome(entry), "tool") => Some(&entry.tool),
        (Entry::Outcome(entry), "user") => Some(&entry.user),
        (Entry::Outcome(entry), "agent") => entry.agent.as_deref(),
        (Entry::Admin(_), "kind") => Some("admin"),
        (Entry::Admin(entry), "session") => entry.session.as_deref(),
        (Entry::Admin(entry), "user") => Some(&entry.user),
        (Entry::Repair(_), "kind") => Some("repair"),
        (Entry::Prune(_), "kind") => Some("prune"),
        _ => None,
    }
}

/// A filter that is ready to test raw lines.
#[derive(Default)]
pub(crate) struct Sieve {
    pub filter: Filter,
    needles: Vec<Finder<'static>>,
}

impl Sieve {
    pub fn new(filter: &Filter) -> Self {
        let needle = |(name, value)| Finder::new(&format!("\"{name}\":{}", Value::from(value))).into_owned();
        Self { filter: filter.clone(), needles: filter.wanted().map(needle).collect() }
    }

    pub fn may_match(&self, line: &[u8]) -> bool {
        let any_time = self.filter.since.is_none() && self.filter.until.is_none();
        let time = || Header::parse(line).ok()?.time();
        self.needles.iter().all(|needle| needle.find(line).is_some())
            && (any_time || time().is_none_or(|time| self.filter.covers(time)))
    }
}
