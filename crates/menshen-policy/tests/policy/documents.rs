//! Mistakes in a policy are found at load, with their line and a likely fix.

use crate::world::compile;

#[test]
fn each_mistake_is_shown_at_its_line_with_a_fix() {
    let long = format!("[rules.r]\ndeny = \"*\"\nwhen = \"{}\"", "true && ".repeat(400));
    for (tables, line, words) in [
        ("[rule.r]", 2, "did you mean `rules`?"),
        ("[rules.r]\ndenny = \"*\"", 3, "did you mean `deny`?"),
        ("[rules.r]\ndeny = [\n\"file:read\",\n\"file:wirte\"]", 5, "did you mean `file:write`?"),
        ("[rules.r]\ndeny = \"files:*\"", 3, "unknown permission"),
        ("[rules.r]\ntarget = \"a\"", 2, "exactly one of"),
        ("[rules.r]\ndeny = \"*\"\nallow = \"*\"", 2, "exactly one of"),
        ("[rules.r]\ndeny = \"*\"\nrisk = \"hihg\"", 4, "did you mean `high`?"),
        ("[rules.r]\ndeny = \"*\"\ntarget = []", 4, "never apply"),
        ("[rules.r]\ndeny = \"*\"\ntarget = '!a'", 4, "use `except`"),
        ("[rules.r]\ndeny = \"*\"\ntarget = 'db\\migrations'", 4, "separate folders with /"),
        ("[rules.r]\ndeny = \"*\"\ntarget = 'https://example.com'", 4, "not a URL"),
        ("[rules.r]\ndeny = \"*\"\ncommand = 'git push *'", 4, "drop the `*`"),
        ("[rules.r]\ndeny = \"*\"\ncommand = 'a && b'", 4, "one by one"),
        ("[rules.r]\ndeny = “*”", 3, "straight quotes"),
        ("[rules.r]\ndeny = \"file:read\"\nwhen = \"args.pth == ''\"", 4, "did you mean `path`?"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"usr.id == ''\"", 4, "did you mean `user`?"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"'amdin' in user.roles\"", 4, "did you mean `admin`?"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"mode == 'plann'\"", 4, "did you mean `plan`?"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"labels.stage == ''\"", 4, "unknown label"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"user.id.startswith('a')\"", 4, "unknown function"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"user.id ==\"", 4, "not CEL"),
        ("[rules.r]\ndeny = \"shell:run\"\nwhen = \"args.command != 150\"", 4, "compares string with number"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"user.roles == 'admin'\"", 4, "compares array with string"),
        ("[rules.r]\ndeny = \"*\"\nwhen = \"tool == 'Bash'\"", 4, "unknown tool"),
        ("[rules.r]\ndeny = \"net:*\"\ntarget = 'example.com:443'", 4, "no port or path"),
        (&long, 4, "bytes at most"),
        ("[roles.a]\ninherits = \"develper\"", 3, "did you mean `developer`?"),
        ("[roles.a]\ninherits = \"b\"\n[roles.b]\ninherits = \"a\"", 3, "circle"),
        ("[risks]\n\"file:remove\" = \"high\"", 3, "unknown permission"),
        ("[tools.t]\ndescription = \"x\"", 2, "does not say what it does"),
        ("[tools.t]\nneeds = \"file:reed\"", 3, "did you mean `file:read`?"),
        (
            "[tools.t]\nneeds = \"a:b\"\nargs.n = { type = \"integer\", minimun = 1 }",
            4,
            "did you mean `minimum`?",
        ),
        (
            "[tools.t]\nneeds = \"a:b\"\nargs.n = { type = \"integer\", default = \"x\" }",
            4,
            "the default must be",
        ),
        ("[tools.t]\neffects.\"file:read\" = \"pth\"\nargs.path = {}", 3, "did you mean `path`?"),
        ("[programs.p]\noperands = \"text raed*\"", 3, "did you mean `read`?"),
        ("version = 2", 2, "upgrade"),
    ] {
        let error = compile(&format!("extends = \"coding\"\n{tables}")).expect_err(tables).to_string();
        assert!(
            error.starts_with(&format!("menshen.toml:{line}:")) && error.contains(words),
            "{tables}\n{error}"
        );
    }
}

#[test]
fn a_policy_as_windows_saves_it_loads_and_its_errors_keep_their_place() {
    let text = "\u{feff}extends = \"coding\"\r\n[rules.\"规则\"]\r\ndeny = \"file:read\"\r\n";
    assert!(compile(text).unwrap().rules().any(|rule| rule.name == "规则"));
    let error = compile(&text.replace("file:read", "file:reed")).unwrap_err().to_string();
    assert!(error.starts_with("menshen.toml:3:8:") && !error.contains('\r'), "{error}");
}

#[test]
fn a_table_replaces_the_bases_of_the_same_name() {
    let policy = compile(
        "extends = \"coding\"\n[rules.no-wiping]\nask = \"file:delete\"\n[tools.search]\nneeds = \"a:b\"",
    )
    .unwrap();
    let named: Vec<_> =
        policy.rules().filter(|rule| rule.name == "no-wiping").map(|rule| rule.decision.as_str()).collect();
    assert_eq!(named, ["ask"]);
}

#[test]
fn the_deepest_condition_and_table_are_refused_without_overflowing_the_stack() {
    for deep in [
        "(".repeat(2_000),
        "!".repeat(2_000),
        "[".repeat(2_000),
        "-".repeat(2_000),
        "1+".repeat(1_000) + "x",
        "a.".repeat(1_000) + "b",
    ] {
        assert!(compile(&format!("[rules.r]\ndeny = \"*\"\nwhen = \"{deep}\"")).is_err());
    }
    for at_limit in ["(".repeat(127) + "x" + &")".repeat(127), "!".repeat(128) + "x", "1+".repeat(128) + "x"]
    {
        let error = compile(&format!("[rules.r]\ndeny = \"*\"\nwhen = \"{at_limit}\"")).unwrap_err();
        assert!(!error.message.contains("at most"), "{error}");
    }
    assert!(compile(&format!("x = {}", "[".repeat(100_000))).is_err());
}
