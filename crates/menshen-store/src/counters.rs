//! Sliding windows. Each row holds its counter's running total, so what a window holds is the difference of two rows,
//! however many lie between them. Totals wrap around, which a difference does not notice.

use std::time::Duration;

use menshen_policy::Charge;

use crate::transaction::micros;
use crate::{Error, Transaction};

/// An amount that was added to a counter.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub counter: String,
    at_us: i64,
    pub is_sum: bool,
}

#[derive(Clone, Debug)]
pub struct Exhausted {
    pub charge: Charge,
    /// Whole seconds, after which the same charge fits.
    pub retry_after: Duration,
}

impl Transaction<'_> {
    /// Of the limits that the charges would pass, the one that takes longest to make room.
    pub fn exhausted(&self, charges: &[Charge]) -> Result<Option<Exhausted>, Error> {
        let mut longest: Option<(i64, &Charge)> = None;
        for charge in charges {
            let wait =
                self.wait_for(charge)?.filter(|wait| longest.is_none_or(|(longest, _)| *wait > longest));
            longest = wait.map(|wait| (wait, charge)).or(longest);
        }
        Ok(longest.map(|(wait_us, charge)| Exhausted {
            charge: charge.clone(),
            retry_after: Duration::from_secs(wait_us.unsigned_abs().div_ceil(1_000_000).max(1)),
        }))
    }

    /// Adds the charges, whether or not they fit.
    pub fn reserve(&self, charges: &[Charge]) -> Result<Vec<Reservation>, Error> {
        let reserve = |charge: &Charge| {
            let (counter, amount) = (&charge.counter, charge.amount.0);
            self.execute(
                "delete from usage where counter = ?1 and at_us <= ?2",
                (counter, self.start_of(charge)),
            )?;
            // The clock may step back, and the rows must stay in order.
            let (last_us, total) = self.newest(counter)?.unwrap_or_default();
            let at_us = self.micros().max(last_us + 1);
            let expires = (at_us + micros(charge.window)) / 1_000_000 + 1;
            let values = (counter, at_us, amount, total.wrapping_add(amount), expires);
            self.execute("insert into usage values (?1, ?2, ?3, ?4, ?5)", values)?;
            Ok(Reservation { counter: counter.clone(), at_us, is_sum: charge.is_sum })
        };
        charges.iter().map(reserve).collect()
    }

    pub fn give_back(&self, Reservation { counter, at_us, .. }: &Reservation) -> Result<(), Error> {
        let sql = "delete from usage where counter = ?1 and at_us = ?2 returning amount";
        let Some((amount,)) = self.row::<(i64,)>(sql, (counter, at_us))? else { return Ok(()) };
        let later =
            self.rows("select at_us, total from usage where counter = ?1 and at_us > ?2", (counter, at_us))?;
        later.into_iter().try_for_each(|(at_us, total): (i64, i64)| {
            let sql = "update usage set total = ?3 where counter = ?1 and at_us = ?2";
            self.execute(sql, (counter, at_us, total.wrapping_sub(amount))).map(drop)
        })
    }

    fn start_of(&self, charge: &Charge) -> i64 {
        self.micros() - micros(charge.window)
    }

    fn newest(&self, counter: &str) -> Result<Option<(i64, i64)>, Error> {
        self.row("select at_us, total from usage where counter = ?1 order by at_us desc limit 1", [counter])
    }

    fn first_after(&self, counter: &str, at_us: i64) -> Result<Option<(i64, i64, i64)>, Error> {
        let sql =
            "select at_us, amount, total from usage where counter = ?1 and at_us > ?2 order by at_us limit 1";
        self.row(sql, (counter, at_us))
    }

    /// In microseconds. `None` if the charge fits now.
    fn wait_for(&self, charge: &Charge) -> Result<Option<i64>, Error> {
        let (counter, start) = (&charge.counter, self.start_of(charge));
        let Some((newest_us, total)) = self.newest(counter)? else { return Ok(None) };
        let fits_from = |start| {
            let first = self.first_after(counter, start)?;
            let used =
                first.map_or(0, |(_, amount, through)| total.wrapping_sub(through).wrapping_add(amount));
            Ok::<_, Error>(used <= charge.max.0 - charge.amount.0)
        };
        if fits_from(start)? {
            return Ok(None);
        }
        // Most often the oldest row makes room. Otherwise, halve the time until the row that does is found.
        let mut too_early = self.first_after(counter, start)?.map_or(start, |(at_us, ..)| at_us - 1);
        let mut enough = if fits_from(too_early + 1)? { too_early + 1 } else { newest_us };
        while enough - too_early > 1 {
            let middle = too_early.midpoint(enough);
            *(if fits_from(middle)? { &mut enough } else { &mut too_early }) = middle;
        }
        Ok(Some(enough - start))
    }
}
