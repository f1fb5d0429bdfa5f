//! Asks each installed program whether its flags take a value, since a wrong answer in an entry shifts the operands.
//! Given last, a flag that needs a value makes the program say so.

use menshen_policy::program::Role;
use menshen_shell::flags::{Flag, Takes};

use crate::area::Area;
use crate::common::{self, Entries};
use crate::generate::{Subject, installed};
use crate::prediction::Prediction;
use crate::trace::observe;

const FLAGS_A_ROUND: usize = 300;
const NEEDS_VALUE: [&str; 5] =
    ["requires an argument", "requires a value", "missing value", "value is required", "takes one parameter"];

/// What is wrong with the flag, or `None` if the command is not one to run.
fn faults_of(area: &mut Area, subject: &Subject, flag: &Flag, entries: &Entries) -> Option<Vec<String>> {
    let command = format!("{} {}", subject.spelling, flag.name);
    Prediction::of(area, area.describe(&command, entries))?;
    let observed = observe(area, &command);
    if observed.has_changes() {
        *area = Area::new();
    }
    let needs_value = NEEDS_VALUE.iter().any(|phrase| observed.errors.to_lowercase().contains(phrase));
    // A flag of another system's version is refused, though not always with a failing status.
    let is_foreign = observed.errors.contains("invalid option");
    // Where GNU and BSD disagree, an entry calls the flag a switch. Its value is then one more name, never content.
    let only_names = subject.program.operands.iter().all(|slot| slot.repeats && slot.role == Role::List);
    // A shell's `-c` asks for an operand, which its entry gives a role.
    let slots = flag.meaning.and_then(|meaning| meaning.operands.as_deref()).unwrap_or_default();
    let needs_operand = slots.first().is_some_and(|slot| slot.role == Role::Shell);
    let fault = match flag.takes {
        Takes::Value => (observed.has_succeeded && !needs_value && !is_foreign)
            .then_some("needs no value, so its entry hides the next word"),
        _ => (needs_value && !only_names && !needs_operand)
            .then_some("needs a value, which its entry takes for an operand"),
    };
    Some(fault.map(|fault| format!("`{command}` {fault}")).into_iter().collect())
}

#[test]
fn flags_take_a_value_exactly_when_their_entry_says_so() {
    let (table, none) = (common::built_in_entries(), Entries::new());
    let subjects = installed(&table);
    let mut flags: Vec<_> = subjects
        .iter()
        .flat_map(|subject| subject.flags().into_iter().map(move |flag| (subject, flag)))
        .collect();
    flags.retain(|(_, flag)| flag.name != "-NUM");
    flags.sort_by_cached_key(|(subject, flag)| common::seed_for((&subject.spelling, flag.name)));
    let mut area = Area::new();
    let checked = flags.iter().filter_map(|(subject, flag)| faults_of(&mut area, subject, flag, &none));
    let checked: Vec<_> = checked.take(FLAGS_A_ROUND * common::rounds()).collect();
    println!("{} flags checked", checked.len());
    common::assert_none(&checked.concat());
    assert!(checked.len() >= FLAGS_A_ROUND);
}

#[test]
fn a_flag_with_the_wrong_arity_is_caught() {
    let wrong = common::entries_in(
        "wrong",
        "[programs.head]\nswitches = '-n -q'\noptions = '-v'\noperands = 'read*'",
    );
    let head = &installed(&wrong)[0];
    let is_caught = |flag: &Flag| !faults_of(&mut Area::new(), head, flag, &wrong).unwrap().is_empty();
    let caught: Vec<_> = head.flags().into_iter().filter(is_caught).map(|flag| flag.name).collect();
    assert_eq!(caught, ["-n", "-v"]);
}
