//! What holds for every reader: any text is read without a panic, in linear time.
//! Also the shorthand in which their tables of cases give acts.

use super::{Act, awk, patch, sed};
use std::time::{Duration, Instant};

/// Acts on one line, such as `read a, write b, unseen`.
pub fn brief(acts: &[Act]) -> String {
    let word = |act: &Act| match act {
        Act::Read(name) => format!("read {name}"),
        Act::Write(name) => format!("write {name}"),
        Act::Delete(name) => format!("delete {name}"),
        Act::Move(old, new) => format!("move {old} > {new}"),
        Act::Shell(line) => format!("shell {line}"),
        Act::Variable(name) => format!("variable {name}"),
        Act::Environment => "environment".into(),
        Act::UnknownRead => "read ?".into(),
        Act::UnknownWrite => "write ?".into(),
        Act::Unseen(_) => "unseen".into(),
    };
    acts.iter().map(word).collect::<Vec<_>>().join(", ")
}

#[track_caller]
pub fn check(read: impl Fn(&str) -> Vec<Act>, cases: &[(&str, &str)]) {
    let results = cases.iter().map(|&(text, expected)| (text, expected, brief(&read(text))));
    let wrong: Vec<_> = results.filter(|(_, expected, found)| expected != found).collect();
    assert!(wrong.is_empty(), "(text, expected, found): {wrong:#?}");
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "s", "/", "\\", "[", "]", "[:", "\n", "\r", "\"", "(", ")", "{", ";", " ", "é", "门", "\u{FDD0}", "\0", "1", "w",
    "a", "print", "getline", "ARGV", ">", "|", "++", "--- ", "+++ ", "*** ", "diff --git ", "rename from ",
    "@@ -1,99999 +1,99999 @@\n", "********\n*** 1,9999 ****\n", "*** Update File: ", "*** Move to: ", " 2020-01-01",
];

fn read_with_all(text: &str) {
    sed::read(text);
    awk::read(text);
    patch::read(text, Some(1));
    patch::read_envelope(text);
}

#[test]
fn no_text_makes_a_reader_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..50_000 {
        let text: String = (0..rng.usize(..14)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect();
        read_with_all(&text);
    }
}

#[test]
fn long_repetitive_text_is_read_quickly() {
    for piece in PIECES {
        let start = Instant::now();
        read_with_all(&piece.repeat(200_000 / piece.len()));
        assert!(start.elapsed() < Duration::from_secs(10), "{piece:?}");
    }
}
