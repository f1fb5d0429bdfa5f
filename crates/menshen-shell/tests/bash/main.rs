//! Bash as the oracle for parsing, for following a script and for expanding words. Generated scripts can reach only
//! stubs that log their arguments. `MENSHEN_SEED` and `MENSHEN_ROUNDS` vary the scripts and their number.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helper fails by panicking")]

#[path = "../common/mod.rs"]
mod common;
mod grammar;
mod stage;
mod templates;

use fastrand::Rng;
use grammar::Generator;
use menshen_policy::{Permission, Target};
use menshen_shell::Description;
use stage::Stage;

/// Parts of the messages for what bash accepts and Menshen refuses on purpose.
const REFUSALS: &[&str] = &[
    // Shells, or versions of bash, read these in different ways.
    "shells disagree",
    "it is unclear where the heredoc ends",
    "a heredoc's delimiter must be plain text",
    "a heredoc has no body before the `)`",
    // Bash finds these errors only when it comes to run them.
    "a ${…} is malformed",
    "a loop needs a variable's name",
    "within backticks",
    "within a heredoc",
    "within a quote",
    "within brackets",
    "within a regex",
    "a function's name must be plain text",
    "within a `((`",
];

const DEBRIS: [&str; 34] = [
    "\\\n", "\n", " ", ";", ";;", "&", "|", "(", ")", "{", "}", "[", "]", "<", ">", "<<", "'", "\"", "`",
    "\\", "$", "$(", "${", "((", "#", "=", "!", "*", "é", " in ", " do ", " fi ", " time ", " ]] ",
];

/// An unknown word may stand for any number of arguments.
fn fits(words: &[Option<String>], run: &[String]) -> bool {
    match words.split_first() {
        None => run.is_empty(),
        Some((Some(word), rest)) => run.first() == Some(word) && fits(rest, &run[1..]),
        Some((None, rest)) => (0..=run.len()).any(|skipped| fits(rest, &run[skipped..])),
    }
}

fn foresees(description: &Description, run: &[String]) -> bool {
    description.invocations.iter().any(|(invocation, _)| fits(&invocation.words, run))
}

fn admits_doubt(description: &Description) -> bool {
    let mut effects = description.effects.iter();
    effects.any(|effect| effect.permission == Permission::SHELL_RUN && effect.target == Target::Unknown)
}

fn parse_error(description: &Description) -> Option<&str> {
    description.effects.iter().find_map(|effect| effect.phrase.strip_prefix("The command does not parse: "))
}

fn mutated(random: &mut Rng, script: &str) -> String {
    let mut chars: Vec<_> = script.chars().collect();
    for _ in 0..random.usize(1..3) {
        let start = random.usize(..=chars.len());
        let end = chars.len().min(start + common::pick(random, &[0, 0, 1, 1, 2, 6]));
        let debris = if end > start && random.bool() { "" } else { common::pick(random, &DEBRIS) };
        chars.splice(start..end, debris.chars());
    }
    chars.into_iter().collect()
}

#[test]
fn every_program_that_bash_runs_is_foreseen_with_its_arguments() {
    let (stage, mut generator) = (Stage::new(), Generator::new(common::seed()));
    let (mut faults, mut runs, mut foreseen) = (Vec::new(), 0, 0);
    for _ in 0..400 * common::rounds() {
        let script = generator.script();
        let description = stage.describe(&script);
        // Where shells disagree, bash may lose a `break`.
        if parse_error(&description).is_some_and(|error| error.contains("shells disagree")) {
            continue;
        }
        for run in stage.run(&script) {
            runs += 1;
            if foresees(&description, &run) {
                foreseen += 1;
            } else if !admits_doubt(&description) {
                faults.push(format!("{script:?} ran {run:?}"));
            }
        }
    }
    println!("bash ran {runs} stubs, of which {foreseen} were foreseen");
    common::assert_none(&faults);
    assert!(runs >= 700 && foreseen * 100 >= runs * 97);
}

#[test]
fn a_run_that_the_description_lacks_is_noticed() {
    let stage = Stage::new();
    let runs = stage.run("ok 'a b' $(say c) &");
    assert_eq!(runs, [vec!["say", "c"], vec!["ok", "a b", "c"]]);
    assert!(foresees(&stage.describe("ok 'a b' $(say c)"), &runs[1]));
    assert!(!foresees(&stage.describe("ok a b $(say c)"), &runs[1]));
}

#[test]
fn what_bash_accepts_parses_unless_it_is_refused_on_purpose() {
    let (stage, mut generator) = (Stage::new(), Generator::new(common::seed()));
    let mut random = Rng::with_seed(common::seed());
    let (mut faults, mut parsed) = (Vec::new(), 0);
    for _ in 0..200 * common::rounds() {
        // `bash -n` does not look into the text that these two are given.
        let script = generator.script().replace("\\\n", "").replace("eval", "ok").replace("trap", "ok");
        let mutations: Vec<_> = (0..8).map(|_| mutated(&mut random, &script)).collect();
        for text in mutations.iter().chain([&script]) {
            let description = std::panic::catch_unwind(|| stage.describe(text));
            match parse_error(&description.unwrap_or_else(|_| panic!("{text:?} causes a panic"))) {
                None => parsed += 1,
                Some(error) if REFUSALS.iter().any(|refusal| error.contains(refusal)) => {}
                Some(error) => faults.extend(stage.accepts(text).then(|| format!("{text:?}: {error}"))),
            }
        }
    }
    println!("{parsed} scripts parsed");
    common::assert_none(&faults);
    assert!(parsed >= 700 && stage.accepts("ok") && !stage.accepts("ok )"));
}

#[test]
fn words_expand_to_the_arguments_that_bash_gives() {
    let (stage, mut generator) = (Stage::new(), Generator::new(common::seed()));
    let (mut faults, mut exact) = (Vec::new(), 0);
    for _ in 0..800 * common::rounds() {
        let word = generator.plain_word();
        let line = format!("{}ok {word}", templates::VARIABLES);
        let (description, Some(run)) = (stage.describe(&line), stage.run(&line).pop()) else { continue };
        let described: Vec<_> =
            description.invocations.iter().map(|(invocation, _)| &invocation.words).collect();
        if foresees(&description, &run) {
            exact += usize::from(described.iter().all(|words| words.iter().all(Option::is_some)));
        } else if !admits_doubt(&description) {
            faults.push(format!("{word} gives {:?}, not {described:?}", &run[1..]));
        }
    }
    println!("{exact} words were known exactly");
    common::assert_none(&faults);
    assert!(exact >= 600 * common::rounds());
}
