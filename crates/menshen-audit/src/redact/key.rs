//! The key behind the markers. Without it, a copy of the log cannot be used to test guesses at a secret.
//! It is read only once a secret has been found, so most calls never touch it.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::folder::{Folder, open_private};

const FILE: &str = "redaction.key";

pub(super) type Signer = Hmac<Sha256>;

#[derive(Default)]
pub(crate) struct Key(OnceLock<[u8; 32]>);

impl std::fmt::Debug for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Key").finish_non_exhaustive()
    }
}

impl Key {
    pub(super) fn signer(&self, folder: &Folder) -> Option<Signer> {
        let key = match self.0.get() {
            Some(key) => key,
            None => {
                let path = folder.0.join(FILE);
                let key = read(&path).or_else(|| create(folder, &path))?;
                self.0.get_or_init(|| key)
            }
        };
        Signer::new_from_slice(key).ok()
    }
}

fn read(path: &Path) -> Option<[u8; 32]> {
    fs::read(path).ok()?.try_into().ok()
}

/// The lock picks one creator, and the rename keeps a half-written key from being seen.
fn create(folder: &Folder, path: &Path) -> Option<[u8; 32]> {
    let _lock = folder.lock_to_write().ok()?;
    if path.exists() {
        return read(path);
    }
    let mut key = [0; 32];
    getrandom::fill(&mut key).ok()?;
    let draft = path.with_extension("new");
    let mut file = open_private(&draft).ok()?;
    file.set_len(0).and_then(|()| file.write_all(&key)).and_then(|()| file.sync_all()).ok()?;
    fs::rename(&draft, path).ok()?;
    Some(key)
}
