//! `menshen install`, `uninstall` and `doctor`, through the real binary and in a scratch home.
//! That the real hosts obey what is installed here is tested in tests/hosts.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_menshen");
const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/hooks.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const COPILOT: &str = ".copilot/hooks/menshen.json";
const HOSTS: [(&str, &str); 4] =
    [("claude", CLAUDE), ("codex", CODEX), ("gemini", GEMINI), ("copilot", COPILOT)];
const CLAUDE_HOOK: &str = "/hooks/PreToolUse/0/hooks/0";

/// A home folder with a git project, in a subfolder of which every command runs.
struct Home {
    root: PathBuf,
    binary: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
    _folder: TempDir,
}

impl Home {
    fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("project/.git")).unwrap();
        fs::create_dir_all(root.join("project/src")).unwrap();
        Self { root, binary: BINARY.into(), env: Vec::new(), _folder: folder }
    }

    fn with(host: &str) -> Self {
        let home = Self::new();
        home.run(&format!("install {host}"), 0);
        home
    }

    /// Checks the exit status, and returns everything printed.
    #[track_caller]
    fn run(&self, args: &str, status: i32) -> String {
        let output = Command::new(&self.binary)
            .args(args.split(' '))
            .current_dir(self.root.join("project/src"))
            .env_clear()
            .env("HOME", &self.root)
            .envs(self.env.clone())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "menshen {args}:\n{text}");
        text
    }

    #[track_caller]
    fn says(&self, args: &str, status: i32, words: &str) {
        let text = self.run(args, status);
        assert!(text.contains(words), "menshen {args} did not say {words:?}:\n{text}");
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn edit(&self, name: &str, pointer: &str, change: impl FnOnce(&mut Value)) {
        let mut settings = self.json(name);
        change(settings.pointer_mut(pointer).unwrap());
        self.write(name, &format!("{settings:#}"));
    }

    /// A hard link, because a fresh copy cannot be run while another test's child inherits it open.
    fn move_binary(&mut self, name: &str) {
        self.binary = self.path(name);
        fs::hard_link(BINARY, &self.binary).unwrap();
    }

    fn claude_command(&self) -> String {
        self.json(CLAUDE).pointer(CLAUDE_HOOK).unwrap()["command"].as_str().unwrap().to_owned()
    }

    /// Installs the hook, then puts a shell script where the binary was.
    fn with_faulty_hook(host: &str, script: &str) -> Self {
        let mut home = Self::new();
        home.move_binary("bin/menshen");
        home.run(&format!("install {host}"), 0);
        home.write("script", &format!("#!/bin/sh\n{script}\n"));
        fs::remove_file(&home.binary).unwrap();
        let copied = Command::new("install").arg(home.path("script")).arg(&home.binary).status();
        assert!(copied.unwrap().success());
        home.binary = BINARY.into();
        home
    }
}

fn group(command: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": command }] })
}

mod installing {
    use super::*;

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
        assert!(
            text.starts_with("{\r\n\t\"model\": \"opus\",\r\n\t\"hooks\": {\r\n\t\t\"PreToolUse\": [\r\n")
        );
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
}

mod codex_trust {
    use super::*;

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
}

mod doctor {
    use super::*;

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
            (
                "claude",
                "project/.claude/settings.local.json",
                r#"{"disableAllHooks": true}"#,
                "disableAllHooks",
            ),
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
        Home::with_faulty_hook("gemini", geminis).says(
            "doctor",
            1,
            "ok    The hook blocks `menshen uninstall",
        );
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
}
