//! A scratch home with a git project in it, and the ways to run the binary there.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_menshen");
pub const POLICY: &str = ".config/menshen/menshen.toml";

pub struct Home {
    pub root: PathBuf,
    /// Where commands run, from the root.
    pub cwd: &'static str,
    pub binary: PathBuf,
    pub env: Vec<(&'static str, PathBuf)>,
    _folder: TempDir,
}

/// What a host makes of a hook's output: "allow", "ask", "deny" or "silent".
#[derive(Debug)]
pub struct Answer {
    pub decision: String,
    pub reason: String,
    pub status: i32,
}

impl Home {
    /// Commands run in a subfolder of the project.
    pub fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("project/.git")).unwrap();
        fs::create_dir_all(root.join("project/src")).unwrap();
        Self { root, cwd: "project/src", binary: BINARY.into(), env: Vec::new(), _folder: folder }
    }

    /// Commands run at the root of a project that has these files.
    pub fn project(files: &[&str]) -> Self {
        let home = Self { cwd: "project", ..Self::new() };
        files.iter().for_each(|name| home.write(&format!("project/{name}"), "{}\n"));
        home
    }

    /// The user's policy is the built-in one with these tables added.
    pub fn extend_policy(&self, tables: &str) {
        self.write(POLICY, &format!("extends = \"coding\"\n{tables}\n"));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(args)
            .current_dir(self.root.join(self.cwd))
            .env_clear()
            .env("HOME", &self.root)
            .envs(self.env.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn output(&self, args: &[&str], input: &[u8]) -> Output {
        let mut child = self.command(args).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        })
    }

    /// Checks the exit status, and returns everything printed.
    #[track_caller]
    pub fn run(&self, args: &str, status: i32) -> String {
        let words = shlex::split(args).unwrap();
        let output = self.output(&words.iter().map(String::as_str).collect::<Vec<_>>(), b"");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "menshen {args}:\n{text}");
        text
    }

    #[track_caller]
    pub fn says(&self, args: &str, status: i32, words: &str) {
        let text = self.run(args, status);
        assert!(text.contains(words), "menshen {args} did not say {words:?}:\n{text}");
    }

    pub fn verdicts(&self, flags: &str, commands: &[&str]) -> Vec<Value> {
        let lines: String = commands
            .iter()
            .map(|command| format!("{}\n", json!({ "tool": "shell", "args": { "command": command } })))
            .collect();
        let output = self.output(
            &["check", "--batch"].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>(),
            lines.as_bytes(),
        );
        let verdicts = json_lines(&output.stdout);
        assert_eq!(verdicts.len(), commands.len(), "{}", String::from_utf8_lossy(&output.stderr));
        verdicts
    }

    /// Each expectation is a decision, perhaps with its rule: "deny ledger".
    #[track_caller]
    pub fn expect(&self, flags: &str, cases: &[(&str, &str)]) {
        let commands: Vec<_> = cases.iter().map(|(command, _)| *command).collect();
        for ((command, expected), verdict) in cases.iter().zip(self.verdicts(flags, &commands)) {
            let got =
                format!("{} {}", verdict["decision"].as_str().unwrap(), verdict["rule"].as_str().unwrap());
            assert!(
                got == *expected || got.split(' ').next() == Some(expected),
                "{command}: {got}, not {expected}\n{verdict:#}"
            );
        }
    }

    /// The event that the host sends before a call of one of its tools.
    pub fn event(&self, host: &str, tool: &str, input: Value) -> Value {
        let cwd = self.root.join(self.cwd);
        match host {
            "copilot" => json!({ "sessionId": "s", "cwd": cwd, "toolName": tool, "toolArgs": input }),
            "gemini" => {
                json!({ "session_id": "s", "cwd": cwd, "hook_event_name": "BeforeTool", "tool_name": tool, "tool_input": input })
            }
            _ => {
                json!({ "session_id": "s", "cwd": cwd, "hook_event_name": "PreToolUse", "permission_mode": "default", "tool_name": tool, "tool_input": input })
            }
        }
    }

    pub fn shell_event(&self, host: &str, command: &str) -> Value {
        let tool = match host {
            "copilot" => "bash",
            "gemini" => "run_shell_command",
            _ => "Bash",
        };
        self.event(host, tool, json!({ "command": command }))
    }

    pub fn shell(&self, host: &str, command: &str) -> Answer {
        self.hook(host, &self.shell_event(host, command))
    }

    pub fn claude_in(&self, mode: &str, command: &str) -> Answer {
        let mut event = self.shell_event("claude", command);
        event["permission_mode"] = mode.into();
        self.hook("claude", &event)
    }

    pub fn hook(&self, host: &str, event: &Value) -> Answer {
        Answer::of(host, &self.output(&["hook", host], event.to_string().as_bytes()))
    }

    pub fn records(&self, filters: &str) -> Vec<Value> {
        json_lines(self.run(&format!("audit list --json {filters}"), 0).as_bytes())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.root.join(target), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn git(&self, args: &str) {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=dev", "-c", "user.email=dev@example.com"]).args(args.split(' '));
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.root);
        // A project here is not always a whole repository, and git must not fall back on the one around it.
        git.env("GIT_CEILING_DIRECTORIES", &self.root);
        let output = git.current_dir(self.root.join("project")).output().unwrap();
        assert!(output.status.success(), "git {args}: {output:?}");
    }
}

impl Answer {
    /// Reads only the form that this host enforces.
    pub fn of(host: &str, output: &Output) -> Self {
        let status = output.status.code().unwrap();
        if output.stdout.is_empty() {
            return Self { decision: "silent".to_owned(), reason: String::new(), status };
        }
        let json: Value = serde_json::from_slice(&output.stdout).unwrap();
        let (decision, reason) = match host {
            "gemini" => ("/decision", "/reason"),
            "copilot" => ("/permissionDecision", "/permissionDecisionReason"),
            _ => ("/hookSpecificOutput/permissionDecision", "/hookSpecificOutput/permissionDecisionReason"),
        };
        let text = |pointer| json.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        Self { decision: text(decision), reason: text(reason), status }
    }

    #[track_caller]
    pub fn is(&self, decision: &str, words: &str) {
        assert!(
            self.decision == decision && self.reason.contains(words),
            "not {decision} with {words:?}: {self:?}"
        );
    }

    /// The arguments of the `menshen allow` line in the reason.
    #[track_caller]
    pub fn allow_line(&self) -> &str {
        &self.reason[self.reason.find("menshen allow ").expect(&self.reason) + "menshen ".len()..]
    }
}

pub fn json_lines(bytes: &[u8]) -> Vec<Value> {
    String::from_utf8_lossy(bytes).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
