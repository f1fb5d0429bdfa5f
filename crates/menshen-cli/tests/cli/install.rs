//! `menshen install` and `uninstall`. That the real hosts obey what is installed is tested in tests/hosts.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::home::{BINARY, Home};
use crate::settings::*;

#[test]
fn a_second_run_changes_nothing_and_uninstall_leaves_no_file() {
    for (host, file) in HOSTS {
        let home = Home::with(host);
        let installed = home.read(file);
        home.says(&format!("install {host}"), 0, "already");
        assert_eq!(home.read(file), installed);
        home.says(&format!("uninstall {host}"), 0, "Removed");
        home.says(&format!("uninstall {host}"), 0, "nothing was changed");
        assert!(!home.path(file).exists() && !home.path(CODEX_CONFIG).exists());
    }
}

#[test]
fn uninstall_gives_back_the_original_byte_for_byte() {
    let others =
        json!({ "z": "门神", "hooks": { "PreToolUse": [group("a")], "Stop": [group("b")] }, "a": 1 });
    let indented = format!("{others:#}\n");
    let originals = [
        others.to_string(),
        indented.replace("  ", "\t"),
        indented.replace('\n', "\r\n"),
        format!("\u{feff}{indented}"),
        indented,
        r#"{ "escaped": "\u00e9\/", "n": 1.50e3 }"#.to_owned(),
        "\n{\n    \"hooks\": {\"PreToolUse\": [ {\"hooks\": []} ]},\n\n    \"a\": []\n\n}\n\n".to_owned(),
    ];
    for (host, file) in HOSTS {
        for original in &originals {
            let home = Home::new();
            home.write(file, original);
            home.run(&format!("install {host}"), 0);
            assert!(home.read(file).contains(&format!("hook {host}")));
            home.run(&format!("uninstall {host}"), 0);
            assert_eq!(&home.read(file), original);
        }
    }
}

#[test]
fn new_lines_follow_the_files_indentation_and_line_endings() {
    let home = Home::new();
    home.write(CLAUDE, "{\r\n\t\"model\": \"opus\"\r\n}\r\n");
    home.run("install claude", 0);
    let text = home.read(CLAUDE);
    assert!(text.starts_with("{\r\n\t\"model\": \"opus\",\r\n\t\"hooks\": {\r\n\t\t\"PreToolUse\": [\r\n"));
    assert!(!text.replace("\r\n", "").contains('\n') && !text.contains("  "));
}

#[test]
fn comments_survive_where_the_host_accepts_them() {
    for original in [
        "// 设置\n{\n  \"a\": 1 // one, \"two\"\n  /* last */\n}\n",
        "{\n  \"hooks\": {\n    \"BeforeTool\": [\n      // none yet\n    ]\n  }\n}",
    ] {
        let home = Home::new();
        home.write(GEMINI, original);
        home.run("install gemini", 0);
        home.run("uninstall gemini", 0);
        assert_eq!(home.read(GEMINI), original);
    }
}

#[test]
fn a_file_that_the_host_cannot_read_is_left_alone_and_its_line_named() {
    for broken in
        ["{\n\"a\": 1,}", "{\n// no\n}", "{\n\"hooks\": []}", "{\"hooks\":\n{\"PreToolUse\": 1}}", "\n[]"]
    {
        let home = Home::new();
        home.write(CLAUDE, broken);
        for (args, status) in [("install claude", 2), ("uninstall claude", 2), ("doctor", 1)] {
            let text = home.run(args, status);
            assert!(text.contains(CLAUDE) && text.contains("line 2"), "{text}");
        }
        assert_eq!(home.read(CLAUDE), broken);
    }
}

#[test]
fn a_symlink_and_its_targets_mode_are_kept() {
    let home = Home::new();
    home.write("dotfiles/claude.json", "{}\n");
    fs::set_permissions(home.path("dotfiles/claude.json"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("../dotfiles/claude.json", home.path(CLAUDE)).unwrap();
    home.run("install claude", 0);
    assert!(home.read("dotfiles/claude.json").contains("hook claude"));
    home.run("uninstall claude", 0);
    assert!(home.path(CLAUDE).is_symlink());
    assert_eq!(home.read(CLAUDE), "{}\n");
    assert_eq!(home.path(CLAUDE).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_moved_binary_replaces_the_old_entry_in_its_place() {
    let mut home = Home::with("claude");
    home.edit(CLAUDE, "/hooks/PreToolUse", |list| list.as_array_mut().unwrap().push(group("mine")));
    home.move_binary("it's 门神/menshen");
    home.run("install claude", 0);
    assert!(!home.read(CLAUDE).contains(BINARY));
    assert_eq!(Path::new(&shlex::split(&home.claude_command()).unwrap()[0]), home.binary);
    assert_eq!(home.json(CLAUDE)["hooks"]["PreToolUse"].as_array().unwrap()[1..], [group("mine")]);
}

#[test]
fn uninstall_spares_neighbours_and_hooks_that_only_mention_menshen() {
    let home = Home::with("claude");
    let mine = group("echo menshen hook claude");
    home.edit(CLAUDE, "/hooks/PreToolUse/0/hooks", |list| {
        list.as_array_mut().unwrap().push(mine["hooks"][0].clone());
    });
    home.run("uninstall claude", 0);
    assert_eq!(home.json(CLAUDE), json!({ "hooks": { "PreToolUse": [mine] } }));
}

#[test]
fn the_hook_blocks_once_the_binary_is_gone() {
    let mut home = Home::new();
    home.move_binary("bin/menshen");
    home.run("install claude", 0);
    fs::remove_file(&home.binary).unwrap();
    let output =
        Command::new("sh").args(["-c", &home.claude_command()]).stdin(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("menshen doctor"));
}

#[test]
fn a_policy_is_passed_on_by_its_absolute_path_if_it_exists() {
    let home = Home::new();
    home.says("--policy p.toml install claude", 2, "no policy at p.toml");
    home.write("project/src/p.toml", "extends = \"coding\"\n");
    home.run("--policy p.toml install claude", 0);
    let words = shlex::split(&home.claude_command()).unwrap();
    assert_eq!(
        words[1..5],
        ["hook", "claude", "--policy", home.path("project/src/p.toml").to_str().unwrap()]
    );
}

#[test]
fn a_moved_config_folder_and_a_projects_root_are_found() {
    for (host, variable, moved, in_project) in [
        ("claude", "CLAUDE_CONFIG_DIR", "moved/settings.json", "project/.claude/settings.local.json"),
        ("codex", "CODEX_HOME", "moved/hooks.json", "project/.codex/hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini/settings.json", "project/.gemini/settings.json"),
        ("copilot", "COPILOT_HOME", "moved/hooks/menshen.json", "project/.github/hooks/menshen.json"),
    ] {
        let mut home = Home::new();
        home.env.push((variable, home.path("moved")));
        home.run(&format!("install {host}"), 0);
        home.run(&format!("install {host} --project"), 0);
        assert!(home.path(in_project).exists());
        home.run(&format!("uninstall {host} --project"), 0);
        assert!(home.path(moved).exists() && !home.path(in_project).exists());
    }
}

#[test]
fn uninstall_gives_back_the_original_config() {
    let config =
        "# 模型\nmodel = 'o'  # mine\n\n[hooks.state.\"x:stop:0:0\"]\nenabled = false\n\n[tui]\na = 1\n";
    for original in [config, config.trim_end(), &config.replace('\n', "\r\n"), "a = 1\n\n# end\n"] {
        let home = Home::new();
        home.write(CODEX_CONFIG, original);
        home.run("install codex", 0);
        assert_eq!(home.read(CODEX_CONFIG).matches("trusted_hash").count(), 3);
        home.run("uninstall codex", 0);
        assert_eq!(home.read(CODEX_CONFIG), original);
    }
}

#[test]
fn a_hook_that_moves_up_keeps_its_own_trust() {
    let home = Home::with("codex");
    let record = |index| {
        let file = home.path(CODEX);
        format!("[hooks.state.\"{}:pre_tool_use:{index}:0\"]\ntrusted_hash = \"mine\"", file.display())
    };
    home.edit(CODEX, "/hooks/PreToolUse", |list| list.as_array_mut().unwrap().push(group("mine")));
    home.write(CODEX_CONFIG, &(home.read(CODEX_CONFIG) + &record(1)));
    home.run("uninstall codex", 0);
    assert_eq!(home.read(CODEX_CONFIG).trim(), record(0));
}

#[test]
fn a_broken_config_stops_the_install_before_anything_is_written() {
    let home = Home::new();
    home.write(CODEX_CONFIG, "a = 1\nb = \n");
    home.says("install codex", 2, "line 2");
    assert!(!home.path(CODEX).exists());
}

#[test]
fn installing_again_keeps_the_policy_that_the_hook_was_tied_to() {
    let home = Home::new();
    home.write("team.toml", "extends = \"coding\"\n");
    home.run("install claude --policy ../../team.toml", 0);
    home.says("install claude", 0, "team.toml");
    assert!(home.claude_command().contains("team.toml"));
}
