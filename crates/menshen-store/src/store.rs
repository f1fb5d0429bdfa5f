//! The store's file: opening it, bringing its format up to date, and running a transaction on it.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::{Pool, Transaction};

/// Each step takes the format one version up. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];
const READERS: usize = 4;
/// Under the time after which a hook gives up.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the store holds a damaged entry: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("cannot open the store {}: {cause}", path.display())]
    Open { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("the store is too busy")]
    Busy,
}

/// What a write survives once it is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Crash,
    PowerCut,
}

pub struct Store {
    path: PathBuf,
    readers: Pool<Connection>,
    /// SQLite has one writer at a time, and makes the others sleep. Threads queue here instead.
    writer: Pool<(Connection, Option<Durability>)>,
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Store").field(&self.path).finish()
    }
}

impl Store {
    /// Touches no file: the store is made by its first use.
    pub fn at(path: PathBuf) -> Self {
        Self { path, readers: Pool::new(READERS), writer: Pool::new(1) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// One that cannot be looked at may exist.
    pub fn exists(&self) -> bool {
        !fs::symlink_metadata(&self.path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// Sees all that was committed before it, by any process.
    pub fn read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut reader = self.readers.borrow(PATIENCE).ok_or(Error::Busy)?;
        Transaction::run(reader.or_open(|| self.open())?, "begin", work)
    }

    /// Runs alone, and changes nothing unless `work` succeeds.
    pub fn write<T, E: From<Error>>(
        &self,
        durability: Durability,
        work: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut writer = self.writer.borrow(PATIENCE).ok_or(Error::Busy)?;
        let (connection, set) = writer.or_open(|| self.open().map(|connection| (connection, None)))?;
        if *set != Some(durability) {
            let level = if durability == Durability::PowerCut { "full" } else { "normal" };
            connection.pragma_update(None, "synchronous", level).map_err(Error::from)?;
            *set = Some(durability);
        }
        Transaction::run(connection, "begin immediate", work)
    }

    /// Moves the journal into the file. Left to itself, SQLite does that within a write, which all others then wait for.
    pub fn checkpoint(&self) -> Result<(), Error> {
        let mut reader = self.readers.borrow(PATIENCE).ok_or(Error::Busy)?;
        let connection = reader.or_open(|| self.open())?;
        let pass = || connection.query_row("pragma wal_checkpoint(passive)", [], |_| Ok(()));
        // Each pass has less to do. The journal starts afresh only after one that no write overtook.
        pass().and(pass())?;
        let _writers_wait = self.writer.borrow(PATIENCE);
        Ok(pass()?)
    }

    /// Drops what has expired.
    pub fn sweep(&self) -> Result<(), Error> {
        self.write(Durability::Crash, |store| {
            store.sweep_sessions()?;
            store.sweep_approvals()?;
            for table in ["usage", "grants", "replies", "signing_keys"] {
                store.execute(&format!("delete from {table} where expires < ?1"), [store.seconds()])?;
            }
            store.execute("delete from leases where expires_us < ?1", [store.micros()]).map(drop)
        })
    }

    fn open(&self) -> Result<Connection, Error> {
        let open = || -> Result<Connection, Box<dyn std::error::Error + Send + Sync>> {
            self.create()?;
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(&self.path, flags)?;
            connection.busy_timeout(PATIENCE)?;
            connection.set_prepared_statement_cache_capacity(64);
            // The last leaves time for `checkpoint` to come first.
            connection.execute_batch(
                "pragma foreign_keys = on; pragma cache_size = -1024; pragma wal_autocheckpoint = 5000",
            )?;
            let version = version_of(&connection)?;
            if version > MIGRATIONS.len() {
                return Err(format!("it has format {version}, from a later Menshen. Upgrade.").into());
            }
            if version < MIGRATIONS.len() {
                migrate(&connection)?;
            }
            Ok(connection)
        };
        open().map_err(|cause| Error::Open { path: self.path.clone(), cause })
    }

    /// SQLite would make the file readable by all, and its journal takes the file's mode.
    fn create(&self) -> io::Result<()> {
        // Closing a file drops the locks that any thread has on it, so none may open it meanwhile.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock();
        if self.exists() {
            return Ok(());
        }
        self.path
            .parent()
            .map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder))
            .transpose()?;
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }
}

fn version_of(connection: &Connection) -> rusqlite::Result<usize> {
    connection
        .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|version| version as usize)
}

fn migrate(connection: &Connection) -> Result<(), Error> {
    // A change of journal does not wait for another process that makes the same change.
    let started = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "wal") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > PATIENCE {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Transaction::run(connection, "begin immediate", |_| {
        for (step, version) in MIGRATIONS.iter().zip(1_u32..).skip(version_of(connection)?) {
            connection.execute_batch(step)?;
            connection.pragma_update(None, "user_version", version)?;
        }
        Ok(())
    })
}
