//! Expands globs against the disk, as the shell will. A match is then judged like any other argument, even one that
//! looks like a flag.

use menshen_policy::files::{Kind, LastLink, is_selective, join};
use menshen_policy::wildcard::{Case, has_wildcards, name_matches};

use super::Arg;
use super::fields::Field;
use crate::interpret::{Globbing, Interpreter, State};
use crate::limits::{MAX_GLOBBED_ENTRIES, MAX_WORDS};
use crate::marks::{self, NUMBER, UNKNOWN};
use crate::syntax::Span;
use crate::touch::At;

impl Interpreter<'_> {
    pub(super) fn expand_glob(&mut self, field: Field, state: &State, span: &Span, arguments: &mut Vec<Arg>) {
        let literal = Arg { splits: field.splits, ..Arg::new(field.text, span) };
        let is_glob = |pattern: &String| pattern.contains(['*', '?', ']']);
        let Some(pattern) = field.pattern.filter(is_glob) else { return arguments.push(literal) };
        let at = At { cwd: state.folder(), invocation: None };
        let is_knowable = state.globbing != Globbing::Unknown && marks::is_known_in_shape(&pattern);
        match is_knowable.then(|| self.glob(&at, &pattern.replace(NUMBER, "*"))).flatten() {
            None => {
                // Whatever it matches starts as it does, so `src/*` is never a flag.
                let start = literal.text.find(['*', '?', '[']).unwrap_or(0);
                let text = format!("{}{UNKNOWN}{}", &literal.text[..start], &literal.text[start..]);
                arguments.push(Arg { splits: literal.splits || start == 0, ..literal.with(text) });
            }
            Some(matches) if matches.is_empty() && state.globbing == Globbing::DropsUnmatched => {
                arguments.push(Arg { splits: true, ..literal });
            }
            Some(matches) if matches.is_empty() => arguments.push(literal),
            // Which of these match depends on the number, and perhaps none does.
            Some(matches) if pattern.contains(NUMBER) => {
                let matches = matches.into_iter().map(|text| Arg::new(text, span));
                arguments.extend(matches.chain([literal]).map(|arg| Arg { splits: true, ..arg }));
            }
            Some(matches) => {
                arguments.extend(matches.into_iter().map(|text| Arg::new(text, span)));
            }
        }
    }

    /// `None` if the matches cannot be told, or are too many.
    pub fn glob(&mut self, at: &At, pattern: &str) -> Option<Vec<String>> {
        let mut matches = vec![String::new()];
        let mut names = pattern.split('/').peekable();
        let mut is_past_wildcard = false;
        while let Some(name) = names.next() {
            let separator = if names.peek().is_some() { "/" } else { "" };
            // Past a wildcard, bash drops a doubled slash.
            if is_past_wildcard && name.is_empty() && !separator.is_empty() {
                continue;
            }
            if !has_wildcards(name) {
                matches.iter_mut().for_each(|path| path.extend([name, separator]));
                if is_past_wildcard {
                    matches.retain(|path| self.may_exist(at, path));
                }
                continue;
            }
            is_past_wildcard = true;
            let mut pending = std::mem::take(&mut matches);
            while let Some(folder) = pending.pop() {
                let found = self.matches_in(at, &folder, name, separator)?;
                // Bash reads `**` as `*`, and zsh as any number of folders. Both readings are kept.
                if name == "**" {
                    let deeper = found.iter().filter(|(_, kind)| *kind == Kind::Folder);
                    pending.extend(deeper.map(|(path, _)| format!("{}/", path.trim_end_matches('/'))));
                    matches.extend((separator == "/").then_some(folder));
                }
                let is_listed_later = |kind: Kind| name == "**" && separator == "/" && kind == Kind::Folder;
                matches.extend(
                    found.into_iter().filter(|(_, kind)| !is_listed_later(*kind)).map(|(found, _)| found),
                );
                if matches.len() > MAX_WORDS {
                    return None;
                }
            }
        }
        matches.retain(|path| !path.is_empty());
        matches.sort();
        Some(matches)
    }

    fn matches_in(
        &mut self,
        at: &At,
        folder: &str,
        pattern: &str,
        separator: &str,
    ) -> Option<Vec<(String, Kind)>> {
        let real = self
            .resolve(at, &format!("{folder}."), LastLink::Follow)
            .filter(|_| self.globbed_entries <= MAX_GLOBBED_ENTRIES)?;
        if self.changes.has_unknown_entries(real.as_str()) {
            return None;
        }
        let shows_hidden = pattern.starts_with('.') || pattern.starts_with("\\.");
        let (mut found, mut visible, mut seen) = (Vec::new(), 0, 0);
        let mut consider = |name: &str, kind: Kind| {
            let is_hidden = name.starts_with('.');
            (seen, visible) = (seen + 1, visible + usize::from(!is_hidden));
            let can_go_on = separator.is_empty() || matches!(kind, Kind::Folder | Kind::Link);
            if (shows_hidden || !is_hidden) && can_go_on && name_matches(pattern, name, Case::Exact) {
                found.push((marks::disarm(name).into_owned(), kind));
            }
        };
        let files = self.context.places.files;
        files.entries(real.as_str(), &mut consider);
        for name in self
            .changes
            .made_in(real.as_str())
            .inspect(|_| self.globbed_entries += 1)
            .filter(|name| files.kind(&join(real.as_str(), name)).is_none())
        {
            consider(name, Kind::Link);
        }
        self.globbed_entries += seen + 1;
        if self.globbed_entries > MAX_GLOBBED_ENTRIES {
            return None;
        }
        if !shows_hidden && found.len() == visible {
            self.changes.note_whole_glob(
                &real,
                found.iter().map(|(name, _)| name.clone()).collect(),
                is_selective(pattern),
            );
        }
        Some(found.into_iter().map(|(name, kind)| (format!("{folder}{name}{separator}"), kind)).collect())
    }

    fn may_exist(&self, at: &At, path: &str) -> bool {
        self.resolve(at, path, LastLink::Keep).is_none_or(|real| {
            self.context.places.files.kind(real.as_str()).is_some() || self.changes.was_written(real.as_str())
        })
    }
}
