//! All of a policy's rules, packed. A call unpacks only those that could speak of its effects, so that a hook's time
//! hardly grows with the policy.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Rule;
use crate::{Effect, Invocation, Permission};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RuleBook {
    index: Vec<Summary>,
    #[serde(with = "serde_bytes")]
    packed: Vec<u8>,
}

/// Enough of a rule to rule it out. Each mask has a bit for every name that the rule may be about.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Summary {
    permissions: u16,
    programs: u64,
    start: usize,
    #[serde(skip)]
    rule: OnceLock<Box<Rule>>,
}

/// The policy's own permissions share the bit after the built-in ones.
fn permission_bit(permission: &Permission) -> u16 {
    1 << Permission::BUILT_IN
        .iter()
        .position(|known| known == permission)
        .unwrap_or(Permission::BUILT_IN.len())
}

fn program_bit(program: &str) -> u64 {
    let name = program.rsplit('/').next().unwrap_or(program);
    1 << (name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 63)
}

/// Only a rule that names no command has this bit, and every effect has it.
const ANY_PROGRAM: u64 = 1 << 63;

fn programs_of<'a>(invocations: impl Iterator<Item = &'a Invocation>) -> u64 {
    invocations
        .filter_map(|run| run.words.first()?.as_deref())
        .map(program_bit)
        .fold(0, |mask, bit| mask | bit)
}

impl RuleBook {
    pub fn add(&mut self, rule: Rule) {
        let built_in = Permission::BUILT_IN.iter().filter(|known| rule.covers(known)).map(permission_bit);
        let has_own = rule.permissions.iter().any(|pattern| {
            pattern == "*" || !Permission::BUILT_IN.iter().any(|known| known.matches(pattern))
        });
        let programs =
            rule.commands.iter().filter_map(|words| words.first()).map(|program| program_bit(program));
        let start = self.packed.len();
        // Were this to fail, the rule could not be unpacked, and would then deny.
        self.packed.extend(postcard::to_stdvec(&rule).unwrap_or_default());
        self.index.push(Summary {
            permissions: built_in
                .fold(u16::from(has_own) << Permission::BUILT_IN.len(), |mask, bit| mask | bit),
            programs: programs.reduce(|mask, bit| mask | bit).unwrap_or(ANY_PROGRAM),
            start,
            rule: Box::new(rule).into(),
        });
    }

    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.selected(u16::MAX, u64::MAX)
    }

    /// At least the rules that speak of the effect.
    pub fn about(&self, effect: &Effect) -> impl Iterator<Item = &Rule> {
        let programs = programs_of(effect.origin.invocation.iter().flat_map(|run| run.and_runners()));
        self.selected(permission_bit(&effect.permission), programs | ANY_PROGRAM)
    }

    /// At least the rules on `shell:run` that single the command out.
    pub fn naming(&self, invocation: &Invocation) -> impl Iterator<Item = &Rule> {
        self.selected(
            permission_bit(&Permission::SHELL_RUN),
            programs_of([invocation].into_iter()) | ANY_PROGRAM,
        )
    }

    fn selected(&self, permissions: u16, programs: u64) -> impl Iterator<Item = &Rule> {
        let selected = self.index.iter().filter(move |summary| {
            summary.permissions & permissions != 0 && summary.programs & programs != 0
        });
        selected.map(|summary| {
            let unpack =
                || self.packed.get(summary.start..).and_then(|bytes| postcard::from_bytes(bytes).ok());
            &**summary.rule.get_or_init(|| Box::new(unpack().unwrap_or_else(Rule::denying_all)))
        })
    }
}
