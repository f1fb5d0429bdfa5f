//! Runs the examples of program entries, in an imaginary project.

use std::collections::BTreeMap;

use menshen_policy::files::MemoryFiles;
use menshen_policy::program::Program;
use menshen_policy::{Effect, Layout, Nature, Permission, Places, Risk, Secrets};

use crate::{Context, describe};

const HOME: &str = "/home/user";
const PROJECT: &str = "/home/user/project";
const FILES: [(&str, &str); 7] = [
    ("a", ""),
    ("b", ""),
    ("src/a.py", ""),
    ("build/out", ""),
    (".env", ""),
    (".git/", ""),
    (".gitignore", "build/\n.env\n"),
];

#[derive(Debug)]
pub struct ExampleFailure {
    pub program: String,
    pub command: String,
    /// In the form that an example lists them.
    pub effects: Vec<String>,
}

/// Checks the examples of `checked`, with `programs` added to the built-in table.
pub fn check_examples(
    checked: &BTreeMap<String, Program>,
    programs: [&BTreeMap<String, Program>; 2],
) -> Vec<ExampleFailure> {
    let mut files = MemoryFiles::default();
    files.add("/tmp/", "");
    FILES.iter().for_each(|(path, content)| files.add(&format!("{PROJECT}/{path}"), content));
    let (layout, secrets) = (Layout::new(&files, HOME, PROJECT), Secrets::default());
    let places = Places::new(&layout, &files, &secrets, &[]);
    let context = Context { places: &places, cwd: PROJECT, programs, variable: &|_| None };
    let examples = checked
        .iter()
        .flat_map(|(name, program)| program.examples.iter().map(move |example| (name, example)));
    let failures = examples.filter_map(|(name, (command, expected))| {
        let found = summary(&places, &describe(&context, command).effects);
        let fits = |wanted: &String, (permission, target, risk): &(String, String, Risk)| {
            let mut words = wanted.split(' ');
            words.next() == Some(permission) && words.all(|word| word == target || word == risk.as_str())
        };
        // Unseen code can read the workspace anyway, so beside it such reads need not be listed.
        let runs_unseen = found.iter().any(|(permission, ..)| permission == Permission::SHELL_RUN.as_str());
        let goes_without_saying = |(permission, _, risk): &(String, String, Risk)| {
            runs_unseen && *risk == Risk::Low && matches!(permission.as_str(), "file:read" | "file:list")
        };
        let is_right = expected.iter().all(|wanted| found.iter().any(|effect| fits(wanted, effect)))
            && found.iter().all(|effect| {
                goes_without_saying(effect) || expected.iter().any(|wanted| fits(wanted, effect))
            });
        let effects =
            found.iter().map(|(permission, target, risk)| format!("{permission} {target} {risk}")).collect();
        (!is_right).then(|| ExampleFailure { program: name.clone(), command: command.clone(), effects })
    });
    failures.collect()
}

/// Each permission and target once, at its highest risk.
fn summary(places: &Places, effects: &[Effect]) -> Vec<(String, String, Risk)> {
    let mut highest = BTreeMap::new();
    for effect in effects {
        let permission = match effect.nature {
            Nature::Listing => "file:list",
            Nature::Administers => "menshen:admin",
            _ => effect.permission.as_str(),
        };
        let risk = highest
            .entry((permission.to_owned(), effect.short_target(places).into_owned()))
            .or_insert(effect.risk);
        *risk = effect.risk.max(*risk);
    }
    highest.into_iter().map(|((permission, target), risk)| (permission, target, risk)).collect()
}
