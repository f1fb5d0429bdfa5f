//! Conditions, requirements and argument schemas on a tool of the policy's own.

use menshen_policy::{Axis, Effect, Mode, Permission, Risk, Target};
use serde_json::{Value, json};

use crate::world::{World, caller, compile};

const TOOL: &str = r#"
labels.stage = "prod"
roles.clerk.can = ["orders:*"]
[tools.refund]
needs = "orders:refund"
args.amount = { type = "integer", minimum = 1, maximum = 500 }
args.note = { type = "string", maxLength = 4, pattern = "^[a-z]*$", default = "" }
args.tags = { type = "array", items = { enum = ["a", "b"] }, default = [] }
args.to = { type = "object", properties.mail = { type = "string" }, required = ["mail"], default = { mail = "x" } }
require.round = "args.amount % 5 == 0"
"#;

fn answer(when: &str, args: Value) -> String {
    let policy = compile(&format!("{TOOL}[rules.r]\nallow = \"orders:refund\"\nwhen = {when:?}")).unwrap();
    let accepted = match policy.tool("refund").unwrap().accept(args.as_object().unwrap()) {
        Ok(accepted) => Value::Object(accepted.into_owned()),
        Err(fault) => return fault,
    };
    let effect = Effect {
        axis: Axis::External,
        ..Effect::new(
            Permission::parse("orders:refund").unwrap(),
            Target::name("refund"),
            Risk::High,
            "Calls {}",
        )
    };
    let verdict =
        World::new().decide(&policy, &caller("clerk", Mode::Default), "refund", &accepted, &[effect]);
    format!("{} {}", verdict.decision, verdict.ground.name())
}

#[test]
fn conditions_see_the_call_the_caller_and_the_deployment() {
    for when in [
        "args.amount + 1 == 151 && args.amount - 200 < 0",
        "args.amount < 150.5",
        "args.note == '' && args.tags.all(tag, tag != 'b') && args.to.mail.startsWith('x')",
        "user.id == 'dev' && 'clerk' in user.roles && user.attrs.team.matches('^b')",
        "agent == 'bot' && tool == 'refund' && mode == 'default' && labels.stage.upperAscii() == 'PROD'",
        "now.getHours() == 10 && now.getDayOfWeek('Asia/Tokyo') == 5 && now > timestamp('2026-01-01T00:00:00Z')",
    ] {
        assert_eq!(answer(when, json!({ "amount": 150 })), "allow r", "{when}");
        assert_eq!(answer(&format!("!({when})"), json!({ "amount": 150 })), "ask mode", "{when}");
    }
}

#[test]
fn a_condition_that_cannot_be_answered_denies() {
    for when in
        ["args.amount / 0 == 1", "user.attrs.grade > 1", "user.attrs.team", "user.attrs.team + 1 == 2"]
    {
        assert_eq!(answer(when, json!({ "amount": 5 })), "deny r", "{when}");
    }
}

#[test]
fn arguments_are_checked_without_coercion() {
    for (args, fault) in [
        (json!({ "amount": "5" }), "must be of type integer"),
        (json!({ "amount": 5.5 }), "must be of type integer"),
        (json!({ "amount": 0 }), "must be at least 1"),
        (json!({ "amount": 505 }), "must be at most 500"),
        (json!({ "amount": 5, "note": "abcde" }), "at most 4 characters"),
        (json!({ "amount": 5, "note": "A" }), "must match"),
        (json!({ "amount": 5, "tags": ["c"] }), "must be one of"),
        (json!({ "amount": 5, "to": {} }), "lacks the field `mail`"),
        (json!({ "amount": 5, "to": { "mail": "x", "cc": "y" } }), "undeclared field `cc`"),
        (json!({ "amount": 5, "extra": 1 }), "no argument `extra`"),
        (json!({}), "`amount` is missing"),
        (json!({ "amount": 7 }), "deny round"),
        (json!({ "amount": 500, "note": "abcd", "tags": ["a"] }), "allow r"),
    ] {
        let answer = answer("true", args);
        assert!(answer.contains(fault), "{answer}, not {fault}");
    }
}
