//! The files of a log, and the lock over them. Writers always use `current.jsonl`, so they need no
//! listing. When full it is renamed after its last record, which makes name order the chain's order.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, cannot};

const CURRENT: &str = "current.jsonl";
const LOCK: &str = "lock";
const SEQ_DIGITS: usize = 16;

#[derive(Debug)]
pub(crate) struct Folder(pub PathBuf);

/// A full segment. It never changes again.
pub(crate) struct Sealed {
    pub last_seq: u64,
    pub path: PathBuf,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Oldest first.
    pub sealed: Vec<Sealed>,
    /// Other `.jsonl` files, which a person would take for part of the log.
    pub strays: Vec<PathBuf>,
}

/// Each holder has a descriptor of its own, so the lock also keeps one process's threads apart.
pub(crate) struct Lock(Option<File>);

impl Lock {
    pub fn exclusive(file: File) -> io::Result<Self> {
        wait(|| file.lock()).map(|()| Self(Some(file)))
    }

    /// Returns the file, to lock again.
    pub fn release(mut self) -> Option<File> {
        self.0.take().filter(|file| file.unlock().is_ok())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread just forked shares the descriptor.
        let _ = self.0.as_ref().map(File::unlock);
    }
}

impl Folder {
    pub fn current(&self) -> PathBuf {
        self.0.join(CURRENT)
    }

    /// Waits for the writer's lock, and creates the folder if need be.
    pub fn lock_to_write(&self) -> Result<Lock, Error> {
        let path = self.0.join(LOCK);
        let file = match if_present(open_private(&path)).map_err(cannot("open", &path))? {
            Some(file) => file,
            None => {
                let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
                created.map_err(cannot("create", &self.0))?;
                open_private(&path).map_err(cannot("open", &path))?
            }
        };
        Lock::exclusive(file).map_err(cannot("lock", &path))
    }

    /// Keeps writers out. A copy of a log may have no lock file, and then it has no writers either.
    pub fn lock_to_read(&self) -> Result<Option<Lock>, Error> {
        let path = self.0.join(LOCK);
        let Some(file) = if_present(File::open(&path)).map_err(cannot("open", &path))? else {
            return Ok(None);
        };
        wait(|| file.lock_shared()).map_err(cannot("lock", &path))?;
        Ok(Some(Lock(Some(file))))
    }

    /// Retires the current segment. The next append creates a new one.
    pub fn seal(&self, last_seq: u64, _: &Lock) -> Result<(), Error> {
        let path = self.0.join(format!("{last_seq:0SEQ_DIGITS$}.jsonl"));
        if path.exists() {
            return Err(Error::DamagedEnd { file: path, cause: crate::Cause::StrayFile });
        }
        // A writer that waits for the disk syncs only the current segment.
        self.sync()?;
        fs::rename(self.current(), &path).map_err(cannot("create", &path))
    }

    /// Returns the inode that was synced, if there is a current segment.
    pub fn sync(&self) -> Result<Option<u64>, Error> {
        let path = self.current();
        let synced = File::open(&path).and_then(|file| file.sync_data().and(file.metadata()));
        Ok(if_present(synced).map_err(cannot("sync", &path))?.map(|file| file.ino()))
    }

    /// Puts its files' names on disk, and its own.
    pub fn sync_names(&self) -> Result<(), Error> {
        let mut folders = self.0.ancestors().take(2);
        folders.try_for_each(|folder| {
            File::open(folder).and_then(|open| open.sync_all()).map_err(cannot("sync", folder))
        })
    }

    pub fn list(&self) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let entries = if_present(fs::read_dir(&self.0)).map_err(cannot("list", &self.0))?;
        for entry in entries.into_iter().flatten() {
            let entry = entry.map_err(cannot("list", &self.0))?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let Some(stem) = name.strip_suffix(".jsonl").filter(|_| name != CURRENT) else { continue };
            match stem.parse() {
                Ok(last_seq) if stem == format!("{last_seq:0SEQ_DIGITS$}") => {
                    listing.sealed.push(Sealed { last_seq, path: entry.path() });
                }
                // `*.jsonl` skips hidden files, such as those that macOS adds to a copy.
                _ if name.starts_with('.') => {}
                _ => listing.strays.push(entry.path()),
            }
        }
        listing.sealed.sort_by_key(|segment| segment.last_seq);
        Ok(listing)
    }
}

/// Opens a file to read and append, and creates it for its owner alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

pub(crate) fn len_of(file: &File, path: &Path) -> Result<u64, Error> {
    // Records that went to a device or a pipe would be lost in silence.
    let regular = |metadata: fs::Metadata| {
        metadata
            .is_file()
            .then_some(metadata.len())
            .ok_or_else(|| io::Error::other("it is not a regular file"))
    };
    file.metadata().and_then(regular).map_err(cannot("read", path))
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A signal handler in the embedding program can interrupt the wait for a lock.
fn wait(lock: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        match lock() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}
