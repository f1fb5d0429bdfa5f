//! Calls that their callers are running, until they report. Those who never do cannot make this grow.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use menshen::Receipt;

const KEPT_FOR: Duration = Duration::from_mins(15);
const MAX_FOR_A_SESSION: usize = 256;
const MAX_IN_ALL: usize = 10_000;

#[derive(Default)]
pub struct Receipts(Mutex<Open>);

#[derive(Default)]
struct Open {
    /// By session id, oldest first.
    #[expect(clippy::vec_box, reason = "most lists hold one, and have room for four")]
    lists: HashMap<String, Vec<Box<Receipt>>>,
    count: usize,
}

impl Open {
    #[expect(clippy::vec_box, reason = "they come boxed")]
    fn remove_older_than(&mut self, age: Duration) -> Vec<Box<Receipt>> {
        let removed: Vec<_> = self
            .lists
            .values_mut()
            .flat_map(|list| list.extract_if(.., |receipt| receipt.age() >= age))
            .collect();
        self.lists.retain(|_, list| !list.is_empty());
        self.count -= removed.len();
        removed
    }
}

impl Receipts {
    fn open(&self) -> MutexGuard<'_, Open> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns how many older ones were given up for it.
    pub fn add(&self, session: &str, receipt: Receipt) -> u64 {
        let mut open = self.open();
        let mut dropped = Vec::new();
        if open.count >= MAX_IN_ALL {
            let mut ages: Vec<_> = open.lists.values().flatten().map(|receipt| receipt.age()).collect();
            dropped = open.remove_older_than(*ages.select_nth_unstable(MAX_IN_ALL * 9 / 10).1);
        }
        let list = open.lists.entry(session.to_owned()).or_default();
        list.push(Box::new(receipt));
        match list.len() > MAX_FOR_A_SESSION {
            true => dropped.push(list.remove(0)),
            false => open.count += 1,
        }
        // Dropping a receipt may write to the store.
        drop(open);
        dropped.len() as u64
    }

    pub fn take(&self, session: &str, request_id: &str) -> Option<Receipt> {
        let mut open = self.open();
        let list = open.lists.get_mut(session)?;
        let receipt = list.remove(list.iter().rposition(|receipt| receipt.request_id() == request_id)?);
        if list.is_empty() {
            open.lists.remove(session);
        }
        open.count -= 1;
        Some(*receipt)
    }

    /// Returns how many had waited too long.
    pub fn expire(&self) -> u64 {
        let expired = self.open().remove_older_than(KEPT_FOR);
        expired.len() as u64
    }

    pub fn count(&self) -> usize {
        self.open().count
    }
}
