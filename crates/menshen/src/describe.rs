//! A call of a declared tool, as effects.

use menshen_policy::{Access, Effect, Origin, Permission, Policy, Risk, Target, Use, Work};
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

fn texts(value: &Value) -> Option<Vec<&str>> {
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
            let includes_ignored = args.get("ignored").is_some_and(|ignored| ignored != false);
            menshen_shell::describe_search(context, target, &Search { globs: &globs, includes_ignored })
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

pub(crate) fn undeclared(tool: &str) -> Effect {
    Effect::new(
        Permission::TOOL_CALL,
        Target::name(tool),
        Risk::Medium,
        "Calls {}, which the policy does not describe",
    )
}
