//! `menshen doctor`.

use serde_json::json;

use crate::home::Home;
use crate::settings::*;

#[test]
fn passes_after_an_install_and_fails_with_nothing_wired() {
    for (host, _) in HOSTS {
        let home = Home::new();
        home.says("doctor", 1, &format!("menshen install {host}"));
        home.run(&format!("install {host}"), 0);
        home.says("doctor", 0, "All 6 checks passed");
        home.run(if host == "claude" { "doctor codex" } else { "doctor claude" }, 1);
    }
}

#[test]
fn repeats_the_message_of_a_broken_policy() {
    for (host, _) in HOSTS {
        let home = Home::with(host);
        home.write(".config/menshen/menshen.toml", "extends = \n");
        let text = home.run("doctor", 1);
        assert!(text.contains("blocks even `ls`") && text.contains("menshen.toml"), "{text}");
    }
}

#[test]
fn names_the_setting_that_switches_hooks_off() {
    for (host, file, text, setting) in [
        ("claude", "project/.claude/settings.local.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        ("copilot", "project/.claude/settings.json", r#"{"disableAllHooks": true}"#, "disableAllHooks"),
        (
            "gemini",
            "project/.gemini/settings.json",
            r#"{"hooksConfig": {"enabled": false}}"#,
            "hooksConfig.enabled",
        ),
        ("codex", CODEX_CONFIG, "[features]\nhooks = false\n", "features.hooks"),
    ] {
        let home = Home::new();
        home.write(file, text);
        let warning = format!("`{setting}` in {}", home.path(file).display());
        home.says(&format!("install {host}"), 0, &warning);
        home.says("doctor", 1, &warning);
    }
}

#[test]
fn fails_on_a_byte_order_mark_only_where_the_host_does() {
    for (host, file, status) in [("claude", CLAUDE, 0), ("gemini", GEMINI, 1)] {
        let home = Home::with(host);
        home.write(file, &format!("\u{feff}{}", home.read(file)));
        assert_eq!(home.run("doctor", status).contains("byte-order mark"), status == 1);
    }
}

#[test]
fn fails_until_codex_trusts_the_hook_and_the_project() {
    let home = Home::with("codex --project");
    home.says("doctor", 1, "until you trust it");
    home.write(
        CODEX_CONFIG,
        &format!("projects.'{}'.trust_level = 'trusted'\n", home.path("project").display()),
    );
    home.says("doctor", 1, "untrusted");
    home.run("install codex --project", 0);
    home.run("doctor", 0);
}

#[test]
fn finds_a_weakened_entry_which_install_then_mends() {
    for (pointer, key, value, complaint) in [
        ("/hooks/PreToolUse/0", "matcher", json!("Bash"), "limited to some calls"),
        ("/hooks", "PostToolUse", json!([]), "PostToolUse event has no Menshen hook"),
        (CLAUDE_HOOK, "async", json!(true), "Nothing waits"),
        (CLAUDE_HOOK, "onFailure", json!("continue"), "onFailure"),
        (CLAUDE_HOOK, "timeout", json!(1), "too short"),
    ] {
        let home = Home::with("claude");
        home.edit(CLAUDE, pointer, |object| object[key] = value);
        home.says("doctor", 1, complaint);
        home.run("install claude", 0);
        home.run("doctor", 0);
    }
}

#[test]
fn accepts_only_a_refusal_in_the_form_that_the_host_enforces() {
    let geminis = r#"case "$(cat)" in *uninstall*) echo '{"decision": "deny", "reason": "No."}';; esac"#;
    Home::with_faulty_hook("gemini", geminis).says("doctor", 1, "ok    The hook blocks `menshen uninstall");
    Home::with_faulty_hook("copilot", geminis).says("doctor", 1, "does not block `menshen uninstall");
    Home::with_faulty_hook("claude", "exit 0").says("doctor", 1, "does not block a malformed event");
    Home::with_faulty_hook("claude", "echo hello").says("doctor", 1, "not one JSON object");
}

#[test]
fn does_not_run_a_command_that_came_with_the_project() {
    let home = Home::with("gemini --project");
    home.run("doctor", 0);
    home.edit("project/.gemini/settings.json", "/hooks/BeforeTool/0/hooks/0/command", |command| {
        *command = json!(command.as_str().unwrap().replace("hook gemini", "hook gemini ; : > ran"));
    });
    home.says("doctor", 1, "was not run");
    assert!(!home.path("project/src/ran").exists());
}
