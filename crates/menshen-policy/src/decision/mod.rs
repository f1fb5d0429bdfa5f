//! The decision. Each effect gets the first line of `rule_on` that applies, and the call gets the strictest answer.

mod grant;
mod ground;
mod remedy;
mod verdict;

pub use grant::Grant;
pub use ground::Ground;
pub use remedy::Remedy;
use serde_json::{Map, Value};
pub use verdict::{Decision, Ruling, Verdict};

use crate::condition::{Condition, Variables};
use crate::rule::Matcher;
use crate::{Axis, Caller, Effect, Mode, Nature, Permission, Places, Policy, Risk, Tool};
use Decision::{Allow, Ask, Deny};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub caller: &'a Caller,
    /// As the policy spells it, if it lists it.
    pub tool: &'a str,
    pub declared: Option<&'a Tool>,
    /// As the tool's schema accepted them, with the bound ones.
    pub args: &'a Map<String, Value>,
    /// What the tool's look-ups found.
    pub facts: &'a Map<String, Value>,
    /// Those of the caller's session.
    pub grants: &'a [Grant],
    /// Seconds since 1970.
    pub now: i64,
}

pub fn decide(policy: &Policy, places: &Places, request: &Request, effects: Vec<Effect>) -> Verdict {
    let caller = request.caller;
    let deliberation = Deliberation {
        policy,
        request,
        matcher: Matcher::new(places),
        variables: Variables::new(policy, request),
    };
    let unmet = deliberation.unmet_requirement();
    let rulings = effects
        .iter()
        .map(|effect| deliberation.without_a_person(deliberation.rule_on(effect, unmet.as_ref()), effect));
    let of_call = match unmet.clone() {
        Some(ground) => Ruling::new(Deny, ground),
        None if caller.mode == Mode::AskAll => Ruling::new(Ask, Ground::AskAll),
        None => Ruling::new(Allow, Ground::NoEffects),
    };
    let verdict = Verdict::of(places, caller, rulings.collect(), effects, of_call);
    if verdict.decision == Deny {
        return verdict;
    }
    match policy.limits.charges(request.tool, caller, &deliberation.variables) {
        Ok(charges) => Verdict { charges, ..verdict },
        Err(ground) => verdict.overruled(places, caller, Deny, ground),
    }
}

struct Deliberation<'a> {
    policy: &'a Policy,
    request: &'a Request<'a>,
    matcher: Matcher<'a>,
    variables: Variables<'a>,
}

impl Deliberation<'_> {
    fn rule_on(&self, effect: &Effect, unmet: Option<&Ground>) -> Ruling {
        let Request { caller, grants, .. } = self.request;
        if effect.nature == Nature::Administers {
            return Ruling::new(Deny, Ground::Administration);
        }
        if let Some(ground) =
            self.policy.lacking(caller, &effect.permission, effect.risk).or_else(|| unmet.cloned())
        {
            return Ruling::new(Deny, ground);
        }
        match self.strictest_rule(effect) {
            Some(ruling) if ruling.decision == Deny => ruling,
            _ if caller.mode == Mode::Plan && !fits_a_plan(effect) => Ruling::new(Deny, Ground::Plan),
            Some(ruling) if ruling.decision == Ask => ruling,
            _ if caller.mode == Mode::AskAll => Ruling::new(Ask, Ground::AskAll),
            Some(allowed) => allowed,
            None if grants.iter().any(|grant| grant.covers(effect)) => Ruling::new(Allow, Ground::Grant),
            None => Ruling::new(by_table(caller.mode, effect), Ground::Table),
        }
    }

    /// An ask becomes a refusal where no one is to be asked, or where the model can do without.
    fn without_a_person(&self, ruling: Ruling, effect: &Effect) -> Ruling {
        let can_retry = effect.retry.is_some();
        match ruling.decision {
            Ask if can_retry || self.request.caller.mode == Mode::DontAsk => {
                Ruling { decision: Deny, was_ask: true, ..ruling }
            }
            _ => ruling,
        }
    }

    fn unmet_requirement(&self) -> Option<Ground> {
        let tool = self.request.declared?;
        let missing = tool.facts.iter().find(|fact| !self.request.facts.contains_key(&fact.name));
        let mut answerable =
            tool.requirements.iter().filter(|(_, it)| missing.is_none() || it.reads.facts.is_empty());
        let unmet = answerable.find_map(|(name, condition)| {
            let ground = match condition.holds(&self.variables) {
                Ok(true) => return None,
                Ok(false) => Ground::Requirement { name: name.clone() },
                Err(cause) => Ground::FailedCondition { name: name.clone(), cause },
            };
            Some(self.discreetly(condition, ground))
        });
        unmet.or_else(|| Some(self.out_of_scope(format!("the look-up of {} found nothing", missing?.name))))
    }

    /// Another's row gets the answer that a missing one does.
    fn discreetly(&self, condition: &Condition, ground: Ground) -> Ground {
        match ground {
            _ if !condition.is_about_ownership() => ground,
            Ground::FailedCondition { name, cause } => self.out_of_scope(format!("{name} failed: {cause}")),
            _ => self.out_of_scope(format!("the facts were found, and {} refuses them", ground.name())),
        }
    }

    fn ownership_requirement(&self) -> Option<&String> {
        self.request
            .declared?
            .requirements
            .iter()
            .find(|(_, it)| it.is_about_ownership())
            .map(|(name, _)| name)
    }

    fn out_of_scope(&self, cause: String) -> Ground {
        Ground::OutOfScope {
            name: self.ownership_requirement().map_or("facts", String::as_str).to_owned(),
            cause,
        }
    }

    /// Every rule is tried, so that their order cannot matter. A condition that fails denies, whatever its rule.
    fn strictest_rule(&self, effect: &Effect) -> Option<Ruling> {
        let mut approvers = Vec::new();
        let rulings = self.policy.rules.about(effect).filter_map(|rule| {
            let fit = rule.fit(effect, &self.matcher)?;
            let name = || rule.name.clone();
            let (decision, ground) =
                match rule.when.as_ref().map_or(Ok(true), |when| when.holds(&self.variables)) {
                    Ok(false) => return None,
                    Ok(true) => (
                        rule.decision,
                        Ground::Rule { name: name(), message: rule.message.clone(), inside: fit.inside },
                    ),
                    Err(cause) => (Deny, Ground::FailedCondition { name: name(), cause }),
                };
            approvers.extend((!rule.approvers.is_empty()).then(|| rule.approvers.clone()));
            // With no requirement on ownership, a deny rule may be what guards it.
            Some(
                match rule
                    .when
                    .as_ref()
                    .filter(|_| decision == Deny && self.ownership_requirement().is_none())
                {
                    Some(when) => Ruling::new(decision, self.discreetly(when, ground)),
                    None => Ruling::new(decision, ground),
                },
            )
        });
        let rank = |ruling: &Ruling| (ruling.decision, matches!(ruling.ground, Ground::OutOfScope { .. }));
        let strictest =
            rulings.reduce(|first, next| if rank(&next) > rank(&first) { next } else { first })?;
        Some(Ruling { approvers, ..strictest })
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
