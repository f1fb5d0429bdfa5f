//! CEL expressions. They are checked when the policy is loaded, and compiled again only when a call needs one.

mod arithmetic;
mod check;
pub(crate) mod helpers;
mod variables;

use std::sync::{Arc, LazyLock, OnceLock};

use cel::parser::PrattParser;
use cel::{Context, Env, ExecutionError, IdedExpr, Value};
pub(crate) use check::{Scope, is_reserved};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
pub(crate) use variables::Variables;

const MAX_NESTING: u16 = 32;

static ROOT: LazyLock<(Arc<Env>, Context<'static, 'static>)> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // These can fail only by being added twice. Without one, a condition that uses it is refused.
    let _ = env.add_extension(cel::extensions::strings);
    let _ = helpers::declare(&mut env);
    let _ = arithmetic::declare(&mut env);
    let env = Arc::new(env);
    (Arc::clone(&env), Context::with_env(env))
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Condition {
    pub(crate) source: String,
    pub(crate) reads: Reads,
    #[serde(skip)]
    parsed: OnceLock<Result<Box<IdedExpr>, String>>,
}

/// The variables that an expression names, as far as they matter to the gate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reads {
    pub user: bool,
    pub tool: bool,
    pub facts: Vec<String>,
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parsed = PrattParser::new().max_recursion_depth(MAX_NESTING).parse(source);
    parsed.map_err(|failed| failed.errors.first().map_or_else(String::new, |error| error.msg.clone()))
}

impl Condition {
    fn evaluate(&self, variables: &Variables) -> Result<Value, String> {
        let parsed =
            self.parsed.get_or_init(|| parse(&self.source).map(arithmetic::mixing_numbers).map(Box::new));
        let mut context = ROOT.1.new_inner_scope();
        context.set_variable_resolver(variables);
        context.resolve(parsed.as_ref()?).map_err(|error| match error {
            ExecutionError::NoSuchKey(key) => format!("this call has no `{key}`; test for it with has()"),
            ExecutionError::UndeclaredReference(name) => format!("this call has no `{name}`"),
            ExecutionError::FunctionError { function, message } if helpers::is_helper(&function) => message,
            // The library's other messages quote values, which may be large or secret.
            _ => "a value has the wrong type or range".to_owned(),
        })
    }

    pub(crate) fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match self.evaluate(variables)? {
            Value::Bool(holds) => Ok(holds),
            _ => Err("it gives neither true nor false".to_owned()),
        }
    }

    pub(crate) fn value(&self, variables: &Variables) -> Result<Json, String> {
        to_json(&self.evaluate(variables)?).ok_or_else(|| "it gives no text, number or list".to_owned())
    }

    /// It ties what the call is about to who calls.
    pub(crate) fn is_about_ownership(&self) -> bool {
        self.reads.user && !self.reads.facts.is_empty()
    }
}

fn to_json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        Value::Float(number) => serde_json::Number::from_f64(*number)?.into(),
        Value::String(text) => text.as_str().into(),
        Value::Timestamp(time) => jiff::Timestamp::from_second(time.timestamp()).ok()?.to_string().into(),
        Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        _ => return None,
    })
}
