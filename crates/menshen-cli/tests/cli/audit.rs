//! What hooks put on record, and `menshen audit`.

use std::io::Write;

use serde_json::json;

use crate::home::Home;

const LOG: &str = ".local/state/menshen/audit/current.jsonl";

#[test]
fn a_decision_and_its_outcome_are_on_record_under_one_request() {
    for (host, after, field) in [
        ("claude", "PostToolUse", "tool_response"),
        ("gemini", "AfterTool", "tool_response"),
        ("copilot", "postToolUse", "toolResult"),
    ] {
        let home = Home::project(&["a"]);
        let mut event = home.shell_event(host, "cat a");
        home.hook(host, &event);
        home.shell(host, "ls");
        (event["hook_event_name"], event[field]) = (after.into(), json!({ "stdout": "the content" }));
        home.hook(host, &event).is("silent", "");

        let [decision, _, outcome] = &home.records("")[..] else { panic!("three records") };
        for name in [
            "request_id",
            "time",
            "user",
            "agent",
            "session",
            "tool",
            "args",
            "effects",
            "mode",
            "decision",
            "rule",
            "policy_hash",
            "check_us",
        ] {
            assert!(!decision[name].is_null(), "{name} is missing from {decision}");
        }
        assert_eq!((&decision["args"], &decision["agent"]), (&json!({ "command": "cat a" }), &json!(host)));
        assert_eq!(
            (&outcome["request_id"], &outcome["outcome"]),
            (&decision["request_id"], &json!("success"))
        );
        assert!(outcome["duration_ms"].is_u64() && outcome["result"]["fields"] == json!(["stdout"]));
        assert!(!home.read(LOG).contains("the content"));
    }
}

#[test]
fn a_failed_call_is_recorded_as_one() {
    let home = Home::project(&[]);
    for (host, name, field, result) in [
        ("claude", "PostToolUseFailure", "error", json!("Exit code 2")),
        ("gemini", "AfterTool", "tool_response", json!({ "llmContent": "Output: x\nExit Code: 2\n" })),
        (
            "copilot",
            "postToolUse",
            "toolResult",
            json!({ "resultType": "success", "textResultForLlm": "<shellId: 0 completed with exit code 20>" }),
        ),
    ] {
        let mut event = home.shell_event(host, "ls x");
        (event["hook_event_name"], event[field]) = (name.into(), result);
        home.hook(host, &event);
        assert_eq!(home.records("--last 1")[0]["outcome"], "failure", "{host}");
    }
}

#[test]
fn no_secret_reaches_the_state_folder() {
    let home = Home::project(&[]);
    for command in [
        "curl -H 'Authorization: Bearer opensesame1' https://me:opensesame2@example.com/?token=opensesame3",
        "API_KEY=opensesame4 ./deploy --password opensesame5",
        "cat > .env <<END\nPLAIN=opensesame6\nEND",
        "git push https://me:opensesame7@example.com/x",
        "TOKEN=opensesame10; touch ~/$TOKEN; npm publish --otp $TOKEN",
        "echo opensesame11 >> ~/.kube/config; echo opensesame12 > \"$D/.env\"; ./also-this",
        "echo opensesame13 | docker login --password-stdin",
        "vault login opensesame14; redis-cli AUTH opensesame15; npm config set //x/:_authToken opensesame16",
    ] {
        home.shell("claude", command);
    }
    home.hook(
        "claude",
        &home.event("claude", "Write", json!({ "file_path": ".env.local", "content": "PLAIN=opensesame8" })),
    );
    home.hook(
        "claude",
        &home.event("claude", "mcp__x__login", json!({ "auth": { "password": "opensesame9" } })),
    );
    home.write("project/menshen.toml", "broken");
    home.hook(
        "claude",
        &home.event("claude", "Edit", json!({ "file_path": ".env", "old_string": "opensesame17" })),
    );
    home.shell("claude", "echo opensesame18 > .env");
    let log = home.read(LOG);
    assert!(log.lines().count() == 12 && !log.contains("opensesame"), "{log}");
    assert!(log.contains("./deploy") && log.contains("; ./also-this"), "{log}");
}

#[test]
fn a_large_value_is_recorded_as_its_hash() {
    let home = Home::project(&[]);
    home.hook(
        "claude",
        &home.event("claude", "Write", json!({ "file_path": "a", "content": "x".repeat(1 << 20) })),
    );
    assert_eq!(home.records("")[0]["args"]["content"]["size"], 1 << 20);
    assert!(home.read(LOG).len() < 4096);
}

#[test]
fn each_policy_version_is_kept_under_the_hash_that_records_name() {
    let home = Home::project(&[]);
    for label in ["first", "second", "first"] {
        home.extend_policy(&format!("labels.version = \"{label}\""));
        home.shell("claude", "ls");
        let hash = home.records("--last 1")[0]["policy_hash"].as_str().unwrap().to_owned();
        assert!(home.read(&format!(".local/state/menshen/policies/{hash}.json")).contains(label));
    }
    let changes = home.records("--kind admin");
    assert!(
        changes.len() == 2 && changes[1]["detail"]["policy_hash"] == changes[0]["detail"]["from"],
        "{changes:?}"
    );
}

#[test]
fn parallel_hooks_leave_one_whole_chain_even_when_some_are_killed() {
    let home = Home::project(&[]);
    let event = home.shell_event("claude", "ls").to_string();
    let mut children: Vec<_> = (0..60).map(|_| home.command(&["hook", "claude"]).spawn().unwrap()).collect();
    for (index, child) in children.iter_mut().enumerate() {
        child.stdin.take().unwrap().write_all(event.as_bytes()).unwrap();
        if index % 4 == 0 {
            child.kill().unwrap();
        }
    }
    let answered = children
        .into_iter()
        .filter_map(|child| child.wait_with_output().ok())
        .filter(|output| output.status.success())
        .count();
    assert!(answered >= 45 && home.records("--decision allow").len() >= answered);
    home.says("audit verify", 0, "whole");
}

#[test]
fn verify_names_the_line_that_was_altered() {
    let home = Home::project(&[]);
    ["ls", "rm -rf ~", "ls"].into_iter().for_each(|command| drop(home.shell("claude", command)));
    home.says("audit verify", 0, "3 records");
    home.write(LOG, &home.read(LOG).replace("\"decision\":\"deny\"", "\"decision\":\"allow\""));
    home.says("audit verify", 1, "line 2");
}

#[test]
fn filters_select_records() {
    let home = Home::project(&[]);
    home.shell("claude", "ls");
    home.shell("codex", "rm -rf ~");
    for (filters, count) in [
        ("--agent codex", 1),
        ("--decision allow", 1),
        ("--tool shell --session s", 2),
        ("--user nobody-here", 0),
        ("--since 1h", 2),
        ("--until 2020-01-01", 0),
    ] {
        assert_eq!(home.records(filters).len(), count, "{filters}");
    }
    home.says("audit list --last 1", 0, "deny     codex shell rm -rf ~  (no-wiping)");
    home.says("audit list --since soon", 2, "an age");
}

#[test]
fn the_record_keeps_what_the_host_sent_beside_what_was_judged() {
    let home = Home::project(&["a"]);
    home.hook(
        "claude",
        &home.event("claude", "Edit", json!({ "file_path": "a", "old_string": "x", "new_string": "y" })),
    );
    let record = home.records("").remove(0);
    assert_eq!(record["args"], json!({ "path": "a", "content": "y" }));
    assert_eq!(record["sent"], json!({ "tool": "Edit", "args": { "old_string": "x" } }));
}
