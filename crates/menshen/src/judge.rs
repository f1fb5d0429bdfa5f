//! From a call to its verdict: find the tool, check the arguments, describe, decide. Real calls, dry runs and a
//! policy's tests all come through here.

use std::borrow::Cow;
use std::sync::LazyLock;

use menshen_policy::{
    CODING, Caller, Document, Effect, Files, Ground, Layer, Layout, Nature, Places, Policy, Request,
    Standing, Tool, Verdict, Work, decide, did_you_mean, printable,
};
use menshen_shell::Context;
use serde_json::{Map, Value};

use crate::Call;
use crate::describe::{effects_of, undeclared};

/// The built-in tools. A server's tool of such a name may do something else as well.
const CODING_TOOLS: [&str; 9] = [
    "shell",
    "read_file",
    "write_file",
    "delete_file",
    "list_files",
    "search_files",
    "apply_patch",
    "fetch",
    "search",
];

static CODING_POLICY: LazyLock<Option<Policy>> = LazyLock::new(|| {
    Policy::compile(&[Layer {
        source: CODING,
        document: &Document::parse(&CODING).ok()?,
        standing: Standing::Main,
    }])
    .ok()
});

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
        let bare = call.bare_tool.as_deref().filter(|bare| !CODING_TOOLS.contains(bare));
        let declared = [call.tool.as_str()]
            .into_iter()
            .chain(bare)
            .find_map(|name| Some((name, self.policy.tool(name)?)));
        let mut described =
            Described { tool: &call.tool, args: Cow::Borrowed(&call.args), effects: Vec::new() };
        match declared {
            Some((name, tool)) => {
                let invalid = |fault: String| {
                    Box::new(Verdict::refusal(Ground::InvalidArguments, format!("{}.", printable(&fault))))
                };
                (described.tool, described.args) = (name, tool.accept(&call.args).map_err(invalid)?);
                described.effects =
                    effects_of(self.policy, &context, name, &tool.work, &described.args).map_err(invalid)?;
            }
            None if !is_hook => {
                let (name, help) =
                    (printable(&call.tool), did_you_mean(&call.tool, self.policy.tool_names()));
                return Err(Box::new(Verdict::refusal(
                    Ground::UnknownTool,
                    format!("The policy has no tool `{name}`: {help}"),
                )));
            }
            None if call.is_bookkeeping => {}
            None => described.effects.push(undeclared(&call.tool)),
        }
        if is_hook && declared.is_none_or(|(_, tool)| matches!(tool.work, Work::Needs { .. })) {
            described.effects.extend(self.by_its_name(&context, call));
        }
        described.effects.iter_mut().for_each(|effect| self.policy.rerate(effect));
        Ok(described)
    }

    /// A tool that is named like a built-in one is taken to do that too. For a host's own tool under a policy that
    /// does not describe it, only Menshen's protection is kept.
    fn by_its_name(&self, context: &Context, call: &Call) -> Vec<Effect> {
        let name = call.bare_tool.as_deref().unwrap_or(&call.tool);
        let built_in = CODING_TOOLS.contains(&name).then(|| CODING_POLICY.as_ref()?.tool(name)).flatten();
        let Some(Tool { work: work @ Work::Uses(_), .. }) = built_in else { return Vec::new() };
        let mut effects = effects_of(self.policy, context, name, work, &call.args).unwrap_or_default();
        effects.retain(|effect| {
            effect.nature == Nature::Administers
                || (call.bare_tool.is_some() && self.policy.tool(&call.tool).is_none())
        });
        effects
    }
}
