//! Redacts a JSON value, and keeps it within a budget of bytes.
//! What does not fit becomes its size, its hash and a redacted head.

use serde_json::{Map, Value};

use super::Redactor;
use super::literal::is_reference;
use crate::digest::Digest;

const MAX_STRING: usize = 4 << 10;
const HEAD: usize = 512;
const MAX_KEY: usize = 256;
const MAX_ITEMS: usize = 256;
const MAX_DEPTH: usize = 24;
const BUDGET: usize = 64 << 10;
/// Charged for every value, so that many small ones also use up the budget.
const ITEM_COST: usize = 16;
const DIGEST_COST: usize = 128;

pub(super) fn redact(redactor: &Redactor, value: &Value) -> Value {
    Walk { redactor, spent: 0 }.value(value, 0, BUDGET)
}

pub(super) fn redact_fields(redactor: &Redactor, fields: &Map<String, Value>) -> Value {
    let kept = Walk { redactor, spent: 0 }.object(fields, 0, BUDGET);
    if kept.len() == fields.len() {
        kept.into()
    } else {
        Digest::of(&fields.clone().into()).with_head(kept.into())
    }
}

struct Walk<'a> {
    redactor: &'a Redactor<'a>,
    spent: usize,
}

impl Walk<'_> {
    /// Adds no more items to a list or an object once `spent` has reached `limit`.
    fn value(&mut self, value: &Value, depth: usize, limit: usize) -> Value {
        self.spent += ITEM_COST;
        let (kept, whole) = match value {
            Value::String(text) if text.len() <= MAX_STRING => (self.string(text, MAX_STRING).into(), true),
            Value::String(text) => (self.string(text, HEAD).into(), false),
            Value::Array(items) => {
                let kept = self.array(items, depth, limit);
                let whole = kept.len() == items.len();
                (kept.into(), whole)
            }
            Value::Object(fields) => {
                let kept = self.object(fields, depth, limit);
                let whole = kept.len() == fields.len();
                (kept.into(), whole)
            }
            scalar => (scalar.clone(), true),
        };
        if whole {
            return kept;
        }
        self.spent += DIGEST_COST;
        Digest::of(value).with_head(kept)
    }

    fn string(&mut self, text: &str, len: usize) -> String {
        let kept = self.redactor.head(&text[..text.floor_char_boundary(MAX_STRING)], len);
        self.spent += kept.len();
        kept.into_owned()
    }

    fn array(&mut self, items: &[Value], depth: usize, limit: usize) -> Vec<Value> {
        let mut kept = Vec::new();
        let mut flag = None;
        for item in items.iter().take(MAX_ITEMS) {
            let Some(share) = self.share(depth, limit) else { break };
            // An argument list: `["--password", "x"]`.
            let is_secret = flag.is_some_and(|flag| self.redactor.names.is_secret(flag));
            flag = item.as_str().filter(|text| text.starts_with('-') && !text.contains(['=', ' ']));
            kept.push(self.item(item, is_secret && flag.is_none(), depth, share));
        }
        kept
    }

    fn object(&mut self, fields: &Map<String, Value>, depth: usize, limit: usize) -> Map<String, Value> {
        let names = self.redactor.names;
        let mut kept = Map::new();
        for (key, item) in fields.iter().take(MAX_ITEMS) {
            let Some(share) = self.share(depth, limit) else { break };
            // A pair: `{"name": "DB_PASSWORD", "value": "x"}`.
            let labels = || ["name", "key"].into_iter().filter_map(|label| fields.get(label)?.as_str());
            let is_secret =
                names.is_secret(key) || (key == "value" && labels().any(|name| names.is_secret(name)));
            let key = self.string(key, MAX_KEY);
            kept.insert(key, self.item(item, is_secret, depth, share));
        }
        kept
    }

    /// The limit for the next item, if there is room. A large item gets only half of what is left, so
    /// that it cannot push the ones after it out of the record.
    fn share(&self, depth: usize, limit: usize) -> Option<usize> {
        let left = limit.checked_sub(self.spent).filter(|_| depth < MAX_DEPTH)?;
        Some(self.spent + (left / 2).max(left.min(MAX_STRING)))
    }

    fn item(&mut self, item: &Value, is_secret: bool, depth: usize, limit: usize) -> Value {
        let marker = match item {
            Value::Null | Value::Bool(_) => None,
            Value::String(text) if is_secret => {
                (!text.is_empty() && !is_reference(text)).then(|| self.redactor.conceal(text))
            }
            _ => is_secret.then(|| self.redactor.conceal(&item.to_string())),
        };
        match marker {
            Some(marker) => {
                self.spent += ITEM_COST + marker.len();
                marker.into()
            }
            None => self.value(item, depth + 1, limit),
        }
    }
}
