//! Finds a condition's mistakes at load. CEL has no checker of its own, and `"150" != 150` is silently true.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::{Condition, ROOT, Reads, helpers, parse};
use crate::document::Problem;
use crate::{ADMIN, Mode, Policy};

const MAX_CONDITION_BYTES: usize = 2048;
/// Parsing and evaluating recurse on each.
const MAX_OPERATORS: usize = 128;
const VARIABLES: [&str; 7] = ["user", "agent", "tool", "args", "mode", "now", "labels"];
const HOST_TOOLS: [&str; 6] = ["Bash", "Read", "Write", "Edit", "Grep", "WebFetch"];
const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const COMPARISONS: [&str; 6] = [
    operators::EQUALS,
    operators::NOT_EQUALS,
    operators::LESS,
    operators::LESS_EQUALS,
    operators::GREATER,
    operators::GREATER_EQUALS,
];

/// The names that a condition may use.
pub(crate) struct Scope<'a> {
    /// Each argument with its JSON type, if it has just one. `None` where any argument may come.
    pub args: Option<BTreeMap<&'a str, Option<&'a str>>>,
    /// The arguments that are bound to something of the user's.
    pub of_user: Vec<&'a str>,
    /// Each fact, with its fields where they are known.
    pub facts: BTreeMap<&'a str, Option<BTreeSet<&'a str>>>,
    pub policy: &'a Policy,
}

/// Whether a condition could not use this as a variable's name.
pub(crate) fn is_reserved(name: &str) -> bool {
    VARIABLES.contains(&name)
        || TYPE_NAMES.contains(&name)
        || !parse(name).is_ok_and(|parsed| matches!(parsed.expr, Expr::Ident(_)))
}

impl Condition {
    /// `kind` is the JSON type that it must give, or empty for any.
    pub(crate) fn checked(source: &str, kind: &str, scope: &Scope) -> Result<Self, Problem> {
        if source.len() > MAX_CONDITION_BYTES {
            let problem = Problem::new(format!("a condition may be {MAX_CONDITION_BYTES} bytes at most"));
            return Err(problem.help("split it over several rules"));
        }
        if source.matches(|c| "([{!-+*/%.<>=?".contains(c)).count() > MAX_OPERATORS {
            let problem =
                Problem::new(format!("a condition may have {MAX_OPERATORS} operators and brackets at most"));
            return Err(problem.help("split it over several rules"));
        }
        let parsed =
            parse(source).map_err(|error| Problem::new(format!("the condition is not CEL: {error}")))?;
        let mut walk = Walk::default();
        scope.check(&parsed.expr, &mut walk)?;
        match scope.type_of(&parsed.expr).filter(|found| !kind.is_empty() && *found != kind) {
            None => Ok(Self { source: source.to_owned(), reads: walk.reads, parsed: OnceLock::new() }),
            Some(other) => Err(Problem::new(format!("the condition gives a {other}, not a {kind}"))),
        }
    }
}

#[derive(Default)]
struct Walk<'e> {
    /// The variables of the loops around the expression.
    bound: Vec<&'e str>,
    reads: Reads,
}

impl Scope<'_> {
    fn check<'e>(&self, expression: &'e Expr, walk: &mut Walk<'e>) -> Result<(), Problem> {
        let argument = match expression {
            Expr::Call(call) if call.func_name == operators::INDEX => {
                call.args.last().and_then(|last| text_of(&last.expr))
            }
            _ => field_of(expression).filter(|(variable, _)| *variable == "args").map(|(_, field)| field),
        };
        walk.reads.user |= argument.is_some_and(|argument| self.of_user.contains(&argument));
        match expression {
            Expr::Ident(name) if walk.bound.contains(&name.as_str()) => Ok(()),
            Expr::Ident(name) => self.check_variable(name, &mut walk.reads),
            Expr::Select(select) => {
                if let Expr::Ident(variable) = &select.operand.expr
                    && !walk.bound.contains(&variable.as_str())
                {
                    self.check_field(variable, &select.field)?;
                }
                self.check(&select.operand.expr, walk)
            }
            Expr::Call(call) => {
                call.target
                    .iter()
                    .map(|target| &**target)
                    .chain(&call.args)
                    .try_for_each(|e| self.check(&e.expr, walk))?;
                self.check_call(call)
            }
            Expr::Comprehension(each) => {
                self.check(&each.iter_range.expr, walk)?;
                let outer = walk.bound.len();
                walk.bound.extend(
                    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).map(String::as_str),
                );
                let checked = self.check(&each.loop_step.expr, walk);
                walk.bound.truncate(outer);
                checked
            }
            Expr::List(list) => list.elements.iter().try_for_each(|item| self.check(&item.expr, walk)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.check(&entry.key.expr, walk).and(self.check(&entry.value.expr, walk))
                }
                EntryExpr::StructField(_) => Ok(()),
            }),
            Expr::Literal(_) => Ok(()),
            Expr::Struct(_) | Expr::Unspecified => Err(Problem::new("conditions have no message types")),
        }
    }

    fn check_variable(&self, name: &str, reads: &mut Reads) -> Result<(), Problem> {
        match name {
            "user" => reads.user = true,
            "tool" => reads.tool = true,
            _ if self.facts.contains_key(name) => reads.facts.push(name.to_owned()),
            _ if VARIABLES.contains(&name) || TYPE_NAMES.contains(&name) => {}
            _ => {
                let known = VARIABLES.into_iter().chain(self.facts.keys().copied());
                return Err(Problem::unknown("variable or fact", name, known));
            }
        }
        Ok(())
    }

    fn check_field(&self, variable: &str, field: &str) -> Result<(), Problem> {
        let labels = &self.policy.labels;
        match (variable, &self.args) {
            ("args", Some(args)) if !args.contains_key(field) => {
                Err(Problem::unknown("argument", field, args.keys().copied()))
            }
            ("labels", _) if !labels.contains_key(field) => {
                Err(Problem::unknown("label", field, labels.keys().map(String::as_str)))
            }
            ("user", _) if !["id", "roles", "attrs"].contains(&field) => {
                Err(Problem::new(format!("a user has no `{field}`"))
                    .help(format!("write user.id, user.roles or user.attrs.{field}")))
            }
            ("agent" | "tool" | "mode", _) => {
                Err(Problem::new(format!("`{variable}` is a name, with no fields"))
                    .help(format!("write {variable} == '…'")))
            }
            _ => match self.facts.get(variable) {
                Some(Some(columns)) if !columns.contains(field) => {
                    Err(Problem::unknown("column", field, columns.iter().copied()))
                }
                _ => Ok(()),
            },
        }
    }

    fn check_call(&self, call: &CallExpr) -> Result<(), Problem> {
        let name = call.func_name.as_str();
        let is_operator = !name.starts_with(char::is_alphabetic);
        if !is_operator && ROOT.0.function(name).is_none() {
            return Err(Problem::new(format!("unknown function `{name}`")));
        }
        if helpers::is_helper(name) && (call.target.is_some() || call.args.len() != 2) {
            return Err(Problem::new(format!("`{name}` takes two values"))
                .help(format!("write {name}(args.x, ['…'])")));
        }
        if let ("matches", Some(pattern)) = (name, call.args.last().and_then(|last| text_of(&last.expr))) {
            regex::Regex::new(pattern)
                .map_err(|error| Problem::new(format!("the pattern is faulty: {error}")))?;
        }
        let [left, right] = call.args.as_slice() else { return Ok(()) };
        let (left, right) = (&left.expr, &right.expr);
        match (name, text_of(left), text_of(right)) {
            (operators::IN, Some(role), _)
                if field_of(right) == Some(("user", "roles"))
                    && role != ADMIN
                    && !self.policy.roles.contains_key(role) =>
            {
                Err(Problem::unknown("role", role, self.policy.role_names()))
            }
            (operators::INDEX, _, Some(field)) if let Expr::Ident(variable) = left => {
                self.check_field(variable, field)
            }
            _ if !COMPARISONS.contains(&name) => Ok(()),
            (_, _, Some(word))
                if matches!(left, Expr::Ident(variable) if variable == "mode")
                    && word.parse::<Mode>().is_err() =>
            {
                Err(Problem::unknown("mode", word, Mode::ALL.iter().map(|mode| mode.as_str())))
            }
            // Where any tool may come, only a host's name for a built-in one is surely a mistake.
            (_, _, Some(word))
                if matches!(left, Expr::Ident(variable) if variable == "tool")
                    && self.policy.tool(word).is_none()
                    && (self.args.is_some() && !word.starts_with("mcp__") || HOST_TOOLS.contains(&word)) =>
            {
                Err(Problem::unknown("tool", word, self.policy.tool_names()))
            }
            _ => match (self.type_of(left), self.type_of(right)) {
                (Some(left), Some(right)) if left != right => Err(Problem::new(format!(
                    "the condition compares {left} with {right}, which are never equal"
                ))),
                _ => Ok(()),
            },
        }
    }

    /// The JSON type of an expression, where it is plain to see.
    fn type_of(&self, expression: &Expr) -> Option<&str> {
        match (expression, field_of(expression)) {
            (Expr::Literal(LiteralValue::String(_)), _) | (_, Some(("labels", _) | ("user", "id"))) => {
                Some("string")
            }
            (Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_)), _) => {
                Some("number")
            }
            (Expr::Literal(LiteralValue::Boolean(_)), _) => Some("boolean"),
            (Expr::Ident(name), _) if ["agent", "tool", "mode"].contains(&name.as_str()) => Some("string"),
            (_, Some(("user", "roles"))) => Some("array"),
            (_, Some(("args", field))) => match (*self.args.as_ref()?.get(field)?)? {
                "integer" => Some("number"),
                other => Some(other),
            },
            _ => None,
        }
    }
}

fn text_of(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn field_of(expression: &Expr) -> Option<(&str, &str)> {
    match expression {
        Expr::Select(select)
            if !select.test
                && let Expr::Ident(variable) = &select.operand.expr =>
        {
            Some((variable, &select.field))
        }
        _ => None,
    }
}
