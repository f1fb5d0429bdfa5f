//! Admin commands that edit the policy keep its comments and layout.

use crate::home::{Home, POLICY};

#[test]
fn a_grant_and_its_revocation_change_only_their_list() {
    for (before, after) in [
        ("can = [\"file:read\"]  # reads", "can = [\"file:read\", \"db:read\"]  # reads"),
        ("can = [ 'file:read' ]", "can = [ 'file:read', \"db:read\" ]"),
        ("can = []", "can = [\"db:read\"]"),
        ("can = [\n    \"file:read\",  # why\n]", "can = [\n    \"file:read\",  # why\n    \"db:read\",\n]"),
        (
            "can = [\n  # 读\n  \"file:read\" # why\n]",
            "can = [\n  # 读\n  \"file:read\", # why\n  \"db:read\"\n]",
        ),
    ] {
        for (mark, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let file = |list: &str| {
                format!("{mark}# Ours.\n\n[roles.a]   # first\n{list}\n\n# Last.\n[roles.b]\n")
                    .replace('\n', newline)
            };
            let home = Home::new();
            home.write(POLICY, &file(before));
            home.says("role grant a db:read", 0, "now holds");
            home.says("role grant a db:read", 0, "already");
            assert_eq!(home.read(POLICY), file(after));
            home.says("role revoke a db:read", 0, "no longer");
            assert_eq!(home.read(POLICY), file(before));
        }
    }
}

#[test]
fn what_is_inherited_or_held_by_a_pattern_can_be_revoked_and_granted_again() {
    let home = Home::project(&["a"]);
    for (role, permission, command) in
        [("developer", "file:read", "cat a"), ("admin", "file:*", "cat a"), ("admin", "file:delete", "rm a")]
    {
        let flags = format!("--role {role} --mode acceptEdits");
        home.run(&format!("role revoke {role} {permission}"), 0);
        home.expect(&flags, &[(command, "deny role")]);
        home.expect("--role visitor", &[("cat a", "allow")]);
        home.run(&format!("role grant {role} {permission}"), 0);
        home.expect(&flags, &[(command, "allow"), ("touch b", "allow")]);
    }
}

#[test]
fn an_edit_that_is_mistaken_or_breaks_a_test_changes_nothing() {
    let home = Home::new();
    home.extend_policy("[[tests]]\nname = 'no deletes'\nuser = { id = 'd', roles = ['developer'] }\nshell = 'rm a'\nexpect = 'deny'");
    let before = home.read(POLICY);
    home.says("role grant developer file:delete", 2, "the test \"no deletes\"");
    home.says("role grant develper file:delete", 2, "did you mean `developer`?");
    home.says("role revoke developer file:wirte", 2, "did you mean `file:write`?");
    home.says("policy risk file:remove high", 2, "unknown permission");
    assert_eq!((home.read(POLICY), home.records("--kind admin").len()), (before, 0));
}

#[test]
fn a_risk_is_set_for_a_permission_or_a_tool() {
    let home = Home::project(&["a"]);
    home.extend_policy("[tools.pay]\nneeds = 'money:pay'\nrisk = 'high'  # it is final");
    home.run("policy risk file:delete high", 0);
    home.expect("--mode acceptEdits", &[("rm a", "ask"), ("touch b", "allow")]);
    home.says("policy risk money:pay low", 2, "name the tool: pay");
    home.run("policy risk pay low", 0);
    home.run("check pay", 0);
    assert!(home.read(POLICY).contains("risk = \"low\"  # it is final"));
}
