//! A tool as the policy declares it: what a call needs, and which arguments it may have.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::backend::Names;
use super::schema::Schema;
use crate::condition::{Condition, Variables, is_reserved};
use crate::document::{self, Problem};
use crate::vocabulary::vocabulary;
use crate::{Axis, Backend, Ground, Method, Permission, Policy, Request, ResultFilter, Risk};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_OUTPUT: usize = 1 << 20;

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

impl Use {
    /// A call has at least one of these among its effects.
    pub(super) fn permissions(self) -> &'static [Permission] {
        match self {
            Self::Read | Self::List | Self::Search => &[Permission::FILE_READ],
            Self::Write => &[Permission::FILE_WRITE],
            Self::Delete => &[Permission::FILE_DELETE],
            Self::Patch => &[Permission::FILE_WRITE, Permission::FILE_DELETE],
            Self::Fetch => &[Permission::NET_READ],
            Self::Send => &[Permission::NET_WRITE],
            Self::Shell => Permission::BUILT_IN,
        }
    }
}

impl Work {
    pub(super) fn compile(written: &document::Tool) -> Result<Self, Problem> {
        match (&written.needs, written.effects.is_empty()) {
            (Some(needs), true) => needed(needs, written),
            (None, false) => uses(written).map(Self::Uses),
            (Some(_), false) => Err(Problem::new("a tool has `needs` or `effects`, not both")),
            (None, true) => Err(Problem::new("the tool does not say what it does")
                .help("add `needs = \"area:action\"`, or `effects = { \"file:read\" = \"path\" }`")),
        }
    }

    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Needs { axis: Axis::Read, .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    pub backend: Backend,
    pub is_list: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    pub description: String,
    pub work: Work,
    /// `None` where the policy names only the arguments that are targets.
    pub(crate) args: Option<BTreeMap<String, Schema>>,
    pub(crate) bound: Vec<(String, Condition)>,
    pub facts: Vec<Fact>,
    /// In the order in which they are tried.
    pub(crate) requirements: Vec<(String, Condition)>,
    pub run: Option<Backend>,
    pub is_idempotent: bool,
    pub timeout: Duration,
    pub max_output: usize,
    pub filter: Arc<ResultFilter>,
}

impl Tool {
    /// Its expressions are added later, once every role is known.
    pub(super) fn compile(
        written: &document::Tool,
        databases: &BTreeMap<String, String>,
    ) -> Result<Self, Problem> {
        let work = Work::compile(written)?;
        let declared = written.args.iter().flatten().map(|(name, keywords)| {
            if written.bind.contains_key(name) {
                return Err(Problem::new(format!("`{name}` is bound, so the model cannot give it"))
                    .under(&["args", name]));
            }
            Ok((name.clone(), Schema::compile(keywords).map_err(|problem| problem.under(&["args", name]))?))
        });
        let args: BTreeMap<_, _> = declared.collect::<Result<_, Problem>>()?;
        let is_open = written.args.is_none() && matches!(work, Work::Uses(_));

        let names: Vec<_> = args.keys().chain(written.bind.keys()).map(String::as_str).collect();
        let names = Names { args: &names, databases };
        let fact = |(name, fact): (&String, &document::Backend)| {
            let backend = match is_reserved(name) {
                true => Err(Problem::new(format!("`{name}` cannot be a fact's name in a condition"))),
                false => Backend::compile(fact, &names, Method::Get),
            };
            let backend = backend.map_err(|problem| problem.under(&["facts", name]))?;
            Ok(Fact { name: name.clone(), backend, is_list: fact.many })
        };
        let usual = if work.only_reads() { Method::Get } else { Method::Post };
        let run = written.run.as_ref().map(|run| Backend::compile(run, &names, usual)).transpose();
        let run = run.map_err(|problem| problem.under(&["run"]))?;
        let timeout = written.timeout.map_or(TIMEOUT, |period| period.0);
        if timeout > MAX_TIMEOUT {
            return Err(Problem::new("a timeout is 10 minutes at most").under(&["timeout"]));
        }
        Ok(Self {
            description: written.description.clone().unwrap_or_default(),
            facts: written.facts.iter().map(fact).collect::<Result<_, Problem>>()?,
            filter: Arc::new(ResultFilter::compile(written, run.as_ref().and_then(Backend::columns))?),
            run,
            work,
            args: (!is_open).then_some(args),
            bound: Vec::new(),
            requirements: Vec::new(),
            is_idempotent: written.idempotent,
            timeout,
            max_output: written.max_output.unwrap_or(MAX_OUTPUT),
        })
    }

    /// The JSON Schema of what the model may give.
    pub fn input_schema(&self) -> Value {
        let Some(args) = &self.args else { return json!({ "type": "object" }) };
        let properties: Map<_, _> =
            args.iter().map(|(name, schema)| (name.clone(), schema.as_written())).collect();
        let required =
            args.iter().filter(|(_, schema)| schema.default_value().is_none()).map(|(name, _)| name);
        let required: Vec<_> = required.collect();
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
    }

    pub fn binds(&self, argument: &str) -> bool {
        self.bound.iter().any(|(name, _)| name == argument)
    }

    /// The arguments that the gate sets for this request's caller.
    pub fn bound_values(&self, policy: &Policy, request: &Request) -> Result<Vec<(String, Value)>, Ground> {
        let value = |(name, expression): &(String, Condition)| {
            let value = expression.value(&Variables::new(policy, request));
            Ok((name.clone(), value.map_err(|cause| Ground::FailedCondition { name: name.clone(), cause })?))
        };
        self.bound.iter().map(value).collect()
    }

    /// The arguments with their defaults, or what is wrong with them. Bound ones are not judged here.
    pub fn accept<'a>(&self, given: &'a Map<String, Value>) -> Result<Cow<'a, Map<String, Value>>, String> {
        let mut accepted = Cow::Borrowed(given);
        let Some(declared) = &self.args else { return Ok(accepted) };
        if let Some(extra) = given.keys().find(|name| !declared.contains_key(*name) && !self.binds(name)) {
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
}

fn needed(needs: &str, written: &document::Tool) -> Result<Work, Problem> {
    let Some(permission) = Permission::parse(needs) else {
        return Err(Problem::new(format!("`{needs}` is not a permission"))
            .help("write it as area:action")
            .under(&["needs"]));
    };
    if permission == Permission::MENSHEN_ADMIN {
        return Err(Problem::new("no tool may administer Menshen").under(&["needs"]));
    }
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
