//! The stored format and its bounds.
//! `tests/format-1` is a log as the first release wrote it. It must verify for ever: never regenerate it.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use menshen_audit::{DecisionEntry, Entry, Log, ResultSummary, new_request_id};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Scratch, decision, numbered};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

#[test]
fn a_format_1_log_verifies_reads_and_continues() {
    let verified = Log::open(Path::new(FIXTURE)).unwrap().verify().unwrap();
    assert_eq!((verified.records, verified.segments), (5, 2));
    assert_eq!(verified.head, "892d909bbd22c2ed77064a99106b62500506b331412df9be583dd98d0f8dac3f");

    let log = Scratch::new();
    fs::create_dir_all(&log.folder).unwrap();
    for file in fs::read_dir(FIXTURE).unwrap().map(Result::unwrap) {
        fs::write(log.folder.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    let entries: Vec<_> = log.all().into_iter().map(|record| record.entry).collect();
    assert!(matches!(
        entries[..],
        [Entry::Decision(_), Entry::Outcome(_), Entry::Repair(_), Entry::Admin(_), Entry::Unknown]
    ));
    log.append(&numbered(6)).unwrap();
    assert_eq!(log.verify().unwrap().records, 6);
}

#[test]
fn a_line_is_flat_json_that_hashes_its_own_bytes() {
    let line = Scratch::filled(1, u64::MAX).lines().remove(0);
    let fields: Map<String, Value> = serde_json::from_str(&line).unwrap();
    let names: Vec<_> = fields.keys().map(String::as_str).collect();
    assert!(
        names.starts_with(&["v", "seq", "time", "kind", "request_id"]) && names.ends_with(&["prev", "hash"])
    );
    assert_eq!(fields["time"].as_str().unwrap().len(), "2026-01-02T03:04:05.000000Z".len());
    assert_eq!(fields["hash"], hex::encode(Sha256::digest(line.rsplit_once(",\"hash\":").unwrap().0)));
}

#[test]
fn the_folder_and_its_files_are_private() {
    let log = Scratch::filled(2, 1);
    log.redactor(&|_| false).conceal("x");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&log.folder), 0o700);
    let modes: Vec<_> = fs::read_dir(&log.folder).unwrap().map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!(modes, [0o600; 4]);
}

#[test]
fn huge_or_deep_fields_are_cut_and_the_call_is_still_recorded() {
    let log = Scratch::new();
    let effects = vec![json!({ "target": "x".repeat(100) }); 5_000];
    let huge = DecisionEntry { reason: "门".repeat(200_000), effects, ..decision("huge") };
    let deep = DecisionEntry { args: (0..200).fold(json!(1), |a, _| json!({ "a": a })), ..decision("deep") };
    for entry in [huge, deep] {
        log.append(&Entry::Decision(entry)).unwrap();
    }
    assert!(fs::metadata(log.current()).unwrap().len() < 64 << 10);
    let read = |id| log.decision_by_request(id).unwrap().unwrap().into_decision().unwrap();
    assert!(read("huge").reason.contains("[600000 bytes, sha256 "));
    assert!(read("huge").effects.last().unwrap()["sha256"].is_string());
    assert_eq!(read("huge").args, decision("").args);
    assert!(read("deep").args["sha256"].is_string());
}

#[test]
fn request_ids_are_typeable_and_distinct() {
    let ids: HashSet<_> = (0..20_000).map(|_| new_request_id()).collect();
    assert_eq!(ids.len(), 20_000);
    assert!(
        ids.iter().all(|id| id.len() == 14 && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'z')))
    );
}

#[test]
fn a_result_summary_keeps_field_names_but_no_data() {
    let token = format!("ghp_{}", "a".repeat(36));
    let result = json!([{ "id": 1, "isImage": false }, { "id": 2, token: 1, "ann@shop.example": 1, "13800138000": 1 }]);
    let summary = ResultSummary::of(&result);
    assert_eq!(summary.fields, ["id", "isImage", "[hidden]"]);
    assert_eq!(summary.size as usize, result.to_string().len());
    assert_eq!(summary.hash, hex::encode(Sha256::digest(result.to_string())));
    let wide: Map<_, _> = (0..500).map(|n| (format!("f{n}"), Value::Null)).collect();
    assert_eq!(ResultSummary::of(&wide.into()).fields.len(), 32);
}
