//! The effects of tools that take a path, a patch or a URL and no command line. They are described by the same code
//! as the shell's, so that one rule holds for both.

use std::collections::BTreeSet;

use menshen_policy::files::Filter;
use menshen_policy::{Access, Effect, Nature, Origin, Permission, ResolvedPath};

use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::programs::{add_glob, network_effect};
use crate::scripts::patch;
use crate::touch::At;
use crate::{Context, marks};

/// How a search tool walks.
pub struct Search<'a> {
    /// As ripgrep's `--glob`.
    pub globs: &'a [&'a str],
    pub includes_ignored: bool,
}

fn described(context: &Context, work: impl FnOnce(&mut Interpreter, &At)) -> Vec<Effect> {
    let mut interpreter = Interpreter::new(context);
    work(
        &mut interpreter,
        &At { cwd: Some(ResolvedPath::folder(context.places.files, context.cwd)), invocation: None },
    );
    interpreter.effects.into_iter().map(|effect| Effect { origin: Origin::default(), ..effect }).collect()
}

/// Hosts expand `~` in a path, and take an empty one as the working folder.
fn path_argument(context: &Context, path: &str) -> Arg {
    let is_from_home = path == "~" || path.starts_with("~/");
    let path = if is_from_home { context.places.layout.absolute(path) } else { path.to_owned() };
    Arg::new(if path.is_empty() { ".".into() } else { marks::disarm(&path) }, &(0..0))
}

/// A folder stands for all that it holds.
pub fn describe_path(context: &Context, access: Access, path: &str) -> Vec<Effect> {
    described(context, |interpreter, at| {
        interpreter.touch(at, access, &path_argument(context, path), Some(&Filter::default()))
    })
}

pub fn describe_search(context: &Context, path: &str, search: &Search) -> Vec<Effect> {
    let mut filter = Filter { skip_ignored: !search.includes_ignored, ..Filter::default() };
    search.globs.iter().for_each(|glob| add_glob(&mut filter, &marks::disarm(glob)));
    let mut effects = described(context, |interpreter, at| {
        interpreter.touch(at, Access::Read, &path_argument(context, path), Some(&filter))
    });
    let is_secret = |effect: &Effect| effect.nature == Nature::SecretInSubtree;
    let names: BTreeSet<_> = effects
        .iter()
        .filter(|effect| is_secret(effect))
        .filter_map(|effect| effect.target.path())
        .collect::<Vec<_>>()
        .into_iter()
        .map(|path| format!("!{}", path.name()))
        .collect();
    let globs = names.into_iter().take(24).collect::<Vec<_>>().join(" ");
    let advice = format!(
        "Leave the secrets out: search a narrower folder, or only some names (such as *.py), or add the globs {}",
        menshen_policy::printable(&globs)
    );
    effects
        .iter_mut()
        .filter(|effect| is_secret(effect))
        .for_each(|effect| effect.retry = Some(advice.as_str().into()));
    effects
}

/// Takes the `*** Begin Patch` form, or a diff as git writes it.
pub fn describe_patch(context: &Context, text: &str) -> Vec<Effect> {
    let text = marks::disarm(text);
    let acts = if text.contains("*** Begin Patch") {
        patch::read_envelope(&text)
    } else {
        patch::read(&text, Some(1))
    };
    described(context, |interpreter, at| {
        acts.into_iter().for_each(|act| interpreter.file_act(at, act, &(0..0)))
    })
}

pub fn describe_url(context: &Context, permission: Permission, url: &str) -> Vec<Effect> {
    let url = marks::disarm(url.trim());
    match crate::programs::file_of_url(&url) {
        Some(path) => {
            let access = if permission == Permission::NET_READ { Access::Read } else { Access::Write };
            described(context, |interpreter, at| {
                interpreter.touch(at, access, &Arg::new(path, &(0..0)), None)
            })
        }
        None => vec![network_effect(permission, &url)],
    }
}
