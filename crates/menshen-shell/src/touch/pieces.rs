//! Found paths that are split into words, by `xargs` or an unquoted `$(…)`. One with a space in it falls apart, and
//! each piece is a path too.

use menshen_policy::files::{Flow, Kind, LastLink, beneath};
use menshen_policy::{FRAGILE, Subtree};

use super::{At, Found};
use crate::interpret::{Interpreter, State};
use crate::limits::MAX_WORDS;
use crate::marks;
use crate::syntax::Span;

struct Pieces<'f> {
    found: &'f Found,
    words: Vec<String>,
}

impl Pieces<'_> {
    fn if_fragile<'p>(&self, path: &'p str) -> Option<&'p str> {
        let printed = self.found.relative_to.as_ref().and_then(|folder| beneath(folder.as_str(), path));
        Some(printed.unwrap_or(path)).filter(|printed| printed.contains(FRAGILE))
    }

    /// Returns whether there are now too many.
    fn add(&mut self, path: &str) -> bool {
        if let Some(printed) = self.if_fragile(path) {
            // `xargs` takes quotes away, and the shell does not.
            let unquoted = printed.replace(['\'', '"', '\\'], "");
            let words = printed.split_ascii_whitespace().chain(unquoted.split_ascii_whitespace());
            self.words.extend(words.chain([unquoted.as_str()]).map(str::to_owned));
        }
        self.words.len() > MAX_WORDS * 8
    }
}

impl Interpreter<'_> {
    pub fn before_splitting(&mut self, text: &str, state: &State, span: &Span) -> String {
        if marks::is_known(text) {
            return text.to_owned();
        }
        let at = At { cwd: state.folder(), invocation: None };
        let with_pieces =
            |c| marks::found_index(c).and_then(|index| self.with_pieces(index, &at, span)).unwrap_or(c);
        text.chars().map(with_pieces).collect()
    }

    fn with_pieces(&mut self, index: usize, at: &At, span: &Span) -> Option<char> {
        let whole = self.found.get(index)?;
        let mut pieces = Pieces { found: whole, words: Vec::new() };
        let is_too_many = whole.paths.iter().any(|path| pieces.add(path.as_str()))
            || whole.trees.iter().any(|tree| self.add_tree(tree, &mut pieces));
        let mut words = pieces.words;
        if words.is_empty() && !is_too_many {
            return None;
        }
        words.sort_unstable();
        words.dedup();
        let mut found = whole.clone();
        if let Some(flag) = words.iter().find(|word| word.len() > 1 && word.starts_with('-')) {
            self.unseen(flag, "Passes on {}, a piece of a file's name, which is read as a flag", span);
        }
        found.has_unknown_tree |= is_too_many || words.len() > MAX_WORDS;
        for word in words.iter().take(MAX_WORDS) {
            match self.resolve(at, word, LastLink::Follow) {
                Some(path) => found.paths.push(path),
                None => found.has_unknown_tree = true,
            }
        }
        Some(self.mark_found(found))
    }

    /// Returns whether some were left out.
    fn add_tree(&self, tree: &Subtree, pieces: &mut Pieces) -> bool {
        let places = self.context.places;
        let (mut is_too_far, mut is_cut_short) = (self.folder_budget(tree), false);
        let walked = places.walk_notable(tree, &mut |entry| {
            // The quick walk would leave out the plain names under a fragile one.
            let is_fragile_folder = entry.kind == Kind::Folder && pieces.if_fragile(entry.path).is_some();
            is_cut_short = is_too_far(entry.kind)
                || match is_fragile_folder {
                    true => {
                        tree.find(places.files, entry.path, &mut |under| pieces.add(under.path)) != Ok(None)
                    }
                    false => entry.admitted && pieces.add(entry.path),
                };
            match (is_cut_short, is_fragile_folder) {
                (true, _) => Flow::Stop,
                (false, true) => Flow::SkipFolder,
                (false, false) => Flow::Continue,
            }
        });
        is_cut_short || walked.is_err()
    }
}
