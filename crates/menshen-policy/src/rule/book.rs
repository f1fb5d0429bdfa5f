//! All of a policy's rules, packed. A call unpacks only those that could speak of its effects, so that a hook's time
//! hardly grows with the policy.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Rule;
use crate::{Effect, Invocation, Permission, Target};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RuleBook {
    index: Vec<Summary>,
    /// Rules on the policy's own permissions, by the tools that they name, else by their patterns without the `*`.
    by_tool: HashMap<String, Vec<usize>>,
    by_permission: HashMap<String, Vec<usize>>,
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

/// The policy's own permissions have none.
fn permission_bit(permission: &Permission) -> u16 {
    Permission::BUILT_IN.iter().position(|known| known == permission).map_or(0, |index| 1 << index)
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
        let is_own = |pattern: &&String| {
            *pattern == "*" || !Permission::BUILT_IN.iter().any(|known| known.matches(pattern))
        };
        for pattern in rule.permissions.iter().filter(is_own) {
            let (shelf, keys) = match rule.named_targets() {
                Some(tools) => (&mut self.by_tool, tools.into_iter().map(str::to_lowercase).collect()),
                None => (&mut self.by_permission, vec![pattern.trim_end_matches('*').to_owned()]),
            };
            keys.into_iter().for_each(|key| shelf.entry(key).or_default().push(self.index.len()));
        }
        let programs =
            rule.commands.iter().filter_map(|words| words.first()).map(|program| program_bit(program));
        let start = self.packed.len();
        // Were this to fail, the rule could not be unpacked, and would then deny.
        self.packed.extend(postcard::to_stdvec(&rule).unwrap_or_default());
        self.index.push(Summary {
            permissions: built_in.fold(0, |mask, bit| mask | bit),
            programs: programs.reduce(|mask, bit| mask | bit).unwrap_or(ANY_PROGRAM),
            start,
            rule: Box::new(rule).into(),
        });
    }

    pub fn all(&self) -> impl Iterator<Item = &Rule> {
        self.index.iter().map(|summary| self.unpack(summary))
    }

    /// At least the rules that speak of the effect.
    pub fn about(&self, effect: &Effect) -> impl Iterator<Item = &Rule> {
        let programs = programs_of(effect.origin.invocation.iter().flat_map(|run| run.and_runners()));
        let bit = permission_bit(&effect.permission);
        let own = (bit == 0).then(|| self.filed_for(effect)).into_iter().flatten();
        self.selected(bit, programs | ANY_PROGRAM).chain(own)
    }

    /// At least the rules on `shell:run` that single the command out.
    pub fn naming(&self, invocation: &Invocation) -> impl Iterator<Item = &Rule> {
        self.selected(
            permission_bit(&Permission::SHELL_RUN),
            programs_of([invocation].into_iter()) | ANY_PROGRAM,
        )
    }

    fn filed_for(&self, effect: &Effect) -> impl Iterator<Item = &Rule> {
        let permission = effect.permission.as_str();
        let by_tool = match &effect.target {
            Target::Name(tool) if !self.by_tool.is_empty() => self.by_tool.get(&tool.to_lowercase()),
            _ => None,
        };
        let starts = [permission, permission.split_inclusive(':').next().unwrap_or_default(), ""];
        let filed = starts.map(|start| self.by_permission.get(start)).into_iter().chain([by_tool]).flatten();
        filed.flatten().filter_map(|&at| self.index.get(at)).map(|summary| self.unpack(summary))
    }

    fn selected(&self, permissions: u16, programs: u64) -> impl Iterator<Item = &Rule> {
        let index = if permissions == 0 { &[] } else { self.index.as_slice() };
        let selected = index.iter().filter(move |summary| {
            summary.permissions & permissions != 0 && summary.programs & programs != 0
        });
        selected.map(|summary| self.unpack(summary))
    }

    fn unpack<'a>(&self, summary: &'a Summary) -> &'a Rule {
        let unpack = || self.packed.get(summary.start..).and_then(|bytes| postcard::from_bytes(bytes).ok());
        summary.rule.get_or_init(|| Box::new(unpack().unwrap_or_else(Rule::denying_all)))
    }
}
