//! From a call to its verdict: find the tool, check the arguments, describe, decide. Real calls, dry runs and a
//! policy's tests all come through here.

use std::borrow::Cow;

use menshen_policy::{
    Caller, Effect, Files, Ground, Layout, Places, Policy, Request, Verdict, Work, decide, did_you_mean,
    printable,
};
use menshen_shell::Context;
use serde_json::{Map, Value};

use crate::Call;
use crate::describe::{administration, effects_of, undeclared};

pub(crate) struct Judge<'a> {
    pub policy: &'a Policy,
    pub layout: &'a Layout,
    pub files: &'a dyn Files,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub now: i64,
}

/// A call's effects, and its arguments with their defaults.
pub(crate) struct Described<'c> {
    tool: &'c str,
    args: Cow<'c, Map<String, Value>>,
    effects: Vec<Effect>,
}

impl Judge<'_> {
    pub fn places(&self) -> Places<'_> {
        self.policy.places(self.layout, self.files)
    }

    pub fn verdict(&self, caller: &Caller, call: &Call, is_hook: bool) -> Verdict {
        let places = self.places();
        self.describe(&places, call, is_hook)
            .map_or_else(|refusal| *refusal, |described| self.decide(&places, caller, &described))
    }

    pub fn decide(&self, places: &Places, caller: &Caller, described: &Described) -> Verdict {
        let mut caller = caller.clone();
        caller.user.roles = self.policy.with_inherited(&caller.user.roles);
        let request = Request { caller: &caller, tool: described.tool, args: &described.args, now: self.now };
        decide(self.policy, places, &request, described.effects.clone())
    }

    pub fn describe<'c>(
        &self,
        places: &Places,
        call: &'c Call,
        is_hook: bool,
    ) -> Result<Described<'c>, Box<Verdict>> {
        let context =
            Context { places, cwd: &call.cwd, programs: self.policy.programs(), variable: self.variable };
        let (policy, tool) = (self.policy, call.tool.as_str());
        let invalid = |fault: String| {
            Box::new(Verdict::refusal(Ground::InvalidArguments, format!("{}.", printable(&fault))))
        };
        if let Some(fault) = &call.fault {
            return Err(invalid(fault.clone()));
        }
        // A server's tool may be declared under its own name. If a built-in tool has that name, it may do more.
        let bare =
            tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map_or(tool, |(_, bare)| bare);
        let own_name = (is_hook && policy.built_in_work(bare).is_none()).then_some(bare);
        let declared = [tool].into_iter().chain(own_name).find_map(|name| Some((name, policy.tool(name)?)));
        let mut described = Described { tool, args: Cow::Borrowed(&call.args), effects: Vec::new() };
        match declared {
            Some((name, declared)) => {
                (described.tool, described.args) = (name, declared.accept(&call.args).map_err(invalid)?);
                described.effects =
                    effects_of(policy, &context, name, &declared.work, &described.args).map_err(invalid)?;
                if is_hook && matches!(declared.work, Work::Needs { .. }) {
                    described.effects.extend(administration(policy, &context, bare, &call.args));
                }
            }
            None if !is_hook => {
                let (name, help) = (printable(tool), did_you_mean(tool, policy.tool_names()));
                return Err(Box::new(Verdict::refusal(
                    Ground::UnknownTool,
                    format!("The policy has no tool `{name}`: {help}"),
                )));
            }
            None if call.is_bookkeeping => {}
            None => described.effects = undeclared(policy, &context, tool, bare, &call.args),
        }
        described.effects.iter_mut().for_each(|effect| policy.rerate(effect));
        Ok(described)
    }
}
