//! Finds the files that a unified, context or git diff changes when it is applied forwards.
//! patch(1) and git choose differently among a header's names, so every one of them counts.

mod envelope;
mod hunks;
mod names;

pub use envelope::read_envelope;

use super::{Act, distinct};

/// What the headers say about one file. Names are already stripped.
#[derive(Default)]
struct Section {
    git: bool,
    /// The names on the `diff --git` line.
    pair: Option<(String, String)>,
    /// The names on the `---`, `+++` and `***` lines, by line.
    headers: Vec<Vec<String>>,
    /// The names on `rename` and `copy` lines.
    from: Vec<String>,
    to: Vec<String>,
    index: Vec<String>,
    renamed: bool,
    copied: bool,
    created: bool,
    deleted: bool,
    /// A hunk leaves no lines. patch(1) may then remove the file.
    emptied: bool,
    has_hunk: bool,
}

struct Reader {
    strip: Option<usize>,
    section: Section,
    acts: Vec<Act>,
}

/// The acts of a diff. `strip` is the N of `-pN`; without it, patch(1) uses the base name.
pub fn read(text: &str, strip: Option<usize>) -> Vec<Act> {
    let lines: Vec<_> = text.lines().collect();
    let mut reader = Reader { strip, section: Section::default(), acts: Vec::new() };
    let mut rest = lines.as_slice();
    while let [line, following @ ..] = rest {
        let hunk_length = reader.line(line, following).unwrap_or(0);
        rest = following.get(hunk_length..).unwrap_or_default();
    }
    reader.close();
    if reader.acts.is_empty() && !text.trim().is_empty() {
        reader.acts.push(Act::UnknownWrite);
    }
    distinct(reader.acts)
}

impl Reader {
    /// Reads a line outside any hunk. If it opens one, says how many lines follow in it.
    fn line(&mut self, line: &str, following: &[&str]) -> Option<usize> {
        // patch(1) also finds a diff that is indented, or quoted as in a forwarded mail.
        let bare = line.trim_start_matches([' ', '\t', 'X']).trim_start_matches("- ");
        let plain = bare.len() == line.len();
        if bare.starts_with("@@ -") {
            self.section.has_hunk = true;
            let counts = hunks::unified_counts(bare)?;
            self.section.emptied |= counts.1 == 0 && bare.contains(" +0,0 ");
            return plain.then(|| hunks::unified_length(counts, following))?;
        }
        if bare.starts_with("********") {
            self.section.has_hunk = true;
        } else if let Some(count) = hunks::context_count(bare).filter(|_| self.section.has_hunk) {
            self.section.emptied |= count == 0 && bare.starts_with('-');
            return plain.then(|| hunks::context_length(count, following))?;
        } else if let Some(command) = hunks::command(bare) {
            match command {
                hunks::Command::Normal => self.section.has_hunk = true,
                hunks::Command::Ed => self.acts.push(Act::UnknownWrite),
            }
        } else if self.header(bare).is_none() {
            self.acts.push(Act::UnknownWrite);
        }
        None
    }

    /// Notes what a header says. Gives `None` if the files that it touches cannot be told.
    fn header(&mut self, line: &str) -> Option<()> {
        let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix));
        // The names on `rename` and `copy` lines lack the `a/` and `b/`.
        let unprefixed = self.strip.map(|count| count.saturating_sub(1));
        if let Some(rest) = after(&["diff --git "]) {
            self.close();
            self.section.git = true;
            let strip = |name: String| names::strip(&name, self.strip).to_owned();
            self.section.pair = names::in_git_line(rest).map(|(old, new)| (strip(old), strip(new)));
        } else if let Some(rest) = after(&["--- ", "+++ ", "*** "]) {
            let names = self.names(rest)?;
            self.section.headers.push(names);
        } else if let Some(rest) = after(&["Index:"]) {
            let names = self.names(rest)?;
            self.section.index.extend(names);
        } else if !self.section.git {
            // Outside a git diff, the lines below are only prose.
        } else if let Some(rest) = after(&["rename from ", "rename old ", "copy from "]) {
            self.section.from.push(names::strip(&names::whole(rest)?, unprefixed).to_owned());
            self.section.copied |= line.starts_with("copy");
            self.section.renamed |= line.starts_with("rename");
        } else if let Some(rest) = after(&["rename to ", "rename new ", "copy to "]) {
            self.section.to.push(names::strip(&names::whole(rest)?, unprefixed).to_owned());
        } else if let Some(rest) = after(&["new file mode ", "deleted file mode ", "old mode ", "new mode "])
        {
            self.section.created |= line.starts_with("new file");
            self.section.deleted |= line.starts_with("deleted");
            return (!is_symlink(rest)).then_some(());
        } else if let Some((_, mode)) = after(&["index "]).and_then(|rest| rest.split_once(' ')) {
            return (!is_symlink(mode)).then_some(());
        }
        Some(())
    }

    /// The stripped names in a header, of which `/dev/null` has none.
    fn names(&mut self, text: &str) -> Option<Vec<String>> {
        if self.section.has_hunk {
            self.close();
        }
        let names = names::in_header(text)?;
        let files = names.iter().filter(|name| *name != "/dev/null");
        Some(files.map(|name| names::strip(name, self.strip).to_owned()).collect())
    }

    fn close(&mut self) {
        let section = std::mem::take(&mut self.section);
        let expected = section.git || section.has_hunk;
        let acts = section.acts();
        if expected && acts.is_empty() {
            self.acts.push(Act::UnknownWrite);
        }
        // The tools end a name at a NUL, and we would not.
        let is_odd = |name: &String| name.is_empty() || name.contains('\0');
        self.acts.extend(acts.into_iter().map(|act| match &act {
            Act::Read(name) | Act::Write(name) | Act::Delete(name) if is_odd(name) => Act::UnknownWrite,
            Act::Move(old, new) if is_odd(old) || is_odd(new) => Act::UnknownWrite,
            _ => act,
        }));
    }
}

impl Section {
    fn acts(self) -> Vec<Act> {
        let mut pairs = Vec::from_iter(self.pair);
        let mut singles = self.index;
        let mut deleted = self.deleted;
        if let [.., old, new] = self.headers.as_slice() {
            deleted |= new.is_empty() && !old.is_empty();
        }
        match self.headers.as_slice() {
            [old, new] if self.git && old.len() == new.len() => {
                pairs.extend(old.iter().cloned().zip(new.iter().cloned()));
            }
            headers => singles.extend(headers.concat()),
        }
        let mut acts = Vec::new();
        // git obeys the last of repeated or unpaired lines, and then removes a file that we cannot name.
        if self.from.len() != self.to.len() || self.from.len() > 1 || (self.git && self.headers.len() > 2) {
            acts.push(Act::UnknownWrite);
        }
        pairs.extend(self.from.into_iter().zip(self.to));
        for (old, new) in pairs {
            if old == new || deleted || self.created {
                singles.extend([old, new]);
            } else if self.copied && !self.renamed {
                acts.extend([Act::Read(old), Act::Write(new)]);
            } else {
                // git removes the old file whenever the names differ, with or without a `rename` line.
                acts.push(Act::Move(old, new));
            }
        }
        for name in singles {
            if !deleted {
                acts.push(Act::Write(name.clone()));
            }
            if deleted || (self.emptied && !self.git) {
                acts.push(Act::Delete(name));
            }
        }
        acts
    }
}

/// A link lets the rest of the patch, or a later command, write through it to anywhere.
fn is_symlink(mode: &str) -> bool {
    let mode = mode.split_ascii_whitespace().next().unwrap_or_default();
    u64::from_str_radix(mode, 8).ok().is_none_or(|mode| mode & 0o170_000 == 0o120_000)
}

#[cfg(test)]
mod tests;
