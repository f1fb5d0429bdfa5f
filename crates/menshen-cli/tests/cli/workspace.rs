//! Where the workspace is, and what on the real disk changes an answer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::home::Home;

#[test]
fn a_later_cd_does_not_move_the_workspace() {
    let mut home = Home::project(&["a", "../other/.git/HEAD", "../other/a"]);
    home.claude_in("acceptEdits", "rm a").is("allow", "");
    home.cwd = "other";
    home.claude_in("acceptEdits", "rm a").is("ask", "outside the workspace");
    home.env.push(("CLAUDE_PROJECT_DIR", home.path("other")));
    home.claude_in("acceptEdits", "rm a").is("allow", "");
}

#[test]
fn the_home_is_never_a_workspace_even_in_git() {
    let mut home = Home::project(&["../.git/HEAD", "../notes/a", "../b"]);
    home.cwd = "notes";
    home.expect("--mode acceptEdits", &[("rm a", "allow"), ("rm ../b", "ask")]);
    home.cwd = "";
    home.expect("--mode acceptEdits", &[("rm b", "ask"), ("touch notes/a", "ask")]);
}

#[test]
fn worktrees_and_added_folders_belong_to_the_workspace() {
    let home = Home::project(&["a", "../library/a", "../other/a"]);
    ["init -q", "add .", "commit -qm Start", "worktree add -q ../second"]
        .into_iter()
        .for_each(|step| home.git(step));
    home.extend_policy(
        "workspace.folders = [\"~/library\", \"~\"]\n[rules.keep]\ndeny = \"file:delete\"\ntarget = \"./a\"",
    );
    let cases = [
        ("touch ../second/b", "allow"),
        ("git -C ../second commit -m x", "allow"),
        ("rm ../second/a", "deny keep"),
        ("rm ../library/a", "allow"),
        ("touch ../other/a", "ask"),
    ];
    home.expect("--mode acceptEdits", &cases);
}

#[test]
fn a_hosts_plans_and_memory_count_as_temp() {
    let cases = [
        ("touch ~/.claude/plans/a.md", "allow"),
        ("touch ~/.claude/projects/x/memory/a.md", "allow"),
        ("touch ~/.claude/agents/a.md", "deny"),
    ];
    Home::project(&[]).expect("--mode plan", &cases);
}

#[test]
fn a_git_command_that_would_run_a_hook_is_unseen_code() {
    let home = Home::project(&[".git/hooks/pre-commit", "tools/post-checkout"]);
    let activate = |name| fs::set_permissions(home.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    home.expect("--mode acceptEdits", &[("git commit -m x", "allow")]);
    activate("project/.git/hooks/pre-commit");
    activate("project/tools/post-checkout");
    home.expect(
        "--mode acceptEdits",
        &[("git commit -m x", "ask"), ("git switch main", "allow"), ("git status", "allow")],
    );
    home.write(".gitconfig", "[include]\n\tpath = more\n");
    home.write("more", "[core]\n\thooksPath = \"tools\" # shared\n");
    home.expect("--mode acceptEdits", &[("git switch main", "ask")]);
}

#[test]
fn git_is_unseen_code_in_a_repository_that_the_agent_could_have_configured() {
    let home = Home::project(&["rigged/HEAD", "rigged/objects/x", "plain/.git/HEAD"]);
    home.write("project/rigged/config", "[core]\nfsmonitor = ./x\n");
    home.write(
        "project/plain/.git/config",
        "[core]\nbare = false\n[remote \"origin\"]\nurl = https://example.com/x\n",
    );
    let cases = [
        ("git -C rigged status", "ask"),
        ("git -C plain status", "allow"),
        ("touch src/HEAD; cd src; git status", "ask"),
    ];
    home.expect("--mode acceptEdits", &cases);
}

#[test]
fn a_remote_is_judged_by_its_host() {
    let home = Home::project(&[]);
    home.write(
        "project/.git/config",
        "[remote \"origin\"]\nurl = git@Example.com:x\n[remote \"other\"]\nurl = https://example.org/x\n",
    );
    home.extend_policy("[rules.ours]\nallow = \"net:*\"\ntarget = \"example.com\"");
    let allowed = ["git push origin main", "curl https://example.com./x", "curl -d x example.com:8080"];
    home.expect("", &allowed.map(|command| (command, "allow ours")));
    let held = [
        "git push other",
        "git push -f origin",
        "curl https://example.com@example.org",
        r"curl 'https://example.com\@example.org'",
        "curl example.com.example.org",
        "curl -x example.org example.com",
    ];
    home.expect("", &held.map(|command| (command, "ask")));
}

#[test]
fn a_program_that_the_workspace_puts_on_the_path_is_unseen_code() {
    let mut home = Home::project(&["bin/ls"]);
    home.env.push(("PATH", format!("{}:/usr/bin", home.path("project/bin").display()).into()));
    home.expect("--mode acceptEdits", &[("ls", "ask"), ("wc a", "allow"), ("cp a bin/wc; wc a", "ask")]);
}

#[test]
fn settings_that_link_into_the_workspace_stay_protected() {
    let home = Home::project(&["dotfiles/claude.json", "dotfiles/prod.txt"]);
    home.link(".claude/settings.json", "project/dotfiles/claude.json");
    home.link("project/.env", "project/dotfiles/prod.txt");
    home.expect(
        "--mode acceptEdits",
        &[
            ("touch dotfiles/claude.json", "deny self-protection"),
            ("cat dotfiles/claude.json", "allow"),
            ("cat .env", "ask"),
        ],
    );
}

#[test]
fn a_file_named_like_a_flag_is_read_as_one() {
    let home = Home::project(&["a", "--output=menshen.toml"]);
    home.expect(
        "--mode acceptEdits",
        &[("sort *", "deny self-protection"), ("sort ./*", "allow"), ("git ls-files | xargs sort", "ask")],
    );
}

#[test]
fn only_a_build_folder_that_git_ignores_is_deleted_without_asking() {
    let home = Home::project(&["dist/a", "target/a", "data/a", "src/build/a"]);
    home.write("project/.gitignore", "target/\ndata/\n");
    home.write("project/src/.gitignore", "/build\n");
    let cases = [("rm -rf target src/build", "allow"), ("rm -rf dist", "ask"), ("rm -rf data", "ask")];
    home.expect("--mode acceptEdits", &cases);
}

#[test]
fn a_search_meets_an_ignored_secret_that_is_tracked_or_no_longer_ignored() {
    let home = Home::project(&[".env", "a.py"]);
    home.write("project/.gitignore", ".env\n");
    let cases =
        [("git grep K", "allow"), ("rg --hidden K", "allow"), (": > .gitignore; rg --hidden K", "deny")];
    home.expect("--mode acceptEdits", &cases);
    home.git("init");
    home.git("add --force .env");
    home.expect("--mode acceptEdits", &[("git grep K", "deny")]);
}

#[test]
fn a_found_name_that_splits_at_a_space_counts_piece_by_piece() {
    let home = Home::project(&[".env", "docs/a plan.md", "old notes/b.md", "odd/copy of .env", "flags/a -f"]);
    let cases = [
        ("find . -name '*.md' | xargs wc -l", "allow"),
        ("find odd -type f -print0 | xargs -0 ls", "allow"),
        ("find flags -type f | xargs ls", "ask"),
    ];
    home.expect("", &cases);
    home.write("project/split/a .netrc/b", "");
    home.write("project/.netrc/b", "");
    let verdict = home.verdicts("", &["cat $(find split -type f)"]).remove(0);
    assert!(verdict["effects"].to_string().contains("project/.netrc/b"), "{verdict}");
}

#[test]
fn a_remembered_tree_still_shows_a_secret_that_is_added_later() {
    let files: Vec<_> = (0..300).map(|index| format!("d{index}/a.py")).collect();
    let home = Home::project(&files.iter().map(String::as_str).collect::<Vec<_>>());
    // Only a folder that has been still for two seconds is remembered.
    std::thread::sleep(Duration::from_millis(2_100));
    home.shell("claude", "grep -r x .").is("allow", "");
    let cache = fs::read_dir(home.root.join(".local/state/menshen/cache")).unwrap();
    assert!(cache.flatten().any(|file| file.path().extension().unwrap() == "folders"));
    for index in [0, 150, 299] {
        let secret = home.path(&format!("project/d{index}/.env"));
        fs::write(&secret, "").unwrap();
        home.shell("claude", "grep -r x .").is("deny", &format!("d{index}/.env"));
        fs::remove_file(secret).unwrap();
    }
    home.shell("claude", "grep -r x .").is("allow", "");
}

#[test]
fn a_repository_in_temp_that_holds_the_project_is_no_scratch() {
    let mut home = Home::project(&[
        "../scratch/outer/.git/HEAD",
        "../scratch/outer/app/.git/HEAD",
        "../scratch/other/.git/HEAD",
    ]);
    home.cwd = "scratch/outer/app";
    home.env.push(("TMPDIR", home.path("scratch")));
    home.expect(
        "--mode acceptEdits",
        &[("git -C .. commit -m x", "ask"), ("git -C ../../other commit -m x", "allow")],
    );
}
