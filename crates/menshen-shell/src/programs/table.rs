//! Looks up a program's entry, in the policy or in the built-in table.

use std::sync::OnceLock;

use menshen_policy::program::Program;

use crate::Context;

include!(concat!(env!("OUT_DIR"), "/table.rs"));

static PARSED: [OnceLock<Option<Box<Program>>>; COUNT] = [const { OnceLock::new() }; COUNT];

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The entry's own name, where it was found by an alias.
    pub name: &'a str,
    pub program: &'a Program,
}

pub fn lookup<'a>(context: &Context<'a>, name: &str) -> Option<Entry<'a>> {
    let [before, after] = context.programs.map(|programs| {
        move || {
            let (parent, last) = name.rsplit_once(' ').unwrap_or(("", name));
            let is_alias = |(own, program): &(&String, &Program)| {
                own.rsplit_once(' ').map_or("", |(parent, _)| parent) == parent
                    && program.aliases.iter().any(|alias| alias == last)
            };
            let (name, program) = programs.get_key_value(name).or_else(|| programs.iter().find(is_alias))?;
            Some(Entry { name, program })
        }
    });
    // A workspace's entry cannot explain away a subcommand of a built-in program either.
    let is_new = || built_in(name.split(' ').next().unwrap_or(name)).is_none();
    before().or_else(|| built_in(name)).or_else(|| after().filter(|_| is_new()))
}

fn built_in(name: &str) -> Option<Entry<'static>> {
    let index = SPANS.binary_search_by(|&(start, end)| NAMES[start as usize..end as usize].cmp(name)).ok()?;
    let (name, json) = BODIES[index];
    let program = PARSED[index].get_or_init(|| serde_json::from_str(json).ok()).as_ref()?;
    Some(Entry { name, program })
}
