//! Finds the policy's files and brings a policy into effect by one path: check, test, keep, record. The compiled
//! form is cached under the hash of the files, so that path is taken once for each version.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use menshen_policy::{CODING, Document, Layer, Layout, MAX_POLICY_BYTES, Policy, Source, Standing};
use serde_json::json;

use crate::error::cannot;
use crate::machine::text_of;
use crate::state::{hash_of, replace};
use crate::{Error, Machine, State, policy_tests};

/// The policy of a user who has written none.
const BARE: &str = "extends = \"coding\"\n";

#[derive(Clone, Debug)]
pub struct PolicyFile {
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub text: Option<String>,
}

impl PolicyFile {
    fn read(path: &Path) -> Result<Self, Error> {
        let to_text = |bytes| {
            String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8. Save it as UTF-8."))
        };
        let text = match crate::disk::read_regular(path, MAX_POLICY_BYTES as u64).and_then(to_text) {
            // A link whose target is gone is a policy that was lost, not one that was never there.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => None,
            text => Some(text.map_err(cannot("read the policy", path))?),
        };
        Ok(Self { path: path.to_owned(), text })
    }

    pub(crate) fn hash(&self) -> Option<String> {
        self.text.as_ref().map(|text| hash_of(&[text.as_bytes()]))
    }
}

#[derive(Clone, Debug)]
pub struct PolicyFiles {
    pub main: PolicyFile,
    /// The `menshen.toml` at the workspace's root, if there is one and it is not the main policy.
    pub workspace: Option<PolicyFile>,
    pub is_workspace_trusted: bool,
}

#[derive(Debug)]
pub struct LoadedPolicy {
    pub policy: Policy,
    pub hash: String,
    /// Whether this version has been kept and recorded already.
    pub(crate) is_in_effect: bool,
}

impl PolicyFiles {
    pub(crate) fn find(machine: &Machine, layout: &Layout) -> Result<Self, Error> {
        let main = PolicyFile::read(machine.policy_path())?;
        if main.text.is_none() && machine.named_policy.is_some() {
            return Err(cannot("read the policy", &main.path)(ErrorKind::NotFound.into()));
        }
        let workspace = PolicyFile::read(&Path::new(layout.root.as_str()).join("menshen.toml"))?;
        let is_main = || {
            main.text == workspace.text
                && fs::canonicalize(&main.path).ok() == fs::canonicalize(&workspace.path).ok()
        };
        if workspace.text.is_none() || is_main() {
            return Ok(Self { main, workspace: None, is_workspace_trusted: false });
        }
        let is_workspace_trusted = machine.state.trusted(&workspace.path)? == workspace.hash();
        Ok(Self { main, workspace: Some(workspace), is_workspace_trusted })
    }

    pub fn main_text(&self) -> &str {
        self.main.text.as_deref().unwrap_or(BARE)
    }

    fn workspace_text(&self) -> Option<&str> {
        self.workspace.as_ref()?.text.as_deref()
    }

    pub fn hash(&self) -> String {
        let workspace = self.workspace_text().unwrap_or_default();
        hash_of(&[
            CODING.text.as_bytes(),
            self.main_text().as_bytes(),
            workspace.as_bytes(),
            &[self.is_workspace_trusted.into()],
        ])
    }

    /// Checks the files and runs their tests. Returns the policy and how many tests passed.
    pub fn check(&self, home: &Path) -> Result<(Policy, usize), Error> {
        let (main_name, workspace_name) =
            (text_of(&self.main.path), self.workspace.as_ref().map(|file| text_of(&file.path)));
        let source = Source { name: &main_name, text: self.main_text() };
        let main = Layer { source, document: &Document::parse(&source)?, standing: Standing::Main };
        let alone = Policy::compile(&[main])?;
        let mut passed = policy_tests::run(&alone, &main, home)?;
        let Some((name, text)) = workspace_name.as_deref().zip(self.workspace_text()) else {
            return Ok((alone, passed));
        };

        // A workspace's tests are written for the day that it is trusted.
        let source = Source { name, text };
        let workspace = Layer { source, document: &Document::parse(&source)?, standing: Standing::Trusted };
        let joined = Policy::compile(&[main, workspace])?;
        passed += policy_tests::run(&joined, &workspace, home)?;
        match self.is_workspace_trusted {
            true => Ok((joined, passed)),
            false => {
                Ok((Policy::compile(&[main, Layer { standing: Standing::Untrusted, ..workspace }])?, passed))
            }
        }
    }

    pub(crate) fn load(&self, machine: &Machine) -> Result<LoadedPolicy, Error> {
        let hash = self.hash();
        let cached = fs::read(cache_path(&machine.state, &hash))
            .ok()
            .and_then(|bytes| postcard::from_bytes(bytes.strip_prefix(build_stamp()?.as_bytes())?).ok());
        match cached {
            Some(policy) => Ok(LoadedPolicy { policy, hash, is_in_effect: true }),
            None => Ok(LoadedPolicy { policy: self.check(&machine.home)?.0, hash, is_in_effect: false }),
        }
    }

    /// Keeps this version under its hash. `record` is called first if it succeeds an earlier one.
    pub(crate) fn keep(
        &self,
        state: &State,
        hash: &str,
        record: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let versions = state.folder().join("policies");
        let path = versions.join(format!("{hash}.json"));
        if path.exists() {
            return Ok(());
        }
        let is_other = |entry: fs::DirEntry| {
            entry.path() != path && entry.path().extension().is_some_and(|ending| ending == "json")
        };
        if fs::read_dir(&versions).into_iter().flatten().flatten().any(is_other) {
            record()?;
        }
        let workspace = self.workspace.as_ref().map(|file| json!({ "path": text_of(&file.path), "text": file.text, "trusted": self.is_workspace_trusted }));
        let main = json!({ "path": text_of(&self.main.path), "text": self.main_text() });
        state.write_json(
            &path,
            &json!({ "v": 1, "coding": CODING.text, "main": main, "workspace": workspace }),
        )
    }
}

impl LoadedPolicy {
    /// A failure only costs the next call some time.
    pub(crate) fn cache(&self, state: &State) {
        let bytes =
            build_stamp().and_then(|stamp| postcard::to_extend(&self.policy, stamp.into_bytes()).ok());
        let _ = bytes.map(|bytes| replace(&cache_path(state, &self.hash), &bytes, true));
    }
}

fn cache_path(state: &State, hash: &str) -> PathBuf {
    state.folder().join("cache").join(format!("{hash}.policy"))
}

/// The compiled form has no version of its own: only the program file that wrote it reads it.
pub(crate) fn build_stamp() -> Option<String> {
    let program = fs::metadata(env::current_exe().ok()?).ok()?;
    let modified = program.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(format!("{} {} {}\n", env!("CARGO_PKG_VERSION"), program.len(), modified.as_nanos()))
}
