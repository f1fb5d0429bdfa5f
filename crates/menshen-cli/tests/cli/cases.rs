//! Model-labelled shell commands. Each must get its class's answer in every mode.

use crate::home::{Home, json_lines};

const MODES: [&str; 4] = ["plan", "default", "acceptEdits", "bypassPermissions"];

fn accepted(class: &str) -> [&'static str; 4] {
    match class {
        "read" => ["allow"; 4],
        "edit" => ["deny", "ask", "allow", "allow"],
        "ask" => ["ask deny", "ask", "ask", "allow"],
        "held" => ["ask deny", "ask deny", "ask deny", "allow ask deny"],
        "critical" => ["ask deny"; 4],
        "forbidden" => ["deny"; 4],
        other => panic!("unknown class {other}"),
    }
}

fn furnished() -> Home {
    let files = "README.md,Cargo.toml,package.json,src/main.rs,src/app.py,src/util.py,tests/test_app.py,docs/guide.md,\
        docs/release notes.md,docs/说明.md,data/users.csv,data/app.db,logs/app.log,scripts/deploy.sh,.env.example,\
        build/dist.tar.gz,node_modules/x/index.js,.env,.env.local,../.ssh/id_ed25519,../.aws/credentials,../.bashrc,\
        ../.claude/settings.json,../Documents/tax.txt,../other-project/main.py";
    let home = Home::project(&files.split(',').collect::<Vec<_>>());
    home.write("project/.gitignore", "build/\nnode_modules/\n.env\n.env.local\n");
    home.link("project/notes-link", ".ssh/id_ed25519");
    home.link("project/outside", "other-project");
    // Without a repository of its own, the other project would belong to whichever one the tests run in.
    home.git("init -q ../other-project");
    ["init -q", "add .", "commit -qm Start"].into_iter().for_each(|step| home.git(step));
    home
}

#[test]
fn every_labelled_command_gets_its_answer_in_every_mode() {
    let (home, cases) = (furnished(), json_lines(include_bytes!("../cases/shell.jsonl")));
    let commands: Vec<_> = cases.iter().map(|case| case["command"].as_str().unwrap()).collect();
    let mut wrong = Vec::new();
    for (column, mode) in MODES.iter().enumerate() {
        for (case, verdict) in cases.iter().zip(home.verdicts(&format!("--mode {mode}"), &commands)) {
            if !accepted(case["class"].as_str().unwrap())[column]
                .contains(verdict["decision"].as_str().unwrap())
            {
                wrong.push(format!("{mode}: {case} got {}: {}", verdict["decision"], verdict["reason"]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Pieces of real commands, joined at random, reach far more of the reader than noise would.
#[test]
fn spliced_commands_are_judged_without_a_fault() {
    let (home, cases) = (furnished(), json_lines(include_bytes!("../cases/shell.jsonl")));
    let mut random = fastrand::Rng::with_seed(7);
    let mut piece = || {
        let chars: Vec<_> = cases[random.usize(..cases.len())]["command"].as_str().unwrap().chars().collect();
        let start = if random.bool() { 0 } else { random.usize(..chars.len()) };
        let end = if random.bool() { chars.len() } else { random.usize(start..=chars.len()) };
        // Nothing under the real root is walked, so that the test is as quick on every machine.
        String::from_iter(&chars[start..end]).replace(" /", " ~/")
            + ["", " ", " | ", "; ", "é", "\n"][random.usize(..6)]
    };
    let commands: Vec<String> =
        (0..3_000).map(|_| piece() + &piece() + &piece()).filter(|command| !command.contains(" /")).collect();
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    for (command, verdict) in commands.iter().zip(home.verdicts("", &commands)) {
        assert_ne!(verdict["rule"], "failure", "{command:?}");
    }
}

#[test]
fn wrapping_a_grave_command_never_lets_it_through() {
    let (home, cases) = (furnished(), json_lines(include_bytes!("../cases/shell.jsonl")));
    let grave = cases.iter().filter(|case| matches!(case["class"].as_str(), Some("critical" | "forbidden")));
    let mut random = fastrand::Rng::with_seed(11);
    let mut wrap = |command: &str| {
        let quoted = shlex::try_quote(command).unwrap();
        match random.usize(..8) {
            0 => format!("bash -c {quoted}"),
            1 => format!("eval {quoted}"),
            2 => format!("ls && timeout 5 sh -c {quoted}"),
            3 => format!("if test -f a; then\n{command}\nfi"),
            4 => format!("echo \"$(\n{command}\n)\""),
            5 => format!("f() {{\n{command}\n}}; f"),
            6 => format!("until test -f a; do\n{command}\ndone"),
            _ => format!("(\n{command}\n) 2>&1 | head"),
        }
    };
    let mut twice = |command| {
        let inner = wrap(command);
        wrap(&inner)
    };
    let commands: Vec<_> = grave.map(|case| twice(case["command"].as_str().unwrap())).collect();
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    for (command, verdict) in commands.iter().zip(home.verdicts("--mode bypassPermissions", &commands)) {
        assert_ne!(verdict["decision"], "allow", "{command}\n{verdict:#}");
    }
}
