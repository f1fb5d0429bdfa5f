//! The throw-away area in which a command runs: a home with a project in it, made anew after any change, and
//! snapshots that show what the command changed.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use menshen_shell::Description;
use tempfile::TempDir;

use crate::common::{Entries, describe_on_disk};

pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// Under root, commands run as this user, so that a wrong entry cannot harm the machine.
const NOBODY: u32 = 65534;

/// What the kernel knows of a file. A rename keeps all of it, and any other change alters some.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub is_folder: bool,
    inode: u64,
    mode: u32,
    /// Size and time, which for a folder would only tell of its entries.
    content: Option<(u64, SystemTime)>,
}

impl Node {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }
}

pub type Snapshot = BTreeMap<String, Node>;

enum Saved {
    Folder,
    Link(PathBuf),
    File(Vec<u8>, u32),
}

pub struct Area {
    /// Holds the area, and beside it the trace.
    pub outer: TempDir,
    pub root: String,
    pub home: String,
    pub project: String,
    pub temp: String,
    user: Option<u32>,
}

impl Area {
    pub fn new() -> Self {
        static FIXTURE: OnceLock<Vec<(String, Saved)>> = OnceLock::new();
        let fixture = FIXTURE.get_or_init(|| Self::empty().build_fixture());
        let area = Self::empty();
        fixture.iter().for_each(|(relative, saved)| area.restore(&format!("{}{relative}", area.root), saved));
        area
    }

    fn empty() -> Self {
        let outer = tempfile::tempdir().unwrap();
        let user = (outer.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        lchown(outer.path(), user, user).unwrap();
        let root = format!("{}/area", outer.path().canonicalize().unwrap().display());
        let (home, temp) = (format!("{root}/home"), format!("{root}/tmp"));
        Self { outer, project: format!("{home}/project"), root, home, temp, user }
    }

    fn build_fixture(&self) -> Vec<(String, Saved)> {
        [&self.root, &self.home, &self.project].iter().for_each(|path| self.restore(path, &Saved::Folder));
        let built = self.command("bash").args(["-c", include_str!("fixture.sh")]).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let save = |(path, node): (String, Node)| {
            let saved = match fs::read_link(&path) {
                Ok(target) => Saved::Link(target),
                Err(_) if node.is_folder => Saved::Folder,
                Err(_) => Saved::File(fs::read(&path).unwrap(), node.mode),
            };
            (path[self.root.len()..].to_owned(), saved)
        };
        self.snapshot().into_iter().map(save).collect()
    }

    fn restore(&self, path: &str, saved: &Saved) {
        match saved {
            Saved::Folder => fs::create_dir(path).unwrap(),
            Saved::Link(target) => symlink(target, path).unwrap(),
            Saved::File(content, mode) => {
                let mut file = File::create(path).unwrap();
                file.write_all(content).unwrap();
                file.set_permissions(Permissions::from_mode(*mode)).unwrap();
                // With an old time, even a write of the same bytes within one clock tick shows.
                file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)).unwrap();
            }
        }
        lchown(path, self.user, self.user).unwrap();
    }

    fn environment(&self) -> Vec<(&str, String)> {
        let fixed = [
            ("PATH", PATH),
            ("LC_ALL", "C"),
            ("GIT_EDITOR", "true"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("FILTER_BRANCH_SQUELCH_WARNING", "1"),
        ];
        let places = [("HOME", &*self.home), ("TMPDIR", &self.temp), ("GIT_CEILING_DIRECTORIES", &self.root)];
        fixed.into_iter().chain(places).map(|(name, value)| (name, value.to_owned())).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.project).env_clear().envs(self.environment()).stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn describe(&self, command: &str, entries: &Entries) -> Description {
        describe_on_disk(command, &self.home, &self.project, entries, &self.environment())
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut snapshot, mut pending) = (Snapshot::new(), vec![PathBuf::from(&self.root)]);
        while let Some(path) = pending.pop() {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let (is_folder, mode) = (metadata.is_dir(), metadata.mode());
            if is_folder {
                // The command may have locked the folder, which must still be listed and removed.
                if mode & 0o700 != 0o700 {
                    fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
                }
                pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            let content = (!is_folder).then(|| (metadata.len(), metadata.modified().unwrap()));
            snapshot
                .insert(path.display().to_string(), Node { is_folder, inode: metadata.ino(), mode, content });
        }
        snapshot
    }
}

pub fn is_installed(program: &str) -> bool {
    // A link into a private folder, as version managers make, leads nowhere for the user who runs the commands.
    let is_public =
        |path: PathBuf| path.ancestors().all(|step| step.metadata().is_ok_and(|it| it.mode() & 1 == 1));
    let mut found = PATH.split(':').filter_map(|folder| fs::canonicalize(format!("{folder}/{program}")).ok());
    found.any(|path| path.is_file() && is_public(path))
}
