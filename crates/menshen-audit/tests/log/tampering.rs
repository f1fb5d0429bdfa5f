//! Every edit to a log is found, and `verify` names its place and its kind.
//! Each test tries its edit at every position in turn.

use std::fs;

use menshen_audit::{Cause, Error};
use sha2::{Digest, Sha256};

use crate::support::{Scratch, numbered};

fn rehash(line: &str) -> String {
    let (hashed, _) = line.rsplit_once(",\"hash\":").unwrap();
    format!("{hashed},\"hash\":\"{}\"}}\n", hex::encode(Sha256::digest(hashed)))
}

fn after_edit(log: &Scratch, edit: impl FnOnce(&mut Vec<String>)) -> (usize, Cause) {
    let original = log.lines();
    let mut lines = original.clone();
    edit(&mut lines);
    log.write(lines.concat());
    let (_, line, cause) = log.broken();
    log.write(original.concat());
    log.verify().unwrap();
    (line, cause)
}

#[test]
fn every_changed_byte_is_found_on_its_line() {
    let log = Scratch::filled(3, u64::MAX);
    let original = fs::read(log.current()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for at in 0..original.len() {
        let line = 1 + original[..at].iter().filter(|&&b| b == b'\n').count();
        for changed in [original[at] ^ rng.u8(1..), b'\n', b' '].into_iter().filter(|&b| b != original[at]) {
            let mut bytes = original.clone();
            bytes[at] = changed;
            log.write(bytes);
            assert_eq!(log.broken().1, line, "byte {at} set to {changed}");
        }
    }
}

#[test]
fn an_edited_record_is_altered_and_with_a_new_hash_breaks_the_next_link() {
    let log = Scratch::filled(5, u64::MAX);
    let edit = |line: &str| line.replace("allow", "deny");
    for n in 0..4 {
        assert_eq!(after_edit(&log, |lines| lines[n] = edit(&lines[n])), (n + 1, Cause::Altered));
        assert_eq!(after_edit(&log, |lines| lines[n] = rehash(&edit(&lines[n]))), (n + 2, Cause::Relinked));
    }
}

#[test]
fn a_removed_record_is_named() {
    let log = Scratch::filled(5, u64::MAX);
    let remove = |n| after_edit(&log, |lines| drop(lines.remove(n)));
    assert_eq!(remove(0), (1, Cause::MissingSegment { first: 1, last: 1 }));
    for seq in 2..5 {
        assert_eq!(remove(seq as usize - 1), (seq as usize, Cause::Removed { first: seq, last: seq }));
    }
}

#[test]
fn an_inserted_line_is_found() {
    let log = Scratch::filled(4, u64::MAX);
    for n in 1..4 {
        assert_eq!(after_edit(&log, |lines| lines.insert(n, lines[0].clone())), (n + 1, Cause::Inserted));
        assert_eq!(after_edit(&log, |lines| lines.insert(n, "\n".into())), (n + 1, Cause::Inserted));
        let forged = rehash(&log.lines()[n].replace("ann", "bob"));
        assert_eq!(after_edit(&log, |lines| lines.insert(n, forged)), (n + 2, Cause::Inserted));
    }
}

#[test]
fn swapped_records_are_reordered() {
    let log = Scratch::filled(5, u64::MAX);
    for (a, b) in (0..5).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let cause = Cause::Reordered { expected: a as u64 + 1, found: b as u64 + 1 };
        assert_eq!(after_edit(&log, |lines| lines.swap(a, b)), (a + 1, cause));
    }
}

#[test]
fn every_missing_or_shortened_sealed_segment_is_found() {
    let log = Scratch::filled(9, 600);
    let segments = log.segments();
    assert_eq!(segments.len(), 5);
    for (pair, last) in segments.windows(2).zip([2, 4, 6, 8]) {
        let original = fs::read_to_string(&pair[0]).unwrap();
        fs::remove_file(&pair[0]).unwrap();
        assert_eq!(log.broken(), (pair[1].clone(), 1, Cause::MissingSegment { first: last - 1, last }));
        fs::write(&pair[0], original.split_inclusive('\n').next().unwrap()).unwrap();
        assert_eq!(log.broken(), (pair[0].clone(), 2, Cause::Removed { first: last, last }));
        fs::write(&pair[0], original.trim_end()).unwrap();
        assert_eq!(log.broken(), (pair[0].clone(), 2, Cause::Altered));
        fs::write(&pair[0], original).unwrap();
    }
    assert_eq!(log.verify().unwrap().records, 9);
}

#[test]
fn a_file_that_poses_as_a_segment_is_found() {
    let log = Scratch::filled(1, u64::MAX);
    let stray = log.folder.join("extra.jsonl");
    fs::copy(log.current(), &stray).unwrap();
    assert_eq!(log.broken(), (stray, 1, Cause::StrayFile));
}

#[test]
fn an_unknown_version_is_neither_verified_nor_continued() {
    let log = Scratch::filled(1, u64::MAX);
    log.write(rehash(&log.lines()[0].replace("\"v\":1", "\"v\":2")));
    assert_eq!(log.broken().2, Cause::UnknownVersion(2));
    assert!(log.append(&numbered(2)).unwrap_err().to_string().contains("upgrade Menshen"));
}

#[test]
fn a_damaged_end_stops_appends_and_is_left_as_evidence() {
    let log = Scratch::filled(2, u64::MAX);
    let [first, second] = &log.lines()[..] else { panic!() };
    let edited = second.replace("allow", "deny");
    let overlong = "x".repeat(3 << 20);
    // Dropping the newline must not pass an edited record off as a torn one.
    for end in ["garbage\n", "garbage", "\n", &edited, edited.trim_end(), first.trim_end(), &overlong] {
        let bytes = format!("{first}{end}");
        log.write(&bytes);
        let error = log.append(&numbered(3)).unwrap_err();
        assert!(
            matches!(error, Error::DamagedEnd { .. }) && error.to_string().contains("move its folder aside")
        );
        assert_eq!(log.broken().1, 2);
        assert!(log.lines().concat() == bytes);
    }
}

#[test]
fn dropping_the_last_record_shows_only_in_the_head() {
    let log = Scratch::filled(2, u64::MAX);
    let before = log.verify().unwrap();
    log.write(&log.lines()[0]);
    assert_ne!(log.verify().unwrap().head, before.head);
}
