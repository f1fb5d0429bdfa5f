//! What a call's conditions see. CEL asks for a whole path such as `args.amount` first, so a plain value is handed
//! over from where it lies, and only a variable that is used whole is converted.

use std::collections::HashMap;
use std::sync::OnceLock;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use serde_json::{Map, Value as Json};

use crate::{Policy, Request};

type Boxed<'a> = Box<dyn Val + 'a>;

pub(crate) struct Variables<'a> {
    policy: &'a Policy,
    request: &'a Request<'a>,
    /// Converted once, since a loop may name them in each round.
    args: OnceLock<Boxed<'a>>,
    facts: OnceLock<Vec<(&'a str, Boxed<'a>)>>,
}

impl<'a> Variables<'a> {
    pub fn new(policy: &'a Policy, request: &'a Request) -> Self {
        Self { policy, request, args: OnceLock::new(), facts: OnceLock::new() }
    }

    fn roles(&self) -> Boxed<'a> {
        let roles = self.policy.with_inherited(&self.request.caller.user.roles);
        Box::new(CelList::from(roles.into_iter().map(text).collect::<Vec<_>>()))
    }

    fn fact(&self, name: &str) -> Option<&(dyn Val + 'a)> {
        let facts = self.request.facts.iter().map(|(name, fact)| (name.as_str(), convert(fact)));
        self.facts
            .get_or_init(|| facts.collect())
            .iter()
            .find(|(own, _)| *own == name)
            .map(|(_, fact)| &**fact)
    }
}

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let Request { caller, tool, args, facts, now, .. } = self.request;
        let user = &caller.user;
        Some(CowVal::Owned(match name.split_once('.') {
            Some(("args", path)) => plain_value(args, path)?,
            Some(("user", "id")) => text(&user.id),
            Some(("user", "roles")) => self.roles(),
            Some(("user", path)) => plain_value(&user.attributes, path.strip_prefix("attrs.")?)?,
            Some(_) => plain_value(facts, name)?,
            None => match name {
                "args" => return Some(CowVal::Borrowed(&**self.args.get_or_init(|| object(args)))),
                "user" => map([
                    ("id", text(&user.id)),
                    ("roles", self.roles()),
                    ("attrs", object(&user.attributes)),
                ]),
                "agent" => text(caller.agent.as_deref().unwrap_or_default()),
                "tool" => text(tool),
                "mode" => text(caller.mode.as_str()),
                "now" => {
                    Box::new(CelTimestamp::from(chrono::DateTime::from_timestamp(*now, 0)?.fixed_offset()))
                }
                "labels" => map(self.policy.labels.iter().map(|(name, value)| (name.as_str(), text(value)))),
                _ if facts.contains_key(name) => return Some(CowVal::Borrowed(self.fact(name)?)),
                _ => return None,
            },
        }))
    }
}

fn plain_value<'a>(fields: &'a Map<String, Json>, path: &str) -> Option<Boxed<'a>> {
    let mut names = path.split('.');
    let first = fields.get(names.next()?)?;
    let value = names.try_fold(first, |value, name| value.get(name))?;
    (!value.is_array() && !value.is_object()).then(|| convert(value))
}

fn text(text: &str) -> Boxed<'_> {
    Box::new(CelString::from(text))
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Boxed<'a>)>) -> Boxed<'a> {
    let entries: HashMap<_, _> =
        entries.into_iter().map(|(key, value)| (CelMapKey::from(key), value)).collect();
    Box::new(CelMap::from(entries))
}

fn object(fields: &Map<String, Json>) -> Boxed<'_> {
    map(fields.iter().map(|(key, value)| (key.as_str(), convert(value))))
}

/// The library's own conversion makes `150` unsigned, and then `args.n + 1` fails.
fn convert(json: &Json) -> Boxed<'_> {
    match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(value) => Box::new(CelBool::from(*value)),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::String(string) => text(string),
        Json::Array(items) => Box::new(CelList::from(items.iter().map(convert).collect::<Vec<_>>())),
        Json::Object(fields) => object(fields),
    }
}
