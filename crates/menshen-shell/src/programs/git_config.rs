//! Reads git's configuration, to learn where hooks are and which host a remote is.

use menshen_policy::files::{join, parent};
use menshen_policy::wildcard::{Case, name_matches};
use menshen_policy::{Files, Repository};

use crate::Context;

const MAX_INCLUDES: usize = 16;

/// Keys that change how things look or who commits, and cannot name a program, a file or a host.
const HARMLESS_KEYS: &str = "user.name user.email color.* advice.* column.* status.* log.* i18n.* grep.* \
    init.defaultbranch core.quotepath core.abbrev core.autocrlf core.eol core.safecrlf core.filemode core.whitespace \
    core.ignorecase core.symlinks core.bare core.repositoryformatversion core.logallrefupdates core.precomposeunicode \
    diff.renames diff.renamelimit diff.noprefix diff.mnemonicprefix diff.algorithm diff.context diff.colormoved \
    merge.conflictstyle pull.rebase pull.ff rebase.autostash rebase.autosquash commit.gpgsign tag.gpgsign gc.auto \
    branch.*.remote branch.*.merge branch.*.rebase remote.*.fetch extensions.objectformat extensions.refstorage";

pub fn is_harmless(key: &str, value: &str) -> bool {
    let is = |patterns: &str| {
        patterns.split_ascii_whitespace().any(|pattern| name_matches(pattern, key, Case::Any))
    };
    is(HARMLESS_KEYS)
        || (is("core.pager pager.*") && matches!(value, "" | "cat" | "false"))
        || (is("core.editor sequence.editor") && matches!(value, "true" | ":"))
        || (is("core.fsmonitor") && matches!(value, "" | "false"))
}

/// Each key, as `section.subsection.name`, with its value.
#[derive(Default)]
pub struct GitConfig(pub Vec<(String, String)>);

impl GitConfig {
    pub fn of_repository(context: &Context, repository: &Repository) -> Self {
        let mut config = Self::default();
        for name in ["config", "config.worktree"] {
            config.add(context, &join(repository.common.as_str(), name), &mut 0);
        }
        config
    }

    /// The system's and the user's too.
    pub fn in_effect(context: &Context, repository: Option<&Repository>) -> Self {
        let home = context.places.layout.home.as_str();
        let xdg = (context.variable)("XDG_CONFIG_HOME").unwrap_or_else(|| join(home, ".config"));
        let files = ["/etc/gitconfig".to_owned(), join(&xdg, "git/config"), join(home, ".gitconfig")];
        let mut config = Self::default();
        files
            .into_iter()
            .chain((context.variable)("GIT_CONFIG_GLOBAL"))
            .for_each(|path| config.add(context, &path, &mut 0));
        config
            .0
            .extend(repository.into_iter().flat_map(|repository| Self::of_repository(context, repository).0));
        config
    }

    /// Every value of keys that match. Conditional includes count whatever their condition, so the last may not hold.
    pub fn values<'a>(&'a self, pattern: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(key, _)| name_matches(pattern, key, Case::Any))
            .map(|(_, value)| value.as_str())
    }

    fn add(&mut self, context: &Context, path: &str, includes: &mut usize) {
        let files: &dyn Files = context.places.files;
        let real = menshen_policy::ResolvedPath::folder(files, path);
        let Some(text) = files.read(real.as_str()) else { return };
        let mut section = String::new();
        for line in text.trim_start_matches('\u{feff}').replace("\\\n", "").lines() {
            let mut line = line.trim();
            if let Some((header, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                section = header
                    .split('"')
                    .map(str::trim)
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join(".");
                line = rest.trim();
            }
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            let (name, value) = line.split_once('=').unwrap_or((line, "true"));
            let (key, value) = (format!("{section}.{}", name.trim()), unquoted(value));
            if name_matches("include*.path", &key, Case::Any) && *includes < MAX_INCLUDES {
                *includes += 1;
                self.add(context, &absolute(context, parent(path).unwrap_or("/"), &value), includes);
            }
            self.0.push((key, value));
        }
    }
}

pub fn absolute(context: &Context, from: &str, path: &str) -> String {
    if path.starts_with(['/', '~']) { context.places.layout.absolute(path) } else { join(from, path) }
}

fn unquoted(value: &str) -> String {
    let mut is_quoted = false;
    let before_comment = value.chars().take_while(|c| {
        is_quoted ^= *c == '"';
        is_quoted || !matches!(c, '#' | ';')
    });
    before_comment.collect::<String>().trim().replace('"', "")
}
