//! Proves the table with the kernel: generated commands run under strace in a throw-away area, and may do nothing
//! there that their effects did not predict. `MENSHEN_SEED` and `MENSHEN_ROUNDS` vary the commands and their number.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helper fails by panicking")]

mod area;
mod arity;
#[path = "../common/mod.rs"]
mod common;
mod generate;
mod prediction;
mod trace;
mod words;

use std::collections::BTreeSet;

use area::Area;
use common::Entries;
use fastrand::Rng;

use generate::Subject;
use prediction::Prediction;

/// How often a command is made anew in search of one that is safe to run.
const ATTEMPTS: usize = 4;

#[derive(Default)]
struct Trial {
    entries: Entries,
    /// Kept only while it is just as it was made.
    area: Option<Area>,
    tried: BTreeSet<String>,
    ran: usize,
    succeeded: usize,
    touched: usize,
    faults: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Failed,
    Succeeded,
    TouchedFiles,
}

impl Trial {
    /// `None` if the command is not safe to run, or has run before.
    fn run(&mut self, command: &str) -> Option<Outcome> {
        self.tried.insert(command.to_owned()).then_some(())?;
        let area = self.area.get_or_insert_with(Area::new);
        let prediction = Prediction::of(area, area.describe(command, &self.entries))?;
        let observed = trace::observe(area, command);
        let surprises = prediction.surprises(area, &observed);
        self.area.take_if(|_| observed.has_changes());
        if !surprises.is_empty() {
            self.faults.push(format!("`{command}`: {}", surprises[..surprises.len().min(4)].join(", ")));
        }
        let outcome = match (observed.has_succeeded, observed.files.is_empty()) {
            (false, _) => Outcome::Failed,
            (true, true) => Outcome::Succeeded,
            (true, false) => Outcome::TouchedFiles,
        };
        self.ran += 1;
        self.succeeded += usize::from(outcome >= Outcome::Succeeded);
        self.touched += usize::from(outcome == Outcome::TouchedFiles);
        Some(outcome)
    }

    fn run_one_of(&mut self, mut make: impl FnMut() -> String) -> Option<Outcome> {
        (0..ATTEMPTS).find_map(|_| self.run(&make()))
    }

    fn finish(&self) {
        println!(
            "{} commands ran, {} succeeded, {} of those touched files",
            self.ran, self.succeeded, self.touched
        );
        common::assert_none(&self.faults);
    }
}

/// Tries every installed entry that is wanted, and counts those that reached an outcome.
fn try_entries(trial: &mut Trial, is_wanted: fn(&Subject) -> bool) -> impl Fn(Outcome) -> usize + use<> {
    let table = common::built_in_entries();
    let mut best = Vec::new();
    for subject in generate::installed(&table).into_iter().filter(is_wanted) {
        let mut random = Rng::with_seed(common::seed_for(&subject.spelling));
        let share = if subject.takes_files() { 2 + subject.program.flags.len() / 2 } else { 1 };
        let (wanted, mut outcomes) = (share * common::rounds(), Vec::new());
        // Random words often make a program fail. Such a run is checked too, but earns another.
        for _ in 0..wanted + (share - 1) * common::rounds() {
            outcomes.extend(trial.run_one_of(|| subject.command(&mut random)));
            if outcomes.iter().filter(|outcome| **outcome != Outcome::Failed).count() == wanted {
                break;
            }
        }
        best.extend(outcomes.into_iter().max());
    }
    let count = move |least| best.iter().filter(|outcome| **outcome >= least).count();
    let [ran, succeeded, touched] = [Outcome::Failed, Outcome::Succeeded, Outcome::TouchedFiles].map(&count);
    println!("{ran} programs or subcommands ran, {succeeded} succeeded, {touched} of those touched files");
    count
}

#[test]
fn each_installed_program_does_only_what_its_entry_predicts() {
    let mut trial = Trial::default();
    let reached = try_entries(&mut trial, |subject| subject.executable() != "git");
    trial.finish();
    assert!(
        reached(Outcome::Succeeded) >= 90 && reached(Outcome::TouchedFiles) >= 60 && trial.touched >= 100
    );
}

#[test]
fn each_git_subcommand_does_only_what_its_entry_predicts() {
    let mut trial = Trial::default();
    let reached = try_entries(&mut trial, |subject| subject.executable() == "git");
    trial.finish();
    assert!(reached(Outcome::TouchedFiles) >= 35 && trial.touched >= 50);
}

#[test]
fn files_handed_from_one_command_to_another_are_predicted() {
    let (table, mut trial) = (common::built_in_entries(), Trial::default());
    let subjects = generate::installed(&table);
    let subjects: Vec<_> = subjects.iter().filter(|subject| subject.takes_files()).collect();
    for number in 0..300 * common::rounds() {
        let mut random = Rng::with_seed(common::seed_for(number));
        let subject =
            subjects.iter().min_by_key(|subject| common::seed_for((number, &subject.spelling))).unwrap();
        trial.run_one_of(|| generate::compound(&mut random, subject));
    }
    trial.finish();
    assert!(trial.touched >= 60);
}

#[test]
fn a_wrong_entry_is_caught_where_the_right_one_passes() {
    let cases = [
        ("cat a.txt", "operands = 'list*'", "Read a.txt"),
        ("touch new", "operands = 'read*'", "Created new"),
        ("chmod 600 a.txt", "operands = 'text read'", "Changed a.txt"),
        ("rm a.txt", "operands = 'edit*'", "Deleted a.txt"),
        ("mv a.txt new", "operands = 'copy destination'", "Renamed a.txt"),
        (
            "grep -r word src",
            "switches = '-r'\noperands = 'text read'\ntraits = 'recursive skip-hidden'",
            "Read src/.env",
        ),
        ("nice uname", "operands = 'text'", "uname"),
    ];
    for (command, entry, surprise) in cases {
        let entry = format!("[programs.{}]\n{entry}", command.split(' ').next().unwrap());
        let mut wrong = Trial { entries: common::entries_in("wrong", &entry), ..Trial::default() };
        let mut right = Trial::default();
        assert!(wrong.run(command).and(right.run(command)) >= Some(Outcome::Succeeded), "{command}");
        assert!(wrong.faults.concat().ends_with(surprise), "{command}: {:?}", wrong.faults);
        common::assert_none(&right.faults);
    }
}

#[test]
fn a_connection_that_no_effect_predicts_is_blocked_and_caught() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let command = format!("bash -c ': >/dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    assert!(Trial::default().run(&command).is_none());
    let entries = common::entries_in("wrong", "[programs.bash]\ntraits = 'inert'");
    let mut wrong = Trial { entries, ..Trial::default() };
    wrong.run(&command);
    assert!(wrong.faults.concat().contains("AF_INET"), "{:?}", wrong.faults);
    assert!(listener.accept().is_err());
}
