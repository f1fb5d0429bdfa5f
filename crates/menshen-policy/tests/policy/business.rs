//! What business tools add to a policy: the helpers in conditions, money, facts, approvers, and their mistakes.

use menshen_policy::{Decision, Effect, Mode, Permission, Request, Risk, Target, Verdict, decide};
use serde_json::{Value, json};

use crate::world::{World, caller, compile};

const TOOL: &str = r#"roles.clerk.can = ["a:b"]
databases.d.url_env = "D_URL"
[tools.t]
needs = "a:b"
args.x = {}
"#;
const FACT: &str = "facts.row = { database = 'd', sql = 'select owner, total from r where id = :x' }\n";

fn verdict(tables: &str, x: Value, facts: Value) -> Verdict {
    let (policy, world) = (compile(&format!("{TOOL}{tables}")).unwrap(), World::new());
    let (caller, args) = (caller("clerk", Mode::Default), json!({ "x": x, "me": "dev" }));
    let (args, facts) = (args.as_object().unwrap(), facts.as_object().unwrap());
    let request =
        Request { caller: &caller, tool: "t", declared: policy.tool("t"), args, facts, grants: &[], now: 0 };
    let effect = Effect::new(Permission::parse("a:b").unwrap(), Target::name("t"), Risk::High, "Calls {}");
    decide(&policy, &policy.places(&world.layout, &world.files), &request, vec![effect])
}

/// `None` where the condition refuses to say.
fn holds(condition: &str, x: impl Into<Value>) -> Option<bool> {
    match verdict(&format!("[rules.r]\nallow = 'a:b'\nwhen = {condition:?}"), x.into(), json!({})).decision {
        Decision::Deny => None,
        decision => Some(decision == Decision::Allow),
    }
}

fn sorts(condition: &str, [inside, outside, unclear]: [&[&str]; 3]) {
    for (texts, expected) in [(inside, Some(true)), (outside, Some(false)), (unclear, None)] {
        texts.iter().for_each(|text| assert_eq!(holds(condition, *text), expected, "{condition}: {text}"));
    }
}

#[test]
fn every_mail_address_must_be_within_the_domain() {
    sorts(
        "mailWithin(args.x, ['shop.example', '*.eu.example', 'pat@other.example'])",
        [
            &["a@shop.example", "A+b@SHOP.example; \"Lee, Ann\" <c@de.eu.example>,", "pat@other.example", ""],
            &[
                "a@other.example,b@shop.example",
                "a@evilshop.example",
                "a@shop.example.evil.example",
                "a@x.shop.example",
                "a@eu.example",
            ],
            &[
                "a@other.example b@shop.example",
                "a@other.example@shop.example",
                "\"a@other.example\"@shop.example",
                "a@other.example <b@shop.example>",
                "b@shop.example\nBcc: a@other.example",
                "a%other.example@shop.example",
                "a@ѕhop.example",
                "a@[10.0.0.1]",
                "root",
                "b@shop.example(a@other.example)",
                "=?utf-8?q?a=40x?=@shop.example",
            ],
        ],
    );
    let both = "mailWithin([args.x.to, args.x.cc], 'shop.example')";
    assert_eq!(holds(both, json!({ "to": "a@shop.example", "cc": ["b@shop.example"] })), Some(true));
    assert_eq!(
        holds(both, json!({ "to": "a@shop.example", "cc": ["b@shop.example", "c@other.example"] })),
        Some(false)
    );
    assert_eq!(holds(both, json!({ "to": "a@shop.example", "cc": 7 })), None);
    assert_eq!(holds("mailReaches(args.x, 'other.example')", "b@shop.example, a@other.example"), Some(true));
}

#[test]
fn a_url_is_within_a_host_or_a_folder_as_a_client_would_read_it() {
    sorts(
        "urlWithin(args.x, ['*.shop.example', 'https://api.example/v1/'])",
        [
            &[
                "http://A.Shop.Example.:8080/x",
                "https://api.example:443/v1",
                "https://api.example/v1/a/../b?c=/../",
            ],
            &[
                "https://a.shop.example.evil.example/",
                "https://evil.example/a.shop.example",
                "https://evil.example#.shop.example",
                "http://api.example/v1/",
                "https://api.example:444/v1/",
                "https://api.example/v10",
                "https://api.example/v1/%2e%2e/admin",
            ],
            &[
                "https://a.shop.example@evil.example/",
                "https://a.shop.example\\@evil.example/",
                "file:///etc/passwd",
                "a.shop.example",
                "https://api.example/v1/..%2fadmin",
                "https://a.shop.\nexample/",
                "https:///a.shop.example",
                "https://evil。shop.example/",
            ],
        ],
    );
    assert_eq!(holds("urlReaches(args.x, '127.0.0.1')", "http://0x7f.1/"), Some(true));
}

#[test]
fn a_path_is_within_a_folder_by_whole_names() {
    sorts(
        "pathWithin(args.x, '/srv/files/' + user.id)",
        [
            &["/srv/files/dev", "/srv//files/./dev/a/../b"],
            &["/srv/files/devil", "/srv/files/dev/../ann/a"],
            &["srv/files/dev/a", "/srv/files/dev/..\\ann", "/../srv/files/dev", "~/a", "/srv/files/dev/a\0"],
        ],
    );
}

#[test]
fn money_adds_up_as_decimals_do() {
    for condition in [
        "19.99 - args.x == 10",
        "args.x + 1 == 10.99",
        "args.x * 3 == 29.97",
        "[1, 2].map(n, n + args.x)[1] == 11.99",
    ] {
        assert_eq!(holds(condition, 9.99), Some(true), "{condition}");
    }
    assert_eq!(holds("args.x + 1 > 0", i64::MAX), None);
    assert_eq!(holds("args.x + 0.5 > 1000", 1e300), Some(true));
}

#[test]
fn no_answer_tells_of_anothers_row() {
    let guards = [
        "bind.me = 'user.id'\nrequire.a-total = 'row.total > 5'\nrequire.own = 'row.owner == args.me'",
        "require.a-total = 'row.total > 5'\nrequire.z-own = 'row.owner == user.id'",
        "[rules.a]\ndeny = 'a:b'\nwhen = 'row.total < 5'\n[rules.z]\ndeny = 'a:b'\nwhen = 'row.owner != user.id'",
    ];
    for guard in guards {
        let shown = |facts| json!(verdict(&format!("{FACT}{guard}"), 1.into(), facts));
        for total in [json!(1), json!(9), Value::Null] {
            assert_eq!(
                shown(json!({ "row": { "owner": "other", "total": total } })),
                shown(json!({})),
                "{guard}"
            );
        }
        assert_eq!(shown(json!({ "row": { "owner": "dev", "total": 9 } }))["decision"], "ask");
        assert_ne!(shown(json!({ "row": { "owner": "dev", "total": 1 } })), shown(json!({})));
    }
}

#[test]
fn every_ask_rules_approvers_count_whichever_decides() {
    let rules = "[rules.a]\nask = 'a:b'\n[rules.b]\nask = '*'\napprovers = 'admin'\n[rules.c]\nask = 'a:*'\ntarget = 'T'\napprovers = 'clerk'";
    assert_eq!(verdict(rules, 1.into(), json!({})).approvers(), [["admin"], ["clerk"]]);
}

#[test]
fn an_amount_that_is_negative_or_past_its_limit_denies() {
    let limit = "[limits.l]\ntools = 't'\nper = 'user'\nsum = 'args.x'\nmax = 0.3\nwindow = '1d'";
    let decisions = [json!(0.3), json!(0.31), json!(-1), json!(1e300), json!("0.1")]
        .map(|x| verdict(limit, x, json!({})).decision);
    assert_eq!(decisions, [Decision::Ask, Decision::Deny, Decision::Deny, Decision::Deny, Decision::Deny]);
}

#[test]
fn each_mistake_is_shown_at_its_line() {
    let limit = |keys: &str| format!("[limits.l]\nper = 'user'\nmax = 1\n{keys}");
    for (tables, words) in [
        (format!("{FACT}require.r = 'rwo.owner == user.id'"), "did you mean `row`?"),
        (format!("{FACT}require.r = 'row.ownr == user.id'"), "did you mean `owner`?"),
        (
            format!("{FACT}[tools.u]\nneeds = 'a:b'\n[rules.r]\ndeny = 'a:b'\nwhen = 'row.total > 1'"),
            "`u`, which has no fact",
        ),
        (FACT.replace("facts.row", "facts.user"), "cannot be a fact's name"),
        (FACT.replace(":x", ":y"), "unknown argument `y`"),
        (FACT.replace(":x", "$1"), "bound by name"),
        (FACT.replace(":x", ":x; drop table r"), "one statement"),
        (FACT.replace("'d'", "'e'"), "unknown database"),
        ("run.url = 'https://{x}.example/'".to_owned(), "a fixed host"),
        ("run.url = 'https://a:pw@api.example/'".to_owned(), "holds no credential"),
        ("bind.me = 'args.x'".to_owned(), "unknown argument"),
        ("bind.me = 'user.region'".to_owned(), "user.attrs.region"),
        ("returns = ['phone']\nmask.phnoe = 'last4'".to_owned(), "did you mean `phone`?"),
        (
            "run = { database = 'd', sql = 'select phone from r' }\nmask.phnoe = 'all'".to_owned(),
            "did you mean `phone`?",
        ),
        ("mask.phone = 'last5'".to_owned(), "did you mean `last4`?"),
        ("require.r = 'mailWithin(args.x)'".to_owned(), "takes two values"),
        ("[databases.e]\nurl_env = 'postgres://a:pw@db/x'".to_owned(), "not its value"),
        ("[rules.r]\nask = 'a:b'\napprovers = 'clerks'".to_owned(), "did you mean `clerk`?"),
        ("[rules.r]\nallow = 'a:b'\napprovers = 'clerk'".to_owned(), "go with `ask`"),
        (limit("window = '1h'\ntools = 'tt'"), "unknown tool"),
        (limit("tools = 't'\nwindow = 'daily'"), "not a length of time"),
        (limit("tools = 't'\nwindow = '1h'\nsum = 'args.y'"), "unknown argument"),
        ("[oidc.p]\naudience = 'a'\nagents = []\nissuer = 'http://login.example'".to_owned(), "over https"),
    ] {
        let text = format!("{TOOL}{tables}");
        let error = compile(&text).expect_err(&tables).to_string();
        assert!(
            error.starts_with(&format!("menshen.toml:{}:", text.lines().count())) && error.contains(words),
            "{tables}\n{error}"
        );
    }
}
