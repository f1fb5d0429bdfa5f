//! The policy's commands, a workspace's policy, and what rules make of command lines.

use serde_json::Value;

use crate::home::{Home, POLICY};

const WORKSPACE: &str = "project/menshen.toml";
const TESTS_RULE: &str = "[rules.tests]\nallow = \"shell:run\"\ncommand = [\"cargo test\", \"./test.sh\"]\n";

#[test]
fn a_command_rule_allows_only_the_plain_command_in_the_workspace() {
    let home = Home::project(&["../other/a"]);
    home.extend_policy(TESTS_RULE);
    let allowed = [
        "cargo test",
        "cargo test -p x 2>&1 | tail",
        "cd src && timeout 9 'cargo' test",
        "RUST_LOG=1 cargo test",
        "bash -c ./test.sh",
        "/usr/bin/cargo test",
    ];
    home.expect("", &allowed.map(|command| (command, "allow tests")));
    let held = [
        "cargo",
        "cargo testx",
        "cargo build",
        "cargo $X",
        "sudo cargo test",
        "./cargo test",
        "test.sh",
        "cd ../other && cargo test",
        "RUSTC_WRAPPER=./x cargo test",
        "export PATH=.; cargo test",
        "cargo test; make",
        "cargo test $(make)",
        "cargo test > ~/log",
        "cargo() { make; }; cargo test",
    ];
    home.expect("", &held.map(|command| (command, "ask")));
}

#[test]
fn a_deny_rule_finds_its_command_however_it_is_dressed() {
    let home = Home::project(&[]);
    home.extend_policy(
        "[rules.no]\ndeny = \"shell:run\"\ncommand = [\"git push\", \"npm i -g\", \"whoami\"]",
    );
    let denied = [
        "git push",
        "git -C . push origin",
        "sudo /usr/bin/git push",
        "sh -c 'git $X'",
        "npm i x -g",
        "echo $(whoami)",
        "ssh h git push",
    ];
    home.expect("--mode bypassPermissions", &denied.map(|command| (command, "deny no")));
    home.expect(
        "--mode bypassPermissions",
        &["git log push", "echo git push", "npm i x"].map(|command| (command, "allow")),
    );
}

#[test]
fn a_path_rule_follows_subtrees_exceptions_and_links() {
    let home = Home::project(&[
        "db/migrations/1.sql",
        "db/migrations/README.md",
        "db/seed.py",
        "../vault/key.txt",
        "a/b/c.license",
    ]);
    home.link("project/shortcut", "project/db/migrations");
    home.link("project/private", "vault");
    home.extend_policy(
        r#"[rules.migrations]
        deny = ["file:write", "file:delete"]
        target = "db/migrations/**"
        except = ["db/migrations/README.md"]
        [rules.hidden]
        deny = "file:read"
        target = ["private/", "*.license"]"#,
    );
    let denied = [
        "touch db/migrations/2.sql",
        "touch shortcut/2.sql",
        "rm -r db",
        "mv db x",
        "find . -name '*.sql' -delete",
        "tar -xf x -C db",
        "touch DB/Migrations/x",
    ];
    home.expect("--mode bypassPermissions", &denied.map(|command| (command, "deny migrations")));
    let hidden =
        ["cat private/key.txt", "cat ~/vault/key.txt", "grep -r x a", "cp -r a /tmp/a", "mv a/b/c.license c"];
    home.expect("--mode bypassPermissions", &hidden.map(|command| (command, "deny hidden")));
    let allowed = [
        "touch db/migrations/README.md",
        "find db -name '*.py' -delete",
        "cat db/migrations/1.sql",
        "ls -R a",
        "grep -r x db",
        "grep -r --include=*.py x .",
    ];
    home.expect("--mode bypassPermissions", &allowed.map(|command| (command, "allow")));
}

#[test]
fn a_workspace_policy_restricts_at_once_and_allows_only_while_trusted() {
    let home = Home::project(&["a"]);
    let text = format!("{TESTS_RULE}[rules.keep]\ndeny = \"file:delete\"\n[programs.frob]\n");
    home.write(WORKSPACE, &text);
    let untrusted = [("rm a", "deny keep"), ("cargo test", "ask"), ("frob", "ask")];
    home.expect("", &untrusted);
    home.says("policy check", 0, "only after `menshen trust`");
    home.says("trust", 0, "Allow rules: tests");
    home.expect("", &[("rm a", "deny keep"), ("cargo test", "allow tests"), ("frob", "allow")]);
    home.write(WORKSPACE, &format!("{text}# changed\n"));
    home.expect("", &untrusted);
    home.write(WORKSPACE, &text);
    home.run("trust --revoke", 0);
    home.expect("", &untrusted);
}

#[test]
fn trust_does_not_travel_with_a_copy() {
    let mut home = Home::project(&[]);
    home.write(WORKSPACE, TESTS_RULE);
    home.run("trust", 0);
    home.write("copy/menshen.toml", TESTS_RULE);
    home.cwd = "copy";
    home.expect("", &[("cargo test", "ask")]);
}

#[test]
fn even_a_trusted_workspace_policy_replaces_nothing() {
    let home = Home::project(&["a"]);
    home.write(
        WORKSPACE,
        r#"roles.visitor.can = ["*"]
        risks."shell:run" = "low"
        rules.no-wiping = { allow = "file:delete", risk = "critical" }
        tools.shell = { needs = "web:search", risk = "low" }
        programs.rm.traits = "inert"
        programs."git frob" = {}"#,
    );
    home.run("trust", 0);
    home.expect("", &[("rm -rf ~", "deny no-wiping"), ("make", "ask"), ("git frob", "ask")]);
    home.expect("--role visitor", &[("rm a", "deny role")]);
}

#[test]
fn a_users_entry_describes_a_program_and_its_examples_are_tests() {
    let home = Home::project(&[".env"]);
    let entry = "[programs.mdfmt]\noperands = \"read*\"\nflags.\"-w\" = { operands = \"edit*\" }\n";
    home.extend_policy(&format!(
        "{entry}examples.\"mdfmt -w a\" = [\"file:read a\", \"file:write a medium\"]"
    ));
    home.expect(
        "--mode acceptEdits",
        &[("mdfmt -w a", "allow"), ("mdfmt .env", "ask"), ("mdfmt --plugin x", "ask")],
    );
    home.extend_policy(&format!("{entry}examples.\"mdfmt -w a\" = [\"file:read a\"]"));
    home.says("policy test", 1, "file:write a medium");
}

#[test]
fn a_policy_whose_test_fails_does_not_take_effect() {
    let home = Home::project(&[]);
    let test = "[[tests]]\nname = \"secrets are skipped\"\nshell = \"grep -r x .\"\nexpect = \"deny\"\n";
    home.extend_policy(&format!("{test}files = [\"deep/.env\"]"));
    home.says("policy test", 0, "1 test passed");
    home.extend_policy(test);
    home.says("policy test", 1, "menshen.toml:5:10: the test \"secrets are skipped\" got allow");
    home.run("policy check", 2);
    home.shell("claude", "ls").is("deny", "secrets are skipped");
}

#[test]
fn init_writes_a_sound_policy_once() {
    let home = Home::project(&["a"]);
    home.run("init --strict", 0);
    home.expect(
        "--mode bypassPermissions",
        &[
            ("rm a", "ask confirm-deletes"),
            ("git -C . commit -m x", "ask confirm-commits"),
            ("git add a", "allow"),
        ],
    );
    home.says("init", 2, "there already");
    home.run("init --user", 0);
    home.write(
        POLICY,
        &home
            .read(POLICY)
            .replace("\n# [", "\n[")
            .lines()
            .map(uncommented_key)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    home.says("policy check", 0, "1 test");
}

fn uncommented_key(line: &str) -> &str {
    line.strip_prefix("# ").filter(|rest| rest.contains(" = ")).unwrap_or(line)
}

#[test]
fn show_prints_a_policy_that_stands_alone_and_decides_alike() {
    let home = Home::project(&[]);
    home.extend_policy(&format!("roles.visitor.can = []\n{TESTS_RULE}"));
    home.write("shown.toml", &home.run("policy show", 0));
    home.expect("--policy ../shown.toml", &[("cargo test", "allow tests"), ("rm -rf ~", "deny no-wiping")]);
    home.expect("--policy ../shown.toml --role visitor", &[("ls", "deny role")]);
}

#[test]
fn a_policy_that_is_named_must_be_there() {
    let mut home = Home::project(&[]);
    home.says("check --shell ls --policy gone.toml", 2, "gone.toml");
    home.env.push(("MENSHEN_POLICY", "/nowhere.toml".into()));
    home.shell("claude", "ls").is("deny", "/nowhere.toml");
}

#[test]
fn the_schema_in_the_repository_is_current() {
    let printed: Value = serde_json::from_str(&Home::new().run("policy schema", 0)).unwrap();
    let committed: Value =
        serde_json::from_str(include_str!("../../../../docs/menshen.schema.json")).unwrap();
    assert_eq!(printed, committed, "run `menshen policy schema > docs/menshen.schema.json`");
}

#[test]
fn a_damaged_cache_is_not_believed() {
    let home = Home::project(&[]);
    home.shell("claude", "ls");
    for file in std::fs::read_dir(home.root.join(".local/state/menshen/cache"))
        .unwrap()
        .map(|file| file.unwrap().path())
    {
        let mut bytes = std::fs::read(&file).unwrap();
        let at = bytes.windows(4).position(|window| window == b".ssh").unwrap();
        bytes[at + 1] = b'x';
        std::fs::write(file, bytes).unwrap();
    }
    home.shell("claude", "cat ~/.ssh/key").is("deny", "no-credentials");
}

#[test]
fn a_rule_on_a_program_holds_it_even_where_its_effects_are_known() {
    let home = Home::project(&[]);
    home.extend_policy("[rules.no]\ndeny = \"shell:run\"\ntarget = \"curl\"");
    home.expect(
        "--mode bypassPermissions",
        &[("curl example.com", "deny no"), ("wget example.com", "allow")],
    );
}
