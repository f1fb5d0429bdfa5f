//! The narrowest allow rules that would have let a call through.

use serde::{Deserialize, Serialize};

use super::{Decision, Ground, Verdict};
use crate::files::beneath;
use crate::wildcard::escape;
use crate::{Effect, Permission, Places, Risk, Target};

/// A call that needs more rules than this is better approved once than written into a policy.
const MAX_RULES: usize = 32;
const MAX_COMMAND_BYTES: usize = 1024;

/// One allow rule, with the keys that a policy gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remedy {
    pub allow: Permission,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    pub risk: Risk,
    pub workspace: String,
}

impl Verdict {
    /// `None` where no allow rule can help: a deny or ask rule decided, or a target is unknown.
    pub fn remedies(&self, places: &Places) -> Option<Vec<Remedy>> {
        let mut remedies = Vec::new();
        for (effect, ruling) in self.held() {
            if ruling.ground != Ground::Table || !(ruling.decision == Decision::Ask || ruling.was_ask) {
                return None;
            }
            let remedy = Remedy::of(effect, places)?;
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
            if remedies.len() > MAX_RULES {
                return None;
            }
        }
        (!remedies.is_empty()).then_some(remedies)
    }
}

impl Remedy {
    fn of(effect: &Effect, places: &Places) -> Option<Self> {
        let words = effect.origin.invocation.as_ref().and_then(|invocation| invocation.as_command());
        let command = words.and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok());
        let command = command.filter(|command| command.len() <= MAX_COMMAND_BYTES);
        let pattern = |path: &str| match beneath(places.layout.root.as_str(), path) {
            Some(relative) => format!("./{}", escape(relative)),
            None => escape(path),
        };
        let is_from_shell = effect.origin.invocation.is_some();
        let (target, command) = match &effect.target {
            Target::Unknown => return None,
            // A rule on the path alone would let any command do something as grave there.
            Target::Path(path) => (
                Some(pattern(path.as_str())),
                command.filter(|_| effect.is_of_git() || effect.risk == Risk::Critical),
            ),
            Target::Subtree(tree) => {
                (Some(format!("{}/**", pattern(tree.root.as_str()).trim_end_matches('/'))), command)
            }
            // A program's name says little about what it does.
            Target::Name(_) if effect.permission.matches("shell:*") && effect.origin.span.is_some() => {
                (None, Some(command?))
            }
            Target::Name(name) if is_from_shell && effect.risk > Risk::Medium => {
                (Some(escape(name)), Some(command?))
            }
            Target::Name(name) => (Some(escape(name)), command),
        };
        if command.is_none() && effect.is_of_git() && effect.risk > Risk::Medium {
            return None;
        }
        Some(Self {
            allow: effect.permission.clone(),
            exact: command.is_some() || matches!(effect.target, Target::Path(_)),
            command,
            target,
            risk: effect.risk,
            workspace: places.layout.root.as_str().to_owned(),
        })
    }
}

impl Effect {
    fn is_of_git(&self) -> bool {
        self.target.path().is_some_and(|path| path.name() == ".git")
    }
}
