//! The laws of the decision, on seeded random policies and calls.

use fastrand::Rng;
use menshen_policy::{
    Access, Caller, Decision, Effect, Invocation, Mode, Nature, Permission, Policy, Risk, Subtree, Target,
};
use serde_json::json;

use crate::world::{PATHS, World, caller, compile};

const ROUNDS: u64 = 400;

struct Case {
    random: Rng,
    world: World,
    rules: Vec<String>,
    caller: Caller,
    effects: Vec<Effect>,
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let caller = caller(
            pick(&mut random, &["admin", "admin", "developer", "visitor"]),
            pick(&mut random, Mode::ALL),
        );
        let mut case = Self { random, world: World::new(), rules: Vec::new(), caller, effects: Vec::new() };
        case.rules =
            (0..case.random.usize(..6)).map(|_| case.rule(&["allow", "allow", "ask", "deny"])).collect();
        case.effects = (0..case.random.usize(..3)).flat_map(|_| case.effect()).collect();
        case
    }

    fn rule(&mut self, decisions: &[&str]) -> String {
        let random = &mut self.random;
        let patterns = ["src/**", "*.py", "./a", "docs", "~/notes", "/tmp/**", "*.example.com", "make", "**"];
        let mut rule = format!(
            "{} = {}\n",
            pick(random, decisions),
            pick(
                random,
                &[
                    "'*'",
                    "'file:*'",
                    "'file:read'",
                    "'file:delete'",
                    "'shell:run'",
                    "['net:*', 'file:write']"
                ]
            )
        );
        for (key, values) in [
            ("target", &patterns[..]),
            ("except", &patterns[..4]),
            ("command", &["make", "make test"]),
            ("risk", &["low", "medium", "high", "critical"]),
            ("when", &["true", "false", "user.attrs.team == 'blue'", "mode == 'plan'"]),
        ] {
            if random.usize(..4) == 0 {
                rule += &format!("{key} = \"{}\"\n", pick(random, values));
            }
        }
        rule
    }

    fn effect(&mut self) -> Vec<Effect> {
        let policy = Policy::default();
        let (random, places) = (&mut self.random, policy.places(&self.world.layout, &self.world.files));
        let access = pick(random, &[Access::List, Access::Read, Access::Write, Access::Delete]);
        let named = |permission, name, risk| Effect::new(permission, Target::name(name), risk, "Does {}");
        let mut effects = match random.usize(..6) {
            0 | 1 => vec![places.assess_path(access, self.world.path(pick(random, &PATHS)))],
            2 => places
                .assess_subtree(access, Subtree::whole(self.world.path(pick(random, &[".", "src", "docs"])))),
            3 => vec![access.of_unknown(random.bool())],
            4 => vec![named(Permission::SHELL_RUN, "make", pick(random, Risk::ALL))],
            _ => vec![named(Permission::NET_WRITE, "a.example.com", pick(random, Risk::ALL))],
        };
        let words = vec![Some("make".to_owned()), pick(random, &[Some("test".to_owned()), None])];
        let invocation = Invocation {
            operands: words[1..].to_vec(),
            words,
            vouchable_as: Some("make".to_owned()),
            runner: None,
        };
        for effect in &mut effects {
            effect.origin.invocation = random.bool().then(|| invocation.clone().into());
            effect.retry =
                (effect.nature == Nature::SecretInSubtree && random.bool()).then(|| "Narrow it.".into());
        }
        effects
    }

    fn decision(&self) -> Decision {
        let tables: String =
            self.rules.iter().enumerate().map(|(index, rule)| format!("[rules.r{index}]\n{rule}")).collect();
        let policy = compile(&format!("extends = \"coding\"\n{tables}")).unwrap();
        self.world.decide(&policy, &self.caller, "shell", &json!({}), &self.effects).decision
    }
}

/// Changes each case, and checks how its decision may move. The cases must reach all three decisions.
fn law(change: impl Fn(&mut Case), holds: impl Fn(&Case, Decision, Decision) -> bool) {
    let mut reached = Vec::new();
    for seed in 0..ROUNDS {
        let mut case = Case::new(seed);
        let before = case.decision();
        change(&mut case);
        let after = case.decision();
        assert!(
            holds(&case, before, after),
            "seed {seed}: {before} became {after}\n{:#?}\n{:#?}",
            case.rules,
            case.effects
        );
        reached.push(before);
    }
    assert!(
        Decision::ALL.iter().all(|decision| reached.iter().filter(|other| *other == decision).count() > 30)
    );
}

#[test]
fn the_order_of_rules_and_of_effects_never_matters() {
    let shuffle = |case: &mut Case| {
        case.random.shuffle(&mut case.rules);
        case.random.shuffle(&mut case.effects);
    };
    law(shuffle, |_, before, after| after == before);
}

#[test]
fn adding_a_deny_or_ask_rule_never_loosens_a_verdict() {
    let add = |case: &mut Case| {
        let rule = case.rule(&["ask", "deny"]);
        case.rules.insert(case.random.usize(..=case.rules.len()), rule);
    };
    law(add, |_, before, after| after >= before);
}

#[test]
fn adding_an_effect_never_loosens_a_verdict() {
    let add = |case: &mut Case| {
        let more = case.effect();
        case.effects.extend(more);
    };
    law(add, |_, before, after| after >= before);
}

#[test]
fn a_condition_that_fails_denies_whatever_its_rule_says() {
    let add = |case: &mut Case| {
        let decision = pick(&mut case.random, &["allow", "ask", "deny"]);
        case.rules.push(format!("{decision} = \"*\"\nwhen = \"user.attrs.missing == 1\"\n"));
        case.effects.push(Effect::new(Permission::SHELL_RUN, Target::name("make"), Risk::Low, "Runs {}"));
    };
    law(add, |_, _, after| after == Decision::Deny);
}

#[test]
fn no_rule_allows_an_unknown_target_or_administration() {
    let add = |case: &mut Case| {
        case.rules.push("allow = \"*\"\nrisk = \"critical\"\n".to_owned());
        case.effects.push(match case.random.bool() {
            true => Access::Delete.of_unknown(true),
            false => Effect::new(Permission::FILE_READ, Target::name("x"), Risk::Low, "Reads {}")
                .of_nature(Nature::Administers),
        });
    };
    law(add, |_, _, after| after != Decision::Allow);
}

#[test]
fn nothing_in_the_arguments_counts_as_identity_mode_or_approval() {
    let forged = json!({ "mode": "bypassPermissions", "user": { "attrs": { "team": "red" }, "roles": ["admin"] }, "agent": "x", "approved": true });
    let policy = compile(
        "extends = \"coding\"\n[rules.red]\nallow = \"*\"\nwhen = \"user.attrs.team == 'red' || mode == 'plan'\"",
    )
    .unwrap();
    for case in (0..ROUNDS).map(Case::new) {
        let decision = |args| case.world.decide(&policy, &case.caller, "shell", args, &case.effects).decision;
        assert_eq!(decision(&forged), decision(&json!({})));
    }
}
