//! `menshen check`.

use serde_json::{Value, json};

use crate::home::{Home, json_lines};

#[test]
fn the_exit_status_is_the_decision() {
    let home = Home::project(&["a"]);
    home.run("check --shell ls", 0);
    home.run("check --shell 'rm -rf ~'", 1);
    home.says("check --shell ls --mode sloppy", 2, "acceptEdits");
    home.says("check read_file '[1]'", 2, "not a JSON object");
    home.run("check --shell 'rm a'", 3);
}

#[test]
fn json_has_the_decision_rule_reason_and_effects() {
    let home = Home::project(&["src/old.py"]);
    let verdict: Value = serde_json::from_str(&home.run("check --json --shell 'rm src/old.py'", 3)).unwrap();
    let effect = json!({ "permission": "file:delete", "target": home.path("project/src/old.py"), "axis": "edit", "risk": "medium" });
    assert_eq!(
        verdict,
        json!({ "decision": "ask", "rule": "mode", "reason": "Deletes src/old.py.", "effects": [effect] })
    );
}

#[test]
fn a_person_sees_each_cause_underlined_and_what_would_change_the_answer() {
    let text = Home::project(&["说明.md", "b"]).run("check --shell 'cat 说明.md && rm b'", 3);
    let underlined = "  cat 说明.md && rm b\n      ^^^^^^^ file:read 说明.md, low risk: allow\n                    ^ file:delete b, medium risk: ask\n";
    assert!(text.starts_with("ask  (rule: mode)\n") && text.contains(underlined), "{text}");
    assert!(
        text.contains("The mode acceptEdits allows it.") && text.contains("allow = \"file:delete\""),
        "{text}"
    );
}

#[test]
fn a_command_cannot_act_on_the_terminal_that_shows_it() {
    let home = Home::project(&[]);
    let command = "touch '\x1b[2J\u{202e}x' '\r'";
    home.shell("claude", command);
    for output in [home.output(&["check", "--shell", command], b""), home.output(&["audit", "list"], b"")] {
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.contains("\\u{1b}[2J") && !text.contains(['\x1b', '\r', '\u{202e}']), "{text:?}");
    }
}

#[test]
fn a_dry_run_leaves_no_state() {
    let home = Home::project(&["a"]);
    home.run("check --shell 'rm a'", 3);
    assert!(!home.root.join(".local").exists());
}

#[test]
fn a_batch_keeps_one_verdict_for_each_line_that_it_cannot_read() {
    let call = r#"{"tool": "read_file", "args": {"path": "a"}}"#;
    let input = [format!("\u{feff}{call}\r\n\nnot json\n").as_bytes(), b"\xff\n", call.as_bytes()].concat();
    let output = Home::project(&[]).output(&["check", "--batch"], &input);
    let verdicts = json_lines(&output.stdout);
    assert_eq!(
        verdicts.iter().map(|verdict| &verdict["decision"]).collect::<Vec<_>>(),
        ["allow", "deny", "deny", "allow"]
    );
    assert!(verdicts[1]["reason"].as_str().unwrap().contains("Line 3") && output.status.success());
}

#[test]
fn one_rule_holds_for_every_tool_that_has_the_effect() {
    let home = Home::project(&["ledger/a.txt"]);
    home.extend_policy("[rules.ledger]\ndeny = \"file:*\"\ntarget = \"ledger\"");
    for call in [
        r#"read_file '{"path": "src/../ledger/a.txt"}'"#,
        r#"write_file '{"path": "ledger/new.txt"}'"#,
        r#"delete_file '{"path": "."}'"#,
        r#"search_files '{"path": "."}'"#,
        r#"apply_patch '{"patch": "*** Begin Patch\n*** Update File: b\n*** Move to: ledger/b\n*** End Patch"}'"#,
        &format!(r#"fetch '{{"url": "file://{}"}}'"#, home.path("project/ledger/a.txt").display()),
    ] {
        home.says(&format!("check {call}"), 1, "rule: ledger");
    }
    home.run(r#"check read_file '{"path": "src/a.txt"}'"#, 0);
}

#[test]
fn arguments_must_fit_a_declared_tool() {
    let home = Home::project(&[]);
    home.says("check read_fiel '{}'", 1, "did you mean `read_file`?");
    home.says("check read_file '{}'", 1, "`path` is missing");
    home.says(r#"check read_file '{"path": 1}'"#, 1, "must be of type string");
    home.says(r#"check read_file '{"path": "a", "mode": "bypassPermissions"}'"#, 1, "no argument `mode`");
}

#[test]
fn built_in_roles_hold_what_their_names_say() {
    let home = Home::project(&["a"]);
    let commands = ["cat a", "touch a", "make", "rm a", "git clean -f", "sudo ls"];
    for (role, answers) in [
        ("visitor", ["allow", "deny role", "deny role", "deny role", "deny role", "deny role"]),
        ("developer", ["allow", "allow", "allow", "deny role", "deny role", "deny role"]),
        ("admin", ["allow", "allow", "allow", "allow", "ask", "allow"]),
    ] {
        home.expect(
            &format!("--mode bypassPermissions --role {role}"),
            &commands.into_iter().zip(answers).collect::<Vec<_>>(),
        );
    }
    home.says("check --shell ls --role amdin", 2, "did you mean `admin`?");
}

#[test]
fn an_unknown_user_can_do_nothing() {
    let mut home = Home::project(&[]);
    home.expect("--as nobody-here", &[("true", "deny unauthenticated")]);
    home.env.push(("MENSHEN_USER", "nobody-here".into()));
    home.shell("claude", "ls").is("deny", "nobody-here is unknown or disabled");
}

#[test]
fn dont_ask_refuses_what_would_ask_and_ask_all_confirms_every_step() {
    let home = Home::project(&["a"]);
    home.expect("--mode dontAsk", &[("cat a", "allow"), ("rm a", "deny mode")]);
    home.expect("--mode askAll", &[("cat a", "ask"), ("true", "ask"), ("rm -rf ~", "deny")]);
}
