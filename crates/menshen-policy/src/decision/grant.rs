//! What a person has allowed for the rest of one session.

use serde::{Deserialize, Serialize};

use super::{Ground, Verdict};
use crate::{Effect, Permission, Risk, Target};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Grant {
    pub permission: Permission,
    pub target: String,
    pub risk: Risk,
}

impl Grant {
    /// None covers an unknown target or critical risk.
    fn of(effect: &Effect) -> Option<Self> {
        (effect.target != Target::Unknown && effect.risk < Risk::Critical).then(|| Self {
            permission: effect.permission.clone(),
            target: effect.target.to_string(),
            risk: effect.risk,
        })
    }

    pub(super) fn covers(&self, effect: &Effect) -> bool {
        Self::of(effect).is_some_and(|needed| {
            needed.permission == self.permission && needed.target == self.target && needed.risk <= self.risk
        })
    }
}

impl Verdict {
    /// The grants that would allow the call, if any can. None outweighs a rule.
    pub fn grants(&self) -> Option<Vec<Grant>> {
        let grants =
            self.held().map(|(effect, ruling)| Grant::of(effect).filter(|_| ruling.ground == Ground::Table));
        grants.collect::<Option<Vec<_>>>().filter(|grants| !grants.is_empty())
    }
}
