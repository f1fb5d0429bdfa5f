//! Writers that race, die or run out of space never break the chain or lose an acknowledged record.
//! The writer processes are this test program, started again to run `writer`.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use menshen_audit::{DecisionEntry, Entry, Log, RepairEntry, new_request_id};
use sha2::{Digest, Sha256};

use crate::support::{Scratch, decision, numbered};

/// Appends records, and prints the id of each once it is written.
#[test]
#[ignore = "the other tests run it as a child process"]
fn writer() {
    let (Some(folder), Ok(count)) = (env::var_os("WRITER_FOLDER"), env::var("WRITER_COUNT")) else { return };
    let log = Log::open(folder.as_ref()).unwrap().with_segment_limit(100_000);
    let marker = log.redactor(&|_| false).conceal("shared");
    for n in 0..count.parse::<u32>().unwrap() {
        let id = new_request_id();
        // Some records span several pages, where a kill can interrupt the write.
        let reason = "x".repeat(if n % 8 == 7 { 20_000 } else { 10 });
        match log.append(&Entry::Decision(DecisionEntry { reason, rule: marker.clone(), ..decision(&id) })) {
            Ok(()) => println!("\nwrote {id}"),
            Err(error) => return println!("\nfailed {error}"),
        }
    }
}

fn spawn_writer(log: &Scratch, count: u32, setup: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("{setup}\nexec \"$0\" --exact crashes::writer --ignored --nocapture")])
        .arg(env::current_exe().unwrap())
        .env("WRITER_FOLDER", &log.folder)
        .env("WRITER_COUNT", count.to_string())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn output(child: Child) -> String {
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

fn decisions(log: &Scratch) -> Vec<DecisionEntry> {
    log.all().into_iter().filter_map(|record| record.into_decision()).collect()
}

fn assert_holds_acknowledged(log: &Scratch, output: &str) {
    let stored: HashSet<_> = decisions(log).into_iter().map(|entry| entry.request_id).collect();
    let ids: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("wrote ")).collect();
    assert!(!ids.is_empty() && ids.iter().all(|id| stored.contains(*id)));
}

#[test]
fn a_record_torn_at_any_length_is_repaired_and_the_repair_recorded() {
    // The last record is the first of all, the first of a segment, or one within a segment.
    for (records, segment_limit) in [(1, u64::MAX), (2, 1), (2, u64::MAX)] {
        let log = Scratch::filled(records, segment_limit);
        let mut lines = log.lines();
        let last = lines.pop().unwrap().into_bytes();
        for len in 1..last.len() {
            log.write([lines.concat().as_bytes(), &last[..len]].concat());
            let kept = len == last.len() - 1;
            let torn_sha256 = hex::encode(Sha256::digest(&last[..len]));
            let repair = RepairEntry { torn_bytes: len as u64, torn_sha256, kept };
            let mut expected: Vec<_> = (1..records + usize::from(kept)).map(numbered).collect();

            let pending = log.verify().unwrap();
            assert_eq!((pending.records as usize, pending.torn), (expected.len(), Some(repair.clone())));
            assert_eq!(log.newest_first().unwrap().map(Result::unwrap).count(), expected.len());

            log.append(&numbered(9)).unwrap();
            expected.extend([Entry::Repair(repair), numbered(9)]);
            assert_eq!(log.all().into_iter().map(|record| record.entry).collect::<Vec<_>>(), expected);
            assert_eq!(log.verify().unwrap().torn, None);
        }
    }
}

#[test]
fn a_repair_that_is_itself_torn_is_repaired() {
    let log = Scratch::filled(1, u64::MAX);
    let start = log.lines()[0].len();
    log.write(log.lines().concat() + "{\"v\":1,\"se");
    log.append(&numbered(2)).unwrap();
    let (bytes, repair_len) = (fs::read(log.current()).unwrap(), log.lines()[1].len());
    for len in start + 1..=start + repair_len {
        log.write(&bytes[..len]);
        log.append(&numbered(3)).unwrap();
        log.verify().unwrap();
        assert!(matches!(log.all()[1].entry, Entry::Repair(_)));
    }
}

#[test]
fn the_chain_continues_after_a_crash_in_the_middle_of_a_roll() {
    let log = Scratch::filled(2, u64::MAX);
    fs::rename(log.current(), log.folder.join("0000000000000002.jsonl")).unwrap();
    assert_eq!(log.verify().unwrap().records, 2);
    log.append(&numbered(3)).unwrap();
    assert_eq!(log.verify().unwrap().records, 3);
}

#[test]
fn parallel_processes_share_one_chain_and_one_key() {
    let log = Scratch::new();
    let children: Vec<_> = (0..16).map(|_| spawn_writer(&log, 20, "")).collect();
    let written: String = children.into_iter().map(output).collect();
    let verified = log.verify().unwrap();
    assert!(verified.records == 320 && verified.segments > 3, "{verified:?}");
    assert_holds_acknowledged(&log, &written);
    let marker = log.redactor(&|_| false).conceal("shared");
    assert!(marker.starts_with("[secret:") && decisions(&log).iter().all(|entry| entry.rule == marker));
}

#[test]
fn readers_see_a_whole_chain_while_threads_append_and_roll() {
    let log = Scratch::filled(1, 10_000);
    thread::scope(|scope| {
        let write = || (0..100).for_each(|n| log.append(&numbered(n)).unwrap());
        let writers: Vec<_> = (0..8).map(|_| scope.spawn(write)).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(log.verify().unwrap().torn, None);
            let seqs: Vec<_> = log.newest_first().unwrap().map(|record| record.unwrap().seq).collect();
            assert!(seqs.iter().rev().copied().eq(1..=seqs.len() as u64));
        }
    });
    assert_eq!(log.verify().unwrap().records, 801);
}

#[test]
fn killed_writers_lose_no_acknowledged_record() {
    let log = Scratch::new();
    let mut rng = fastrand::Rng::with_seed(2);
    let mut written = String::new();
    for _ in 0..20 {
        for mut child in [(); 2].map(|()| spawn_writer(&log, u32::MAX, "")) {
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
            written += &(lines.find(|line| line.starts_with("wrote ")).unwrap() + "\n");
            thread::sleep(Duration::from_micros(rng.u64(..1500)));
            child.kill().unwrap();
            child.wait().unwrap();
            written.extend(lines.map(|line| line + "\n"));
        }
    }
    assert!(!written.contains("failed"), "{written}");
    log.verify().unwrap();
    assert_holds_acknowledged(&log, &written);
}

#[test]
fn a_write_that_runs_out_of_space_fails_and_the_log_recovers() {
    let log = Scratch::new();
    let mut written = String::new();
    for blocks in [1, 1, 2, 3, 3, 5, 8] {
        let printed = output(spawn_writer(&log, 100, &format!("trap '' XFSZ; ulimit -f {blocks}")));
        assert!(printed.contains("failed cannot write to") && printed.contains("free space"), "{printed}");
        log.verify().unwrap();
        written += &printed;
    }
    log.append(&numbered(1)).unwrap();
    assert_eq!(log.verify().unwrap().torn, None);
    assert!(log.all().iter().any(|record| matches!(record.entry, Entry::Repair(_))));
    assert_holds_acknowledged(&log, &written);
}

#[test]
fn a_file_that_cannot_be_opened_is_named() {
    for name in ["lock", "current.jsonl"] {
        let log = Scratch::new();
        fs::create_dir_all(log.folder.join(name)).unwrap();
        let message = log.append(&numbered(1)).unwrap_err().to_string();
        assert!(message.starts_with("cannot open") && message.contains(name), "{message}");
        fs::remove_dir(log.folder.join(name)).unwrap();
        log.append(&numbered(1)).unwrap();
    }
}
