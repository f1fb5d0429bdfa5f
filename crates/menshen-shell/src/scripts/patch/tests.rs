//! Tables of diffs and `*** Begin Patch` envelopes, with their acts.
//! Diffs are read with `-p1` unless a test says otherwise.

use super::super::tests::{brief, check};
use super::{read, read_envelope};

const HUNK: &str = "@@ -1 +1 @@\n-a\n+b\n";

/// `HUNK` in a case stands for a small, well-formed hunk.
#[track_caller]
fn check_diffs(cases: &[(&str, &str)]) {
    check(|text| read(&text.replace("HUNK", HUNK), Some(1)), cases);
}

#[test]
fn unified_and_context_diffs_name_their_files() {
    check_diffs(&[
        ("", ""),
        ("--- a/x\t2020-01-01\n+++ b/x\t2020-01-01\nHUNKHUNK--- a/y\n+++ b/y\nHUNK", "write x, write y"),
        ("--- a/x\r\n+++ b/x\r\nHUNK", "write x"),
        ("--- a/x.orig\n+++ b/x\nHUNK", "write x.orig, write x"),
        ("--- a/x y 2020-01-01 10:00:00\n+++ b/x y\nHUNK", "write x y, write x"),
        ("--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+a\n", "write x"),
        ("--- a/x\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "delete x"),
        ("--- a/x\n+++ b/x\t1970-01-01\n@@ -1 +0,0 @@\n-a\n", "write x, delete x"),
        ("*** a/x\n--- b/x\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n", "write x"),
        ("Index: a/x\n1c1\n< a\n---\n> b\n", "write x"),
        ("  --- a/x\n  +++ b/x\n  @@ -1 +1 @@\n  -a\n  +b\n", "write x"),
    ]);
}

#[test]
fn git_diffs_create_delete_rename_and_copy() {
    check_diffs(&[
        ("diff --git a/x b/x\nindex 1..2 100644\n--- a/x\n+++ b/x\nHUNK", "write x"),
        ("diff --git a/x y b/x y\nnew file mode 100644\n", "write x y"),
        ("diff --git a/x b/x\ndeleted file mode 100644\n", "delete x"),
        ("diff --git a/x b/x\nold mode 100644\nnew mode 100755\n", "write x"),
        ("diff --git a/x b/d/y\nrename from x\nrename to d/y\n--- a/x\n+++ b/d/y\nHUNK", "move x > d/y"),
        ("diff --git a/x y b/z w\nrename from x y\nrename to z w\n", "move x y > z w"),
        ("diff --git a/x b/y\nrename from p\nrename to q\n", "move x > y, move p > q"),
        ("diff --git a/x b/x\n--- a/p\n+++ b/q\nHUNK", "move p > q, write x"),
        ("diff --git a/x b/y\ncopy from x\ncopy to y\n", "read x, write y"),
        ("diff --git \"a/\\303\\251\\t\" \"b/\\303\\251\\t\"\nGIT binary patch\nliteral 1\n", "write é\t"),
    ]);
}

#[test]
fn strip_removes_leading_folders() {
    let diff = format!("--- /a//b/c\n+++ /a//b/c\n{HUNK}");
    for (strip, name) in [(Some(0), "/a//b/c"), (Some(1), "a//b/c"), (Some(2), "b/c"), (None, "c")] {
        assert_eq!(brief(&read(&diff, strip)), format!("write {name}"));
    }
}

#[test]
fn only_a_well_formed_hunk_hides_what_looks_like_a_header() {
    check_diffs(&[
        ("--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n 1d\n--- a/y\n+++ b/y\nHUNK", "write x"),
        ("--- a/x\n+++ b/x\n@@ -1,9 +1,9 @@\n text\n--- a/y\n+++ b/y\nHUNK", "write x, write y"),
        ("*** a/x\n--- b/x\n***************\n*** 1,2 ****\n  --- a/y\n- --- a/z\n--- 1 ----\n", "write x"),
    ]);
}

#[test]
fn links_and_nameless_diffs_write_anywhere() {
    check_diffs(&[
        ("diff --git a/x b/x\nnew file mode 120000\n", "write ?, write x"),
        ("diff --git a/x b/x\nindex 1..2 120000\n", "write ?, write x"),
        ("diff --git a/x y b/z w\n", "write ?"),
        ("1c1\n< a\n---\n> b\n", "write ?"),
        ("Index: a/x\n1a\ntext\n.\n", "write ?, write x"),
        ("--- \"a/\\377\"\n", "write ?"),
        ("--- a/.env\0x\n+++ b/.env\0x\nHUNK", "write ?"),
        ("HUNK", "write ?"),
        ("no diff here", "write ?"),
    ]);
}

#[test]
fn envelopes_name_their_files() {
    check(
        |body| read_envelope(&format!("<<'EOF'\n *** Begin Patch \r\n{body}\n*** End Patch\nEOF\n")),
        &[
            ("*** Add File: a b\n+*** Delete File: c", "write a b"),
            ("*** Update File: a \r\n@@\r\n-x\r\n*** End of File\r\n*** Delete File: b", "write a, delete b"),
            ("*** Update File: a\n*** Move to: b\n@@\n *** Delete File: c\n+x", "move a > b"),
            ("*** Add File: a\n+x\n \u{a0}*** Delete File: b", "write a, delete b"),
            ("*** Update File: a\n@@\n *** Delete File: b\n+x", "write a"),
            ("*** Delete File:  a", "delete  a, delete a"),
            ("*** Add File: a\n*** Link File: b", "write a, write ?"),
            ("*** Move to: b", "write ?"),
            ("*** Add File: ", "write ?"),
            ("", "write ?"),
        ],
    );
}
