//! Tables of awk programs and their acts.
//! Each way to reach a file or a command has a twin that only looks like one.

use super::super::tests::check;
use super::read;

#[test]
fn plain_filtering_has_no_acts() {
    let programs = [
        "",
        "$3 > 100 { print $1, $2 }",
        "{ if ($1 > 2) print ($1 > $2), a[$1 > 2] }",
        "{ print $1 } $2 > 3",
        "{ print $1\n x = $2 > 3 }",
        "{ print a >= b }",
        r#"/system\("x"\)|a > "b"/ { print "system(\"x\") | y > z" } # system("x")"#,
        "{ a = $1 / 2; b = ($2) / 3; c[1] /= 4; $1 /= 5; d /= 6 }",
        r#"{ if (x) /"/; gsub(/[^/]*[[:space:]/]/, "") }"#,
        "{ print length / 2 }",
        "{ getline; getline line; if ((getline x) > 0 && n < 3) n++ }",
        r#"{ print "门" > "/dev/stderr"; getline x < "-" }"#,
        "FILENAME == ARGV[1] { print ARGV[ARGC - 1], length(ARGV[2]); for (i = 1; i < ARGC; i++) n++ }",
        "NR >= \u{FDD0} && NR < 1e3 { print $1FS$2, \\\n 0x1F }",
    ];
    check(read, &programs.map(|program| (program, "")));
}

#[test]
fn redirections_name_their_files() {
    check(
        read,
        &[
            (r#"{ print > "a"; printf("%d", 1) >> "b" }"#, "write a, write b"),
            ("{ print 1, # why\n 2 > \"a\u{FDD0}\" }", "write a\u{FDD0}"),
            (r#"{ print > "a" $1 }"#, "write ?"),
            (r#"{ print > "\056env" }"#, "write ?"),
            ("{ print $1 > $2 }", "write ?"),
            (r#"BEGIN { while ((getline line < "a") > 0) n++ }"#, "read a"),
            (r#"BEGIN { while (getline x[i < 2] < "a" > 0) n++ }"#, "read a"),
            (r#"{ getline $(1) < "a" "b" }"#, "read ?"),
            ("{ getline < f }", "read ?"),
        ],
    );
}

#[test]
fn only_literal_commands_are_known() {
    check(
        read,
        &[
            (r#"BEGIN { system("echo \"a\"") }"#, r#"shell echo "a""#),
            (r#"{ print | "sort -n" }"#, "shell sort -n"),
            (r#"{ print |& "cat"; "cat" |& getline }"#, "shell cat"),
            (r#"{ if (x) "date" | getline d }"#, "shell date"),
            (r#"{ x = 1system("id") }"#, "shell id"),
            (r#"{ x = a / 2; system("id"); y = b / 3 }"#, "shell id"),
            (r#"{ system("rm " $1) }"#, "unseen"),
            (r#"{ $1 " -l" | getline }"#, "unseen"),
            (r#"{ print | "sort " flags }"#, "unseen"),
        ],
    );
}

#[test]
fn the_environment_and_the_arguments_are_watched() {
    check(
        read,
        &[
            (r#"BEGIN { print ENVIRON["HOME"] }"#, "variable HOME"),
            (r#"BEGIN { print ENVIRON["A" "B"] }"#, "environment"),
            ("BEGIN { for (k in awk::ENVIRON) print k }", "environment"),
            (r#"BEGIN { ENVIRON["PATH"] = "."; system("ls") }"#, "variable PATH, shell ls, unseen"),
            (r#"BEGIN { ARGV[1] = ".env" }"#, "read ?"),
            (r#"BEGIN { ARGV[ARGC++] = ".env" }"#, "read ?"),
            (r#"BEGIN { sub(/a/, "b", ARGV[1]) }"#, "read ?"),
            (r#"BEGIN { split(".env", ARGV) }"#, "read ?"),
            ("BEGIN { getline ARGV[1] }", "read ?"),
            ("BEGIN { ARGC = 3 }", "read ?"),
        ],
    );
}

#[test]
fn what_cannot_be_seen_is_unseen() {
    let programs = [
        r#"@include "lib""#,
        r#"@load "filefuncs""#,
        r#"BEGIN { f = "sys" "tem"; @f("id") }"#,
        r#"BEGIN { SYMTAB["ARGC"] = 3 }"#,
        r#"{ print > "/inet/tcp/0/host.invalid/80" }"#,
        r#"{ "/inet4/tcp/0/host.invalid/80" |& getline }"#,
        r#"{ print length /"/; system("id") } #" }"#,
        r#"{ x = 1 /="/; system("id") } #" }"#,
        r#"/[\]/ { system("id") } #]/"#,
        r#"{ x = 1e1system("id") }"#,
        r#"{ print "open }"#,
        "{ print (1 }",
    ];
    check(read, &programs.map(|program| (program, "unseen")));
}

#[test]
fn acts_before_trouble_are_kept() {
    check(read, &[("{ print > \"a\"; ` }", "write a, unseen")]);
}
