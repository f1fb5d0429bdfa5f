//! Which files and environment variables are secrets, judged by their names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::knowledge::{
    BACKUP_ENDINGS, NOT_SECRET_NAMES, NOT_SECRET_VARIABLES, SECRET_NAMES, SECRET_VARIABLES, lists_name,
};
use crate::wildcard::{Case, name_matches};

/// Secrets besides the built-in ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Secrets {
    /// Patterns on a file's name, such as `*.license`.
    pub files: Vec<String>,
    /// Patterns on a variable's name, such as `ACME_*`.
    pub variables: Vec<String>,
}

impl Secrets {
    pub fn is_file_name(&self, name: &str) -> bool {
        let name = BACKUP_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
        let matches = |pattern: &str| name_matches(pattern, name, Case::Any);
        (SECRET_NAMES.iter().any(|pattern| matches(pattern)) && !lists_name(NOT_SECRET_NAMES, name))
            || self.files.iter().any(|pattern| matches(pattern))
    }

    pub fn is_variable(&self, name: &str) -> bool {
        let padded = format!("_{name}_");
        (lists_name(SECRET_VARIABLES, &padded) && !lists_name(NOT_SECRET_VARIABLES, &padded))
            || self.variables.iter().any(|pattern| name_matches(pattern, name, Case::Any))
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.files.extend(more.files);
        self.variables.extend(more.variables);
    }
}
