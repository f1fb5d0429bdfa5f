//! CEL conditions. They are checked when the policy is loaded, and compiled again only when a call needs one.

mod check;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use cel::parser::PrattParser;
use cel::{Context, Env, IdedExpr, Value};
pub(crate) use check::Scope;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::Request;

const MAX_NESTING: u16 = 32;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // It can fail only by being added twice. Without it, a condition that uses it is refused at load.
    let _ = env.add_extension(cel::extensions::strings);
    Arc::new(env)
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    source: String,
    #[serde(skip)]
    parsed: OnceLock<Result<Box<IdedExpr>, String>>,
}

impl Condition {
    fn expression(&self) -> Result<&IdedExpr, String> {
        let compiled =
            self.parsed.get_or_init(|| {
                PrattParser::new().max_recursion_depth(MAX_NESTING).parse(&self.source).map(Box::new).map_err(
                    |failed| failed.errors.first().map_or_else(String::new, |error| error.msg.clone()),
                )
            });
        compiled.as_deref().map_err(String::clone)
    }

    pub(crate) fn holds(&self, facts: &Facts) -> Result<bool, String> {
        match facts.context().resolve(self.expression()?) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gives neither true nor false".to_owned()),
            // The library's other messages quote values, which may be large or secret.
            Err(cel::ExecutionError::NoSuchKey(key)) => {
                Err(format!("this call has no `{key}`; test for it with has()"))
            }
            Err(_) => Err("a value has the wrong type or range".to_owned()),
        }
    }
}

/// The variables of one call, converted when the first condition needs them.
pub(crate) struct Facts<'a> {
    request: &'a Request<'a>,
    labels: &'a BTreeMap<String, String>,
    context: OnceCell<Context<'static, 'static>>,
}

impl<'a> Facts<'a> {
    pub fn new(request: &'a Request, labels: &'a BTreeMap<String, String>) -> Self {
        Self { request, labels, context: OnceCell::new() }
    }

    fn context(&self) -> &Context<'static, 'static> {
        self.context.get_or_init(|| {
            let Request { caller, tool, args, now, .. } = self.request;
            let mut user = fields(&caller.user.attributes);
            user.insert("id", caller.user.id.as_str().into());
            user.insert("roles", caller.user.roles.clone().into());
            let labels: HashMap<&str, &str> =
                self.labels.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect();
            let now = chrono::DateTime::from_timestamp(*now, 0).unwrap_or_default().fixed_offset();

            let mut context = Context::with_env(Arc::clone(&ENV));
            context.add_variable_from_value("user", user);
            context.add_variable_from_value("agent", caller.agent.as_deref().unwrap_or_default());
            context.add_variable_from_value("tool", *tool);
            context.add_variable_from_value("args", fields(args));
            context.add_variable_from_value("mode", caller.mode.as_str());
            context.add_variable_from_value("now", Value::Timestamp(now));
            context.add_variable_from_value("labels", labels);
            context
        })
    }
}

fn fields(object: &Map<String, Json>) -> HashMap<&str, Value> {
    object.iter().map(|(key, value)| (key.as_str(), convert(value))).collect()
}

/// The library's own conversion makes `150` unsigned, and then `args.n + 1` fails.
fn convert(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).unwrap_or(Value::Null)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Json::Object(object) => fields(object).into(),
    }
}
