//! The built-in table: every entry loads as a user's would, and its examples hold.

mod common;

use std::collections::BTreeMap;

use menshen_shell::check_examples;

#[test]
fn every_example_has_the_effects_that_it_lists() {
    let none = BTreeMap::new();
    let failures = check_examples(&common::built_in_entries(), [&none, &none]);
    let report: Vec<_> =
        failures.iter().map(|failure| format!("{} => {:?}", failure.command, failure.effects)).collect();
    assert!(report.is_empty(), "{}", report.join("\n"));
}

#[test]
fn every_entry_has_an_example_and_a_parent() {
    let entries = common::built_in_entries();
    for (name, entry) in &entries {
        assert!(!entry.examples.is_empty(), "{name} has no example");
        assert!(
            name.rsplit_once(' ').is_none_or(|(parent, _)| entries.contains_key(parent)),
            "{name} has no parent"
        );
    }
    assert!(entries.keys().filter(|name| !name.contains(' ')).count() >= 200);
}

#[test]
fn no_entry_gives_a_flag_two_meanings() {
    for (name, entry) in common::built_in_entries() {
        let lists = entry.flags.keys().chain([&entry.switches, &entry.options]);
        let mut flags: Vec<_> =
            lists.flat_map(|list| list.split_whitespace()).map(|flag| flag.trim_end_matches('?')).collect();
        flags.sort_unstable();
        assert_eq!(flags.windows(2).find(|pair| pair[0] == pair[1]), None, "in {name}");
    }
}
