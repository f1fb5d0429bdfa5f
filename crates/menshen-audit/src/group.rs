//! Commits in groups. While one thread waits for a disk or a database, the others gather, and one of them then does the
//! next round for all.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::Error;

type Ending = Arc<OnceLock<Result<(), String>>>;

#[derive(Debug)]
pub(crate) struct Group<T> {
    gathering: Mutex<(Vec<T>, Ending)>,
    committing: Mutex<()>,
}

impl<T> Default for Group<T> {
    fn default() -> Self {
        Self { gathering: Mutex::default(), committing: Mutex::default() }
    }
}

impl<T> Group<T> {
    /// Returns once a `commit` that began after this call has ended.
    pub fn join(&self, item: T, commit: impl FnOnce(Vec<T>) -> Result<(), Error>) -> Result<(), Error> {
        let gathering = || self.gathering.lock().unwrap_or_else(PoisonError::into_inner);
        let ending = {
            let (items, ending) = &mut *gathering();
            items.push(item);
            Arc::clone(ending)
        };
        let _turn = self.committing.lock().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&ending, &gathering().1) {
            let (items, _) = std::mem::take(&mut *gathering());
            let committed = commit(items);
            ending.get_or_init(|| committed.as_ref().map_err(Error::to_string).copied());
            return committed;
        }
        ending
            .get()
            .cloned()
            .unwrap_or_else(|| Err("its writer failed".to_owned()))
            .map_err(Error::Unreachable)
    }
}
