//! A call of a declared tool, as effects.

use menshen_policy::{Access, Effect, Nature, Origin, Permission, Policy, Risk, Target, Use, Work};
use menshen_shell::{Context, Search};
use serde_json::{Map, Value};

/// Targets that one argument may list.
const MAX_TARGETS: usize = 1_000;

/// Fails if an argument cannot be a target.
pub(crate) fn effects_of(
    policy: &Policy,
    context: &Context,
    tool: &str,
    work: &Work,
    args: &Map<String, Value>,
) -> Result<Vec<Effect>, String> {
    let uses = match work {
        Work::Uses(uses) => uses,
        Work::Needs { permission, axis, risk } => {
            return Ok(vec![Effect {
                axis: *axis,
                ..Effect::new(permission.clone(), Target::name(tool), *risk, "Calls {}")
            }]);
        }
    };
    let mut effects = Vec::new();
    for (usage, argument) in uses {
        let targets =
            args.get(argument).and_then(texts).filter(|targets| (1..=MAX_TARGETS).contains(&targets.len()));
        let targets = targets.ok_or_else(|| {
            format!("The argument `{argument}` must be a text, or a list of up to {MAX_TARGETS}")
        })?;
        effects
            .extend(targets.into_iter().flat_map(|target| effects_on(policy, context, *usage, target, args)));
    }
    Ok(effects)
}

/// Whether the name says that the argument is a file or folder.
pub(crate) fn is_path_argument(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name = name.trim_end_matches('s');
    ["path", "file", "filename", "dir", "directory", "folder"].iter().any(|ending| name.ends_with(ending))
        || ["source", "destination"].contains(&name)
}

/// A text, or a list of texts.
pub fn texts(value: &Value) -> Option<Vec<&str>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::as_str).collect()
}

fn effects_on(
    policy: &Policy,
    context: &Context,
    usage: Use,
    target: &str,
    args: &Map<String, Value>,
) -> Vec<Effect> {
    match usage {
        Use::Read => menshen_shell::describe_path(context, Access::Read, target),
        Use::Write => menshen_shell::describe_path(context, Access::Write, target),
        Use::Delete => menshen_shell::describe_path(context, Access::Delete, target),
        Use::List => menshen_shell::describe_path(context, Access::List, target),
        Use::Search => {
            let globs = args.get("glob").and_then(texts).unwrap_or_default();
            let file_type = args.get("type").and_then(Value::as_str).filter(|name| !name.is_empty());
            let includes_ignored = args.get("ignored").is_some_and(|ignored| ignored != false);
            menshen_shell::describe_search(
                context,
                target,
                &Search { globs: &globs, file_type, includes_ignored },
            )
        }
        Use::Patch => menshen_shell::describe_patch(context, target),
        Use::Fetch => menshen_shell::describe_url(context, Permission::NET_READ, target),
        Use::Send => menshen_shell::describe_url(context, Permission::NET_WRITE, target),
        Use::Shell => command_line(policy, context, target),
    }
}

fn command_line(policy: &Policy, context: &Context, command: &str) -> Vec<Effect> {
    let mut description = menshen_shell::describe(context, command);
    for (invocation, span) in
        description.invocations.into_iter().filter(|(invocation, _)| policy.restricts(invocation))
    {
        let program = Target::name(invocation.words.first().cloned().flatten().unwrap_or_default());
        let origin = Origin { span: Some(span), invocation: Some(invocation) };
        description
            .effects
            .push(Effect { origin, ..Effect::new(Permission::SHELL_RUN, program, Risk::Low, "Runs {}") });
    }
    description.effects
}

/// A tool that the policy does not describe is taken to do what a built-in one of its name does. Failing that, it reads
/// the files that it names, and a command that it is given may at least not administer Menshen.
pub(crate) fn undeclared(
    policy: &Policy,
    context: &Context,
    tool: &str,
    bare: &str,
    args: &Map<String, Value>,
) -> Vec<Effect> {
    let like_built_in = policy.built_in_work(bare).filter(|work| matches!(work, Work::Uses(_)));
    let mut effects = like_built_in
        .and_then(|work| effects_of(policy, context, bare, work, args).ok())
        .unwrap_or_else(|| {
            let paths = args
                .iter()
                .filter(|(name, _)| is_path_argument(name))
                .flat_map(|(_, value)| texts(value))
                .flatten();
            let mentioned = paths.flat_map(|path| menshen_shell::describe_mention(context, path));
            mentioned.chain(administration(policy, context, "shell", args)).collect()
        });
    effects.insert(
        0,
        Effect::new(
            Permission::TOOL_CALL,
            Target::name(tool),
            Risk::Medium,
            "Calls {}, which the policy does not describe",
        ),
    );
    effects
}

/// How the built-in tool of this name would administer Menshen, if these were its arguments.
pub(crate) fn administration(
    policy: &Policy,
    context: &Context,
    name: &str,
    args: &Map<String, Value>,
) -> impl Iterator<Item = Effect> + use<> {
    let effects =
        policy.built_in_work(name).and_then(|work| effects_of(policy, context, name, work, args).ok());
    effects.into_iter().flatten().filter(|effect| effect.nature == Nature::Administers)
}
