//! Permissions, such as `file:read`, and the patterns by which roles and rules name them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Axis;

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Permission(Cow<'static, str>);

impl Permission {
    pub const FILE_READ: Self = Self(Cow::Borrowed("file:read"));
    pub const FILE_WRITE: Self = Self(Cow::Borrowed("file:write"));
    pub const FILE_DELETE: Self = Self(Cow::Borrowed("file:delete"));
    pub const NET_READ: Self = Self(Cow::Borrowed("net:read"));
    pub const NET_WRITE: Self = Self(Cow::Borrowed("net:write"));
    pub const SHELL_RUN: Self = Self(Cow::Borrowed("shell:run"));
    pub const SHELL_SYSTEM: Self = Self(Cow::Borrowed("shell:system"));
    pub const DB_READ: Self = Self(Cow::Borrowed("db:read"));
    pub const DB_WRITE: Self = Self(Cow::Borrowed("db:write"));
    pub const DB_SCHEMA: Self = Self(Cow::Borrowed("db:schema"));
    pub const TOOL_CALL: Self = Self(Cow::Borrowed("tool:call"));
    pub const TOOL_RESOURCE: Self = Self(Cow::Borrowed("tool:resource"));
    pub const TOOL_PROMPT: Self = Self(Cow::Borrowed("tool:prompt"));
    /// Lets a person administer Menshen over the network. It is never an effect.
    pub const MENSHEN_ADMIN: Self = Self(Cow::Borrowed("menshen:admin"));

    pub const BUILT_IN: &[Self] = &[
        Self::FILE_READ,
        Self::FILE_WRITE,
        Self::FILE_DELETE,
        Self::NET_READ,
        Self::NET_WRITE,
        Self::SHELL_RUN,
        Self::SHELL_SYSTEM,
        Self::DB_READ,
        Self::DB_WRITE,
        Self::DB_SCHEMA,
        Self::TOOL_CALL,
        Self::TOOL_RESOURCE,
        Self::TOOL_PROMPT,
    ];

    /// Accepts `area:action`.
    pub fn parse(text: &str) -> Option<Self> {
        let is_name = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
        };
        let (area, action) = text.split_once(':')?;
        (is_name(area) && is_name(action)).then(|| Self(text.to_owned().into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_built_in(&self) -> bool {
        Self::BUILT_IN.contains(self)
    }

    pub fn is_about_files(&self) -> bool {
        self.0.starts_with("file:")
    }

    pub fn default_axis(&self) -> Axis {
        match self.as_str() {
            "file:read" | "db:read" | "tool:resource" | "tool:prompt" => Axis::Read,
            "file:write" | "file:delete" => Axis::Edit,
            _ => Axis::External,
        }
    }

    /// Those of `known` that a pattern stands for.
    pub(crate) fn among<'a>(known: &'a BTreeSet<Self>, pattern: &'a str) -> impl Iterator<Item = &'a Self> {
        let first = Self(pattern.trim_end_matches('*').to_owned().into());
        known.range(first..).take_while(move |permission| permission.matches(pattern))
    }

    /// Whether a pattern (`*`, `area:*` or a whole name) stands for this permission.
    pub fn matches(&self, pattern: &str) -> bool {
        match pattern.strip_suffix('*') {
            Some(prefix) => (prefix.is_empty() || prefix.ends_with(':')) && self.0.starts_with(prefix),
            None => self.0 == pattern,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
