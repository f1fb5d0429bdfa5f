//! What all requests share.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use menshen::policy::printable;
use menshen::{LiveGate, secret_hash};

use crate::Options;
use crate::metrics::Metrics;
use crate::receipts::Receipts;

const SETUP_LINK_LASTS: Duration = Duration::from_hours(1);

pub struct State {
    pub live: LiveGate,
    pub options: Options,
    pub metrics: Metrics,
    pub receipts: Receipts,
    pub is_stopping: AtomicBool,
    /// The store or the log is in a database, so that any request may have to wait.
    pub is_remote: bool,
    /// Anyone can send a bad token, and must not fill the disk with records of it.
    pub forged_records: Budget,
    /// Apart from those, so that a flood of forgeries does not hide the use of a token that was once good.
    pub lapsed_records: Budget,
    /// The code's hash, and when it was made.
    setup: Mutex<Option<(String, Instant)>>,
}

impl State {
    pub fn new(live: LiveGate, options: Options, setup_code: Option<&str>) -> Self {
        Self {
            is_remote: live.last().store().is_shared() || live.last().log().is_in_database(),
            is_stopping: AtomicBool::new(false),
            live,
            options,
            metrics: Metrics::new(),
            receipts: Receipts::default(),
            forged_records: Budget::new(60),
            lapsed_records: Budget::new(600),
            setup: Mutex::new(setup_code.map(|code| (secret_hash(code), Instant::now()))),
        }
    }

    pub fn is_setup_code(&self, code: &str) -> bool {
        let setup = self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        setup
            .as_ref()
            .is_some_and(|(hash, made)| *hash == secret_hash(code) && made.elapsed() < SETUP_LINK_LASTS)
    }

    pub fn end_setup(&self) {
        *self.setup.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// So many of something in a minute.
pub struct Budget {
    per_minute: u32,
    spent: Mutex<(Instant, u32)>,
}

impl Budget {
    fn new(per_minute: u32) -> Self {
        Self { per_minute, spent: Mutex::new((Instant::now(), 0)) }
    }

    pub fn spend(&self) -> bool {
        let (since, spent) = &mut *self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        if since.elapsed() > Duration::from_mins(1) {
            (*since, *spent) = (Instant::now(), 0);
        }
        *spent = spent.saturating_add(1);
        *spent <= self.per_minute
    }
}

/// Tells whoever runs the server.
pub fn note(text: impl Display) {
    let lines: Vec<_> = text.to_string().lines().map(|line| printable(line).into_owned()).collect();
    let _ = writeln!(io::stderr(), "menshen: {}", lines.join("\n"));
}
