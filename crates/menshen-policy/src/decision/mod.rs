//! The decision. Each effect gets the first line of `rule_on` that applies, and the call gets the strictest answer.

mod remedy;
mod verdict;

use std::collections::BTreeMap;

pub use remedy::Remedy;
use serde_json::{Map, Value};
pub use verdict::{Decision, Ground, Ruling, Verdict};

use crate::condition::Facts;
use crate::policy::Holdings;
use crate::rule::Matcher;
use crate::{Axis, Caller, Effect, Mode, Nature, Permission, Places, Policy, Risk};
use Decision::{Allow, Ask, Deny};

pub struct Request<'a> {
    pub caller: &'a Caller,
    pub tool: &'a str,
    /// As the tool's schema accepted them.
    pub args: &'a Map<String, Value>,
    /// Seconds since 1970.
    pub now: i64,
}

pub fn decide(policy: &Policy, places: &Places, request: &Request, effects: Vec<Effect>) -> Verdict {
    let deliberation = Deliberation {
        policy,
        caller: request.caller,
        matcher: Matcher::new(places),
        facts: Facts::new(request, &policy.labels),
    };
    let unmet = deliberation.unmet_requirement(request.tool);
    let rulings = effects
        .iter()
        .map(|effect| deliberation.without_a_person(deliberation.rule_on(effect, unmet.as_ref()), effect));
    let of_call = match unmet.clone() {
        Some(ground) => Ruling::new(Deny, ground),
        None if request.caller.mode == Mode::AskAll => Ruling::new(Ask, Ground::AskAll),
        None => Ruling::new(Allow, Ground::NoEffects),
    };
    Verdict::of(places, request.caller, rulings.collect(), effects, of_call)
}

struct Deliberation<'a> {
    policy: &'a Policy,
    caller: &'a Caller,
    matcher: Matcher<'a>,
    facts: Facts<'a>,
}

impl Deliberation<'_> {
    fn rule_on(&self, effect: &Effect, unmet: Option<&Ground>) -> Ruling {
        let mode = self.caller.mode;
        if effect.nature == Nature::Administers {
            return Ruling::new(Deny, Ground::Administration);
        }
        if let Some(ground) = self.not_held(effect).or_else(|| unmet.cloned()) {
            return Ruling::new(Deny, ground);
        }
        match self.strictest_rule(effect) {
            Some(ruling) if ruling.decision == Deny => ruling,
            _ if mode == Mode::Plan && !fits_a_plan(effect) => Ruling::new(Deny, Ground::Plan),
            Some(ruling) if ruling.decision == Ask => ruling,
            _ if mode == Mode::AskAll => Ruling::new(Ask, Ground::AskAll),
            Some(allowed) => allowed,
            None => Ruling::new(by_table(mode, effect), Ground::Table),
        }
    }

    /// An ask becomes a refusal where no one is to be asked, or where the model can do without.
    fn without_a_person(&self, ruling: Ruling, effect: &Effect) -> Ruling {
        let can_retry = effect.retry.is_some();
        match ruling.decision {
            Ask if can_retry || self.caller.mode == Mode::DontAsk => {
                Ruling { decision: Deny, was_ask: true, ..ruling }
            }
            _ => ruling,
        }
    }

    fn not_held(&self, effect: &Effect) -> Option<Ground> {
        let holds =
            |holders: &BTreeMap<String, Holdings>, name: &String| Some(holders.get(name)?.covers(effect));
        if !self.caller.user.roles.iter().any(|role| holds(&self.policy.roles, role) == Some(true)) {
            return Some(Ground::Role);
        }
        let by_agent = self.caller.agent.as_ref().and_then(|agent| holds(&self.policy.agents, agent));
        (by_agent == Some(false)).then_some(Ground::Agent)
    }

    fn unmet_requirement(&self, tool: &str) -> Option<Ground> {
        self.policy.tool(tool)?.requirements.iter().find_map(|(name, condition)| {
            match condition.holds(&self.facts) {
                Ok(true) => None,
                Ok(false) => Some(Ground::Requirement { name: name.clone() }),
                Err(cause) => Some(Ground::FailedCondition { name: name.clone(), cause }),
            }
        })
    }

    /// Every rule is tried, so that their order cannot matter. A condition that fails denies, whatever its rule.
    fn strictest_rule(&self, effect: &Effect) -> Option<Ruling> {
        let rulings = self.policy.rules.about(effect).filter_map(|rule| {
            let fit = rule.fit(effect, &self.matcher)?;
            let name = rule.name.clone();
            match rule.when.as_ref().map_or(Ok(true), |when| when.holds(&self.facts)) {
                Ok(false) => None,
                Ok(true) => Some(Ruling::new(
                    rule.decision,
                    Ground::Rule { name, message: rule.message.clone(), inside: fit.inside },
                )),
                Err(cause) => Some(Ruling::new(Deny, Ground::FailedCondition { name, cause })),
            }
        });
        rulings.reduce(|first, next| if next.decision > first.decision { next } else { first })
    }
}

fn fits_a_plan(effect: &Effect) -> bool {
    effect.axis == Axis::Read || (effect.axis == Axis::Edit && effect.risk == Risk::Low)
}

fn by_table(mode: Mode, effect: &Effect) -> Decision {
    let permission = &effect.permission;
    let ignores_mode =
        !permission.is_built_in() || [Permission::DB_WRITE, Permission::DB_SCHEMA].contains(permission);
    match (effect.risk, effect.axis, if ignores_mode { Mode::Default } else { mode }) {
        (Risk::Low, ..) => Allow,
        (Risk::Critical, ..) => Ask,
        (Risk::Medium, Axis::Edit, Mode::AcceptEdits) | (.., Mode::BypassPermissions) => Allow,
        _ => Ask,
    }
}
