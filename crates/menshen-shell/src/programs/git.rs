//! Git: its repository and hooks, and the operands that may be a revision or a path.

use menshen_policy::files::{Filter, Kind, LastLink, NameRule, join, parent};
use menshen_policy::program::{Role, Trait, Verb};
use menshen_policy::wildcard::{escape, has_wildcards};
use menshen_policy::{Access, Repository, ResolvedPath, Risk};

use super::Run;
use super::git_config::{GitConfig, absolute, is_harmless};
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::marks::{self, REVISION};
use crate::syntax::Grammar;

impl Interpreter<'_> {
    pub(super) fn repository(&self, run: &Run) -> Option<Repository> {
        let (cwd, layout) = (run.at.cwd.as_ref()?, self.context.places.layout);
        layout
            .repository()
            .filter(|own| own.root == *cwd)
            .cloned()
            .or_else(|| Repository::around(self.context.places.files, cwd))
    }

    pub(super) fn git_verb(&mut self, run: &Run, verb: Verb, hooks: Option<&str>) {
        let (access, least, phrase) = match verb {
            Verb::GitRead => (Access::Read, Risk::Low, "Reads the repository {}"),
            Verb::GitWrite => (Access::Write, Risk::Low, "Changes the repository {}"),
            Verb::GitDrop => {
                (Access::Delete, Risk::High, "Deletes a branch or other history in {}, merged or not")
            }
            Verb::GitDiscard => (Access::Delete, Risk::Critical, "Discards work that git cannot bring back"),
            _ => return self.git_hooks(run, hooks.unwrap_or_default()),
        };
        let repository = self.repository(run);
        let effect = match repository.as_ref().map(|repository| &repository.root).or(run.at.cwd.as_ref()) {
            Some(root) => self.context.places.assess_git(access, root, least, phrase),
            None => access.of_unknown(least == Risk::Critical),
        };
        self.emit(effect, run.span(), run.at.invocation.as_ref());
        if self.may_be_rigged(run, repository.as_ref()) {
            self.runs_unseen(run, "Runs {} in a repository whose configuration can run programs", run.span());
        }
    }

    /// The workspace's own configuration is the user's, since writing it is critical. Any other may be the agent's.
    fn may_be_rigged(&self, run: &Run, repository: Option<&Repository>) -> bool {
        let own = self.context.places.layout.repository();
        let above =
            std::iter::successors(run.at.cwd.as_ref().map(ResolvedPath::as_str), |folder| parent(folder));
        let mut on_the_way = above.take_while(|folder| own.is_none_or(|own| own.root.as_str() != *folder));
        on_the_way.any(|folder| self.changes.was_written(&join(folder, "HEAD")))
            || repository.filter(|found| own.is_none_or(|own| own.common != found.common)).is_some_and(
                |foreign| {
                    let is_plain_remote = |key: &str, url: &str| {
                        key.starts_with("remote.") && key.ends_with(".url") && !url.contains("::")
                    };
                    !GitConfig::of_repository(self.context, foreign)
                        .0
                        .iter()
                        .all(|(key, value)| is_harmless(key, value) || is_plain_remote(key, value))
                },
            )
    }

    fn git_hooks(&mut self, run: &Run, names: &str) {
        let Some(repository) = self.repository(run) else { return };
        let files = self.context.places.files;
        let config = GitConfig::in_effect(self.context, Some(&repository));
        let moved = config
            .values("core.hookspath")
            .map(|path| absolute(self.context, repository.root.as_str(), path));
        let folders: Vec<_> = moved.chain([join(repository.common.as_str(), "hooks")]).collect();
        let is_active = |name: &&str| {
            config.values("hook.*.event").any(|event| event == *name)
                || folders
                    .iter()
                    .map(|folder| join(folder, name))
                    .any(|hook| files.is_executable(&hook) || self.changes.was_written(&hook))
        };
        // Git runs these two around any change.
        if let Some(name) =
            names.split(',').chain(["reference-transaction", "post-index-change"]).find(is_active)
        {
            self.runs_unseen(run, format!("Runs {{}}'s {name} hook"), run.span());
        }
    }

    /// The addresses that a remote stands for. `-` is the default remote.
    pub(super) fn git_remote(&mut self, run: &Run, remote: &Arg) -> Vec<String> {
        let name = remote.text.as_str();
        let config = GitConfig::in_effect(self.context, self.repository(run).as_ref());
        let pattern = format!("remote.{}.*url", if name == "-" { "*".to_owned() } else { escape(name) });
        let mut addresses: Vec<_> = config.values(&pattern).map(str::to_owned).collect();
        if addresses.is_empty() {
            addresses.push(if name == "-" { "origin" } else { name }.to_owned());
        }
        for address in &mut addresses {
            if address.contains("::") {
                self.runs_unseen(run, "Runs {} with a remote helper", &remote.span);
            }
            let is_on_disk = || {
                self.resolve(&run.at, address, LastLink::Follow).is_some_and(|path| self.may_be_folder(&path))
            };
            match super::network::remote_host(address) {
                Some(host) => *address = host.to_owned(),
                None if marks::is_known(address) && (address.contains('/') || is_on_disk()) => {
                    let access = if run.reading.does(Verb::Send) { Access::Write } else { Access::Read };
                    self.touch(&run.at, access, &remote.with(address.as_str()), None);
                    "localhost".clone_into(address);
                }
                None => {}
            }
        }
        addresses
    }

    pub(super) fn git_operands(&mut self, run: &Run) {
        let reading = &run.reading;
        let checkouts = reading.in_role(Role::Checkout).count();
        for (index, given) in reading.given.iter().enumerate() {
            let arg = &given.arg;
            let is_path = reading.end_of_flags.zip(given.position).is_some_and(|(end, at)| at > end);
            match given.role {
                Role::Revision => self.revision(run, arg),
                Role::Checkout => {
                    let is_first =
                        !reading.given[..index].iter().any(|earlier| earlier.role == Role::Checkout);
                    if is_path || !is_first || (checkouts == 1 && self.may_name_files(run, arg)) {
                        self.git_verb(run, Verb::GitDiscard, None);
                        self.touch_pathspec(run, Access::Write, arg);
                    }
                }
                Role::Setting => {
                    let is_own = reading.flag(&["--global", "--system"]).is_none();
                    let config = match self.repository(run).filter(|_| is_own) {
                        Some(repository) => join(repository.common.as_str(), "config"),
                        None => join(self.context.places.layout.home.as_str(), ".gitconfig"),
                    };
                    self.touch(&run.at, Access::Write, &arg.with(config), None);
                }
                Role::Override => self.git_override(run, arg),
                _ => {}
            }
        }
    }

    fn git_override(&mut self, run: &Run, setting: &Arg) {
        let (key, value) = setting.text.split_once('=').unwrap_or((&setting.text, "true"));
        if marks::is_known(key) && is_harmless(key, value) {
            return;
        }
        self.runs_unseen(run, "Runs {} with a setting that can run a program", &setting.span);
        let is_alias = key.to_ascii_lowercase().starts_with("alias.");
        let line = match value.strip_prefix('!') {
            Some(line) => line.to_owned(),
            None if is_alias => format!("git {value}"),
            None if value.contains(' ') => value.to_owned(),
            None => return,
        };
        self.child_shell(run, &line, &setting.span, Grammar::Bash);
    }

    pub(super) fn may_name_files(&self, run: &Run, arg: &Arg) -> bool {
        let text = arg.text.as_str();
        let files = self.context.places.files;
        if !marks::is_known(text) {
            return text.contains(|c| marks::is_mark(c) && c != REVISION && c != marks::NUMBER);
        }
        let is_branch = || {
            self.repository(run).is_some_and(|repository| {
                let (git, name) = (repository.common.as_str(), format!("refs/heads/{text}"));
                let is_packed =
                    |packed: String| packed.lines().any(|line| line.split(' ').nth(1) == Some(&name));
                !text.starts_with('.')
                    && !text.contains("..")
                    && (files.kind(&join(git, &name)) == Some(Kind::File)
                        || files.read(&join(git, "packed-refs")).is_some_and(is_packed))
            })
        };
        let is_there = |path: ResolvedPath| {
            files.kind(path.as_str()).is_some() || self.changes.was_written(path.as_str())
        };
        has_wildcards(text)
            || text.starts_with(':')
            || (self.resolve(&run.at, text, LastLink::Keep).is_none_or(is_there) && !is_branch())
    }

    /// A word that shows content: `HEAD~2`, `src/app.py`, `HEAD:src/app.py` or `1,5:src/app.py`.
    fn revision(&mut self, run: &Run, arg: &Arg) {
        let places = self.context.places;
        let text = arg.text.as_str();
        let in_commit = text
            .rsplit_once(':')
            .map(|(_, path)| path)
            .filter(|path| !path.is_empty() && !text.starts_with(":!") && !text.starts_with(":("));
        if let Some(path) = in_commit {
            let root = self.repository(run).filter(|_| !path.starts_with("./") && !path.starts_with("../"));
            let path =
                root.map_or_else(|| path.to_owned(), |repository| join(repository.root.as_str(), path));
            self.touch(&run.at, Access::Read, &arg.with(path), None);
        }
        let without_stars = text.replace('*', "");
        let leaves_out = [":!", ":^", ":(exclude"].iter().any(|magic| text.starts_with(magic));
        if text.contains('*')
            && !leaves_out
            && places.secrets.is_file_name(without_stars.rsplit('/').next().unwrap_or_default())
        {
            self.touch(&run.at, Access::Read, &arg.with(without_stars), None);
        }
        let is_path = match marks::is_known(text) {
            false => !text.contains(REVISION) && !marks::is_known_in_shape(text) && in_commit.is_none(),
            true if has_wildcards(text) => run.walk.is_some() || places.is_secret(text),
            true => self.resolve(&run.at, text, LastLink::Keep).is_none_or(|path| {
                places.files.kind(path.as_str()).is_some()
                    || (in_commit.is_none() && places.is_secret(path.as_str()))
            }),
        };
        // Git compares two paths as plain folders when one is outside the repository.
        let is_outside = || {
            let (root, path) =
                (self.repository(run).map(|found| found.root), self.resolve(&run.at, text, LastLink::Follow));
            root.zip(path).is_none_or(|(root, path)| !root.contains(path.as_str()))
        };
        if is_path && run.reading.has(Trait::Pathspecs) {
            self.touch_pathspec(run, Access::Read, arg);
        } else if is_path {
            let whole = (run.walk.is_some() || is_outside()).then(Filter::default);
            self.touch(&run.at, Access::Read, arg, whole.as_ref());
        }
    }

    /// Git expands wildcards itself, and its `*` crosses folders.
    pub(super) fn pathspec(&self, run: &Run, arg: &Arg) -> Option<(Arg, Option<Filter>)> {
        let text = arg.text.as_str();
        let mut filter = run.walk.clone().unwrap_or_default();
        let excluded = run
            .reading
            .given
            .iter()
            .filter_map(|given| given.arg.text.strip_prefix(":!*").filter(|name| !name.contains('/')));
        let excluded: Vec<_> = excluded.map(|name| NameRule::Exclude(format!("*{name}"))).collect();
        let folder = if [":!", ":^", ":(exclude"].iter().any(|magic| text.starts_with(magic)) {
            // Exclusions alone mean all but those.
            let has_others = run.reading.given.iter().any(|given| {
                given.position.is_some()
                    && given.role != Role::Text
                    && !given.arg.text.starts_with(':')
                    && self.may_name_files(run, &given.arg)
            });
            (!has_others).then(|| ".".to_owned())?
        } else if text.starts_with(':') {
            self.repository(run)
                .map_or_else(|| marks::UNKNOWN.to_string(), |repository| repository.root.as_str().to_owned())
        } else if let Some(wildcard) = text.find(['*', '?', '[', '\\']).filter(|_| marks::is_known(text)) {
            let ending = text.rsplit(['*', '?', ']', '\\', '/']).next().unwrap_or_default();
            (filter.names, filter.only_included) =
                (vec![NameRule::Narrow(format!("*{}", escape(ending)))], true);
            format!("{}.", &text[..text[..wildcard].rfind('/').map_or(0, |slash| slash + 1)])
        } else {
            filter.names.extend(excluded);
            return Some((arg.clone(), run.walk.is_some().then_some(filter)));
        };
        filter.names.extend(excluded);
        Some((arg.with(folder), Some(filter)))
    }

    pub(super) fn touch_pathspec(&mut self, run: &Run, access: Access, arg: &Arg) {
        if let Some((path, walk)) = self.pathspec(run, arg) {
            self.touch(&run.at, access, &path, walk.as_ref());
        }
    }
}
