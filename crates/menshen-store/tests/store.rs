//! Counters against a plain model, and the store among threads and across versions.

use std::time::Duration;

use menshen_policy::{Amount, Charge};
use menshen_store::{Durability, Error, Place, Reservation, Store};
use tempfile::TempDir;

fn charge(amount: i64, max: i64) -> Charge {
    let (limit, counter, window) = ("l".to_owned(), "c".to_owned(), Duration::from_secs(60));
    Charge { limit, counter, amount: Amount(amount), max: Amount(max), window, is_sum: true }
}

fn store_in(folder: &TempDir) -> Store {
    Store::at(Place::File(folder.path().join("state/store.db")), None)
}

#[test]
fn a_window_slides_as_a_list_of_every_amount_would() {
    // The second scale makes the running total wrap around.
    for (seed, scale) in [(1, 1), (2, 10_000_000_000_000_000)] {
        let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(seed));
        let (store, mut now) = (store_in(&folder), 1_000_000);
        let mut taken: Vec<(u64, i64, Reservation)> = Vec::new();
        for _ in 0..2_000 {
            now += random.u64(1..6);
            let amount = random.i64(..) & 31;
            let fits_at = |time: u64| {
                taken.iter().filter(|(at, ..)| at + 60 > time).map(|(_, amount, _)| amount).sum::<i64>()
                    + amount
                    <= 100
            };
            let wait = (0..=60).find(|wait| fits_at(now + wait)).unwrap();
            let step = store.write(Durability::Crash, |store| {
                store.now = Duration::from_secs(now);
                let charges = [charge(amount * scale, 100 * scale)];
                assert_eq!(
                    store.exhausted(&charges)?.map_or(0, |exhausted| exhausted.retry_after.as_secs()),
                    wait
                );
                if wait == 0 {
                    taken.push((now, amount, store.reserve(&charges)?.remove(0)));
                }
                if random.u8(..10) == 0 && !taken.is_empty() {
                    store.give_back(&taken.remove(taken.len() - 1 - random.usize(..taken.len().min(8))).2)?;
                }
                Ok::<_, Error>(())
            });
            step.unwrap();
        }
    }
}

#[test]
fn stores_that_start_together_on_one_file_share_a_cap() {
    let folder = TempDir::new().unwrap();
    let take = || {
        let charges = [charge(50, 500)];
        store_in(&folder).write(Durability::Crash, |store| match store.exhausted(&charges)? {
            None => store.reserve(&charges).map(|_| 50),
            Some(_) => Ok(0),
        })
    };
    let paid: i32 = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..30).map(|_| scope.spawn(take)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap().unwrap()).sum()
    });
    assert_eq!(paid, 500);
}

#[test]
fn a_write_that_fails_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let (store, charges) = (store_in(&folder), [charge(1, 1)]);
    let is_full = || store.read(|store| store.exhausted(&charges)).unwrap().is_some();
    assert!(
        store
            .write(Durability::Crash, |store| store.reserve(&charges).and(Err::<(), _>(Error::Busy)))
            .is_err()
    );
    assert!(!is_full());
    store.write(Durability::Crash, |store| store.reserve(&charges)).unwrap();
    assert!(is_full());
}

#[test]
fn a_lease_has_one_holder_until_it_is_released_or_runs_out() {
    let folder = TempDir::new().unwrap();
    let (a, both, minute) = (["a".to_owned()], ["b".to_owned(), "a".to_owned()], Duration::from_secs(60));
    let steps = store_in(&folder).write(Durability::Crash, |store| {
        let mut taken = vec![store.lease(&a, "1", minute)?, store.lease(&both, "2", minute)?];
        store.release(&a, "2")?;
        taken.push(store.lease(&a, "2", minute)?);
        store.now += minute;
        taken.push(store.lease(&both, "2", minute)?);
        store.release(&both, "2")?;
        taken.push(store.lease(&a, "3", minute)?);
        Ok::<_, Error>(taken)
    });
    assert_eq!(steps.unwrap(), [true, false, false, true, true]);
}
