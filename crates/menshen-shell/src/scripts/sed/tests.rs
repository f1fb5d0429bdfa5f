//! Tables of sed scripts, and a comparison with the real GNU sed on generated ones.
//! Its sandbox refuses exactly the scripts that use files or commands, so none has to run.

use super::super::tests::check;
use super::{Act, read};
use std::process::{Command, Stdio};

#[test]
fn plain_editing_has_no_acts() {
    let scripts = [
        "",
        "1,20p;$!d",
        "0~4 ! { s/a/b/gI ; y/ab/w\\// }",
        "/start/I,+3d",
        "\\,w x,p",
        "s|w x|e y|2",
        "s/[/]w x/y/",
        "s/[^][:space:]/]*/\\/w x/",
        ":a;N;$!ba;s/\\n/ /g",
        "/x/{n;b end};p;:end",
        "2a w file; e date",
        "2i\\\nw one\\\nw two",
        "$c\\w x",
        "p # w file",
        "\u{FDD0},\u{FDD0}p;q\u{FDD0}",
        "s/门/神/w /dev/stdout",
        "r /dev/stdin",
    ];
    check(read, &scripts.map(|script| (script, "")));
}

#[test]
fn files_and_commands_are_found() {
    check(
        read,
        &[
            ("/x/r in.txt", "read in.txt"),
            ("R a\nW b", "read a, write b"),
            ("w out; p }", "write out; p }"),
            ("wpart\u{FDD0}", "write part\u{FDD0}"),
            ("s/a/b/g w out", "write out"),
            ("a text\nw out", "write out"),
            ("a text\\\\\nw out", "write out"),
            ("# note\\\nw out", "write out"),
            ("1e date; id", "shell date; id"),
            ("e", "unseen"),
            ("e \\x72m x", "unseen"),
            ("s/a/b/ew out", "unseen, write out"),
        ],
    );
}

#[test]
fn what_any_one_sed_would_do_is_reported() {
    check(
        read,
        &[
            (":a;w gnu", "write gnu"),
            (":a w gnu", "write gnu"),
            (":a;a\\\nw bsd", "write bsd"),
            (":a#;w busybox", "write busybox"),
            ("pw busybox", "unseen, write busybox"),
        ],
    );
}

#[test]
fn trouble_is_reported_with_what_came_before() {
    check(
        read,
        &[
            ("w out\ns/a/b", "write out, unseen"),
            ("k", "unseen"),
            ("w", "unseen"),
            ("s/[[...]]/x/", "unseen"),
            ("s1a1\u{FDD0}w x1", "unseen"),
            ("s§a§b§", "unseen"),
        ],
    );
}

const ADDRESSES: &[&str] = &["", "", "", "1", "$", "1,3", "2~3 ", "/w/", "/[/]/I", "\\,e,", "/a/,+2", "1!"];
const SEPARATORS: &[&str] = &[";", "\n", "\n", " ; "];
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "p", "d", "N", "=", "q5", "l 3", "{p}", "{w f\n}", "b", ":x", ": y ", "t", "#", "a ", "a\\\n", "i\\", "c", "r f",
    "R f", "w f", "W f", "e", "e true", "y/ab/we/", "s/a/b/", "s,w,e,g", "s/a/b/w f", "s/a/b/e", "s/[/]/\\//",
    "s/[[:alpha:]/]/w/", "s/[]/]/[/", "s;a;b\\\n;", "s/\\[/]/",
];
const NOISE: &[&str] = &["\\", "/", "[", "]", "\n", ";", " ", "#", "}", "w", "e", "r", "a", ":", "\r", "\t"];

/// A script, and whether noise was put into it.
fn generate(rng: &mut fastrand::Rng) -> (String, bool) {
    let mut script = String::new();
    for _ in 0..rng.usize(1..4) {
        for choices in [ADDRESSES, COMMANDS, SEPARATORS] {
            script += choices[rng.usize(..choices.len())];
        }
    }
    let noise = rng.usize(..3);
    for _ in 0..noise {
        script.insert_str(rng.usize(..=script.len()), NOISE[rng.usize(..NOISE.len())]);
    }
    (script, noise > 0)
}

#[test]
fn agrees_with_the_sandbox_of_gnu_sed() {
    let version = Command::new("sed").arg("--version").output().unwrap();
    if !version.stdout.starts_with(b"sed (GNU sed)") {
        eprintln!("skipped: this sed is not GNU sed");
        return;
    }
    let mut rng = fastrand::Rng::with_seed(7);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..3000 {
        let (script, noisy) = generate(&mut rng);
        let mut sed = Command::new("sed");
        sed.args(["--sandbox", "-n", "-e", &script]).env("LC_ALL", "C").stdin(Stdio::null());
        let output = sed.output().unwrap();
        let acts = read(&script);
        if String::from_utf8_lossy(&output.stderr).contains("sandbox") {
            refused += 1;
            assert!(!acts.is_empty(), "missed an act in {script:?}");
        } else if output.status.success() {
            accepted += 1;
            // Another sed may find a file where GNU's finds text, so GNU's reading is compared alone.
            let mut acts: Vec<Act> = Vec::new();
            let flavor = super::Flavor::Gnu;
            let outcome = super::Reader { text: super::Cursor(&script), flavor, acts: &mut acts }.script();
            let only_doubt = noisy && acts == [Act::Unseen("a sed script with an ambiguous delimiter")];
            assert!(outcome.is_ok() && (acts.is_empty() || only_doubt), "{script:?}: {outcome:?}, {acts:?}");
        }
    }
    assert!(accepted > 500 && refused > 500, "{accepted} accepted, {refused} refused");
}
