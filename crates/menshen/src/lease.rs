//! Keeps calls that act on the same facts apart. Otherwise ten refunds could each see that nothing was refunded yet.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use menshen_policy::Backend;
use menshen_store::{Durability, Error, Store};
use serde_json::{Value, json};

use crate::json::fingerprint;
use crate::tools::Input;

const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// Ends when it is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    store: Arc<Store>,
    subjects: Vec<String>,
    holder: String,
}

impl Lease {
    /// `None` if another holds one of the subjects for all of `patience`.
    pub fn take(
        store: &Arc<Store>,
        subjects: Vec<String>,
        length: Duration,
        patience: Duration,
    ) -> Result<Option<Self>, Error> {
        let (holder, started, mut pause) = (menshen_audit::new_request_id(), Instant::now(), FIRST_PAUSE);
        while !store.write(Durability::Crash, |store| store.lease(&subjects, &holder, length))? {
            if started.elapsed() > patience {
                return Ok(None);
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(Some(Self { store: Arc::clone(store), subjects, holder }))
    }

    /// A subject is a source and the values that are looked up in it, so two tools on one order share one.
    pub fn subjects(Input { tool, user, args, .. }: &Input) -> Vec<String> {
        let subjects = tool.facts.iter().filter_map(|fact| {
            let source = match &fact.backend {
                Backend::Sql { database, .. } => database,
                Backend::Http(endpoint) => {
                    endpoint.url.slots.first().map_or(&endpoint.url.end, |(start, _)| start)
                }
            };
            // A database may take "A1 " for "a1", and "007" for 7.
            let loosely = |value: &Value| {
                value.to_string().to_lowercase().trim_matches(['"', ' ']).trim_start_matches('0').to_owned()
            };
            let values = fact.backend.template().values(user, args).ok()?;
            Some(fingerprint(json!([source, values.iter().map(loosely).collect::<Vec<_>>()])))
        });
        subjects.collect()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If this fails, the lease runs out by itself.
        let _ = self.store.write(Durability::Crash, |store| store.release(&self.subjects, &self.holder));
    }
}
