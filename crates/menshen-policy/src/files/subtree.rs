//! A folder with all that a program would reach under it.

use std::fmt;

use super::ResolvedPath;
use crate::wildcard::{Case, name_matches};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subtree {
    pub root: ResolvedPath,
    pub filter: Filter,
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// What is there now.
    Present,
    /// What is now under another folder, which is being copied or moved here.
    CopyOf(ResolvedPath),
    /// Any name at all, as when an archive is extracted.
    Anything,
}

/// What becomes of symlinks under the root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Links {
    #[default]
    Skipped,
    /// Those that pass the filter are opened, but the walk does not go through them.
    Opened,
    Followed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NameRule {
    /// Takes the name even if it is hidden or ignored.
    Include(String),
    /// Takes the name unless it is skipped as hidden or ignored.
    Narrow(String),
    Exclude(String),
}

/// It may let through more than the program would reach, but never less.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// The last rule that matches a name decides.
    pub names: Vec<NameRule>,
    /// A name that no rule matches is left out.
    pub only_included: bool,
    /// Patterns for folders that are not entered, on the path from the root.
    pub skipped_folders: Vec<String>,
    pub skip_hidden: bool,
    pub skip_ignored: bool,
    /// The walk enters `.git` though it skips what git ignores.
    pub enters_git: bool,
    /// Git itself ignores no file that it tracks.
    pub keeps_tracked: bool,
    /// If there are any, only what lies under a folder of one of these names is taken.
    pub required_folders: Vec<String>,
    pub max_depth: Option<usize>,
    pub links: Links,
}

impl Subtree {
    pub fn whole(root: ResolvedPath) -> Self {
        Self { root, filter: Filter::default(), contents: Contents::Present }
    }
}

impl Filter {
    /// Keeps only names that match one of the patterns.
    pub fn named(patterns: impl IntoIterator<Item = String>) -> Self {
        Self {
            names: patterns.into_iter().map(NameRule::Narrow).collect(),
            only_included: true,
            ..Self::default()
        }
    }

    pub(super) fn ruling(&self, name: &str) -> Option<&NameRule> {
        self.names.iter().rev().find(|rule| match rule {
            NameRule::Include(pattern) | NameRule::Narrow(pattern) => name_matches(pattern, name, Case::Any),
            NameRule::Exclude(pattern) => name_matches(pattern, name, Case::Exact),
        })
    }

    pub(super) fn insists_on(&self, name: &str) -> bool {
        matches!(self.ruling(name), Some(NameRule::Include(_)))
    }

    pub fn admits_name(&self, name: &str) -> bool {
        self.ruling(name).map_or(!self.only_included, |rule| !matches!(rule, NameRule::Exclude(_)))
    }

    /// The patterns that pick files by name. `None` if nearly any name passes, as with `*` or `*.*`.
    pub fn selection(&self) -> Option<Vec<&str>> {
        let included = self.names.iter().filter_map(|rule| match rule {
            NameRule::Include(pattern) | NameRule::Narrow(pattern) => Some(pattern.as_str()),
            NameRule::Exclude(_) => None,
        });
        let patterns: Vec<_> = included.collect();
        (self.only_included && patterns.iter().all(|pattern| is_selective(pattern))).then_some(patterns)
    }
}

/// Whether the pattern spells out some part of a name.
pub fn is_selective(pattern: &str) -> bool {
    let outside_classes = pattern.split('[').enumerate().filter_map(|(index, part)| match index {
        0 => Some(part),
        _ => part.rsplit_once(']').map(|(_, after)| after),
    });
    outside_classes.flat_map(str::chars).any(|c| !matches!(c, '*' | '?' | '.' | '\\'))
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.selection().as_deref() {
            None => f.write_str("**"),
            Some([pattern]) => write!(f, "**/{pattern}"),
            Some(patterns) => write!(f, "**/{{{}}}", patterns.join(",")),
        }
    }
}
