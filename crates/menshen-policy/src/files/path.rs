//! Absolute paths with `..` and symlinks resolved as the kernel would resolve them.

use super::{Files, Kind};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Whether a symlink at the end of a path is followed. Deleting one does not follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResolvedPath {
    real: String,
    /// The path as it read at each symlink on the way. `.env` stays a secret when it links to `prod.txt`.
    aliases: Vec<String>,
}

impl ResolvedPath {
    /// `None` when the path cannot be told: a loop of links, or a link that depends on the process.
    pub fn resolve(files: &dyn Files, from: &Self, path: &str, last: LastLink) -> Option<Self> {
        Self::resolve_watching(files, from, path, last, &mut |_| true)
    }

    /// Shows each step to `is_settled`, and gives up on the first that it rejects.
    pub fn resolve_watching(
        files: &dyn Files,
        from: &Self,
        path: &str,
        last: LastLink,
        is_settled: &mut dyn FnMut(&str) -> bool,
    ) -> Option<Self> {
        // The replacement character stands for bytes of a name that are not UTF-8.
        if path.len() > MAX_PATH_BYTES || path.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return None;
        }
        let (mut real, mut aliases) = (String::new(), Vec::new());
        if !path.starts_with('/') {
            real.push_str(from.real.trim_end_matches('/'));
            aliases.extend(from.aliases.iter().map(|alias| tidy(&join(alias, path))));
        }
        let mut rest = path.to_owned();
        let (mut at, mut links) = (0, 0);
        while let Some(remaining) = rest.get(at..).filter(|remaining| !remaining.is_empty()) {
            let (name, after) = remaining.split_once('/').map_or((remaining, None), |(a, b)| (a, Some(b)));
            at += name.len() + 1;
            match name {
                "" | "." => continue,
                ".." => {
                    real.truncate(real.rfind('/').unwrap_or(0));
                    continue;
                }
                _ => {}
            }
            let folder_end = real.len();
            real.push('/');
            real.push_str(name);
            if after.is_none() && last == LastLink::Keep {
                break;
            }
            if !is_settled(&real) {
                return None;
            }
            let target = match per_process(&real) {
                Some(PerProcess::Root) => "/".to_owned(),
                Some(PerProcess::Unknowable) => return None,
                Some(PerProcess::AsWritten) => continue,
                None if files.kind(&real) == Some(Kind::Link) => files.link_target(&real)?,
                None => continue,
            };
            links += 1;
            if links > MAX_LINKS || target.contains(char::REPLACEMENT_CHARACTER) {
                return None;
            }
            aliases.push(tidy(&join(&real, after.unwrap_or(""))));
            real.truncate(if target.starts_with('/') { 0 } else { folder_end });
            (rest, at) = (after.map_or_else(|| target.clone(), |after| format!("{target}/{after}")), 0);
        }
        if real.is_empty() {
            real.push('/');
        }
        Some(Self { real, aliases })
    }

    /// For a folder that serves as a landmark, whose other names do not matter.
    pub fn folder(files: &dyn Files, path: &str) -> Self {
        let resolved = Self::resolve(files, &Self::root(), path, LastLink::Follow);
        Self::trusted(resolved.map_or_else(|| tidy(path), |resolved| resolved.real))
    }

    pub fn root() -> Self {
        Self::trusted("/".to_owned())
    }

    /// For a path that is known to be real, such as one met in a walk.
    pub(crate) fn trusted(real: String) -> Self {
        Self { real, aliases: Vec::new() }
    }

    pub fn as_str(&self) -> &str {
        &self.real
    }

    pub fn name(&self) -> &str {
        self.real.rsplit('/').next().unwrap_or_default()
    }

    /// The real path, then each alias.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.real.as_str()).chain(self.aliases.iter().map(String::as_str))
    }

    /// True of the folder itself too.
    pub fn contains(&self, path: &str) -> bool {
        beneath(&self.real, path).is_some()
    }
}

enum PerProcess {
    Root,
    Unknowable,
    AsWritten,
}

/// These links would lead elsewhere for the agent's command than they do for us.
fn per_process(path: &str) -> Option<PerProcess> {
    if matches!(path, "/dev/fd" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr") {
        return Some(PerProcess::Unknowable);
    }
    Some(match path.strip_prefix("/proc/")?.rsplit_once('/') {
        Some((_, "root")) => PerProcess::Root,
        Some((_, "cwd" | "exe" | "fd" | "map_files")) => PerProcess::Unknowable,
        _ => PerProcess::AsWritten,
    })
}

/// `path` relative to `folder`, if it is the folder or lies under it.
pub fn beneath<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn join(folder: &str, relative: &str) -> String {
    if relative.is_empty() {
        folder.to_owned()
    } else {
        [folder.trim_end_matches('/'), "/", relative].concat()
    }
}

pub fn parent(path: &str) -> Option<&str> {
    match path.rsplit_once('/')? {
        (_, "") => None,
        ("", _) => Some("/"),
        (folder, _) => Some(folder),
    }
}

/// Removes `.` and `..` without looking at the disk.
pub fn tidy(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
