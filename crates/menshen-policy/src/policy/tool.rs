//! A tool as the policy declares it: what a call needs, and which arguments it may have.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::schema::Schema;
use crate::condition::Condition;
use crate::document::{self, Problem};
use crate::vocabulary::vocabulary;
use crate::{Axis, Permission, Risk};

vocabulary! {
    /// What a tool does with an argument.
    Use, "kind of effect" {
        Read = "file:read", Write = "file:write", Delete = "file:delete",
        /// Shows the names under a folder.
        List = "file:list",
        /// Reads what git does not ignore under a folder, narrowed by the arguments `glob`, `type` and `ignored`.
        Search = "file:search",
        /// The argument is a patch, which names the files.
        Patch = "file:patch",
        Fetch = "net:read", Send = "net:write",
        /// The argument is a command line.
        Shell = "shell:run",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Needs {
        permission: Permission,
        axis: Axis,
        risk: Risk,
    },
    /// Each use, with the argument that holds its targets.
    Uses(Vec<(Use, String)>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub work: Work,
    /// `None` where the policy names only the arguments that are targets.
    pub(crate) args: Option<BTreeMap<String, Schema>>,
    pub(crate) requirements: Vec<(String, Condition)>,
}

impl Tool {
    /// Requirements are added later, once every role is known.
    pub(super) fn compile(written: &document::Tool) -> Result<Self, Problem> {
        let work = match (&written.needs, written.effects.is_empty()) {
            (Some(needs), true) => needed(needs, written)?,
            (None, false) => Work::Uses(uses(written)?),
            (Some(_), false) => return Err(Problem::new("a tool has `needs` or `effects`, not both")),
            (None, true) => {
                let help = "add `needs = \"area:action\"`, or `effects = { \"file:read\" = \"path\" }`";
                return Err(Problem::new("the tool does not say what it does").help(help));
            }
        };
        let declared = written.args.iter().flatten().map(|(name, keywords)| {
            Ok((name.clone(), Schema::compile(keywords).map_err(|problem| problem.under(&["args", name]))?))
        });
        let args = declared.collect::<Result<_, Problem>>()?;
        let is_open = written.args.is_none() && matches!(work, Work::Uses(_));
        Ok(Self { work, args: (!is_open).then_some(args), requirements: Vec::new() })
    }

    /// The arguments with their defaults, or what is wrong with them.
    pub fn accept<'a>(&self, given: &'a Map<String, Value>) -> Result<Cow<'a, Map<String, Value>>, String> {
        let mut accepted = Cow::Borrowed(given);
        let Some(declared) = &self.args else { return Ok(accepted) };
        if let Some(extra) = given.keys().find(|name| !declared.contains_key(*name)) {
            let known: Vec<_> = declared.keys().map(String::as_str).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(format!("The tool has no argument `{extra}`. It takes: {known}"));
        }
        for (name, schema) in declared {
            if let Some(value) = given.get(name) {
                schema.check(value).map_err(|fault| format!("The argument `{name}` {fault}"))?;
            } else {
                let default =
                    schema.default_value().ok_or_else(|| format!("The argument `{name}` is missing"))?;
                accepted.to_mut().insert(name.clone(), default);
            }
        }
        Ok(accepted)
    }

    pub(super) fn may_need(&self, pattern: &str) -> bool {
        match &self.work {
            Work::Needs { permission, .. } => permission.matches(pattern),
            Work::Uses(_) => Permission::BUILT_IN.iter().any(|permission| permission.matches(pattern)),
        }
    }
}

fn needed(needs: &str, written: &document::Tool) -> Result<Work, Problem> {
    let Some(permission) = Permission::parse(needs) else {
        return Err(Problem::new(format!("`{needs}` is not a permission"))
            .help("write it as area:action")
            .under(&["needs"]));
    };
    let area = needs.split(':').next().map(|area| format!("{area}:*")).unwrap_or_default();
    let in_area =
        Permission::BUILT_IN.iter().filter(|built_in| built_in.matches(&area)).map(Permission::as_str);
    if !permission.is_built_in() && in_area.clone().next().is_some() {
        return Err(Problem::unknown("permission", needs, in_area).under(&["needs"]));
    }
    let axis = written.axis.unwrap_or_else(|| permission.default_axis());
    Ok(Work::Needs { permission, axis, risk: written.risk.unwrap_or(Risk::Medium) })
}

fn uses(written: &document::Tool) -> Result<Vec<(Use, String)>, Problem> {
    if written.axis.is_some() || written.risk.is_some() {
        return Err(Problem::new("`axis` and `risk` go with `needs`")
            .help("with `effects`, the target sets the risk"));
    }
    let mut uses = Vec::new();
    for (kind, arguments) in &written.effects {
        let unknown =
            |_| Problem::unknown("kind of effect", kind, Use::ALL.iter().map(|known| known.as_str()));
        let usage: Use = kind.parse().map_err(unknown).map_err(|problem| problem.under(&["effects"]))?;
        if arguments.0.is_empty() {
            return Err(Problem::new("name the argument that holds the target").under(&["effects", kind]));
        }
        for argument in &arguments.0 {
            if let Some(declared) = written.args.as_ref().filter(|declared| !declared.contains_key(argument))
            {
                return Err(Problem::unknown("argument", argument, declared.keys().map(String::as_str))
                    .under(&["effects", kind]));
            }
            uses.push((usage, argument.clone()));
        }
    }
    Ok(uses)
}
