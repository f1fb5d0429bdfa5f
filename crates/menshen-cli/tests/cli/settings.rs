//! Hosts' settings files in a scratch home, for the tests of `install` and `doctor`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::home::{BINARY, Home};

pub const CLAUDE: &str = ".claude/settings.json";
pub const CODEX: &str = ".codex/hooks.json";
pub const CODEX_CONFIG: &str = ".codex/config.toml";
pub const GEMINI: &str = ".gemini/settings.json";
pub const COPILOT: &str = ".copilot/hooks/menshen.json";
pub const HOSTS: [(&str, &str); 4] =
    [("claude", CLAUDE), ("codex", CODEX), ("gemini", GEMINI), ("copilot", COPILOT)];
pub const CLAUDE_HOOK: &str = "/hooks/PreToolUse/0/hooks/0";

impl Home {
    pub fn with(host: &str) -> Self {
        let home = Self::new();
        home.run(&format!("install {host}"), 0);
        home
    }

    pub fn edit(&self, name: &str, pointer: &str, change: impl FnOnce(&mut Value)) {
        let mut settings = self.json(name);
        change(settings.pointer_mut(pointer).unwrap());
        self.write(name, &format!("{settings:#}"));
    }

    /// A hard link, because a fresh copy cannot be run while another test's child inherits it open.
    pub fn move_binary(&mut self, name: &str) {
        self.binary = self.path(name);
        fs::hard_link(BINARY, &self.binary).unwrap();
    }

    pub fn claude_command(&self) -> String {
        self.json(CLAUDE).pointer(CLAUDE_HOOK).unwrap()["command"].as_str().unwrap().to_owned()
    }

    /// Installs the hook, then puts a shell script where the binary was.
    pub fn with_faulty_hook(host: &str, script: &str) -> Self {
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

pub fn group(command: &str) -> Value {
    json!({ "hooks": [{ "type": "command", "command": command }] })
}
