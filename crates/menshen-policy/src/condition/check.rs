//! Finds a condition's mistakes at load. CEL has no checker of its own, and `"150" != 150` is silently true.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::{Condition, ENV};
use crate::Mode;
use crate::document::Problem;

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
    pub tools: &'a [&'a str],
    pub labels: &'a BTreeMap<String, String>,
    pub roles: &'a [&'a str],
}

impl Condition {
    pub(crate) fn checked(source: &str, scope: &Scope) -> Result<Self, Problem> {
        if source.len() > MAX_CONDITION_BYTES {
            let problem = Problem::new(format!("a condition may be {MAX_CONDITION_BYTES} bytes at most"));
            return Err(problem.help("split it over several rules"));
        }
        if source.matches(|c| "([{!-+*/%.<>=?".contains(c)).count() > MAX_OPERATORS {
            let problem =
                Problem::new(format!("a condition may have {MAX_OPERATORS} operators and brackets at most"));
            return Err(problem.help("split it over several rules"));
        }
        let condition = Self { source: source.to_owned(), parsed: OnceLock::new() };
        let parsed = condition
            .expression()
            .map_err(|error| Problem::new(format!("the condition is not CEL: {error}")))?;
        let expression = &parsed.expr;
        scope.check(expression, &mut Vec::new())?;
        match scope.type_of(expression) {
            None | Some("boolean") => Ok(condition),
            Some(other) => Err(Problem::new(format!("the condition gives a {other}, not true or false"))),
        }
    }
}

impl Scope<'_> {
    fn check<'e>(&self, expression: &'e Expr, bound: &mut Vec<&'e str>) -> Result<(), Problem> {
        match expression {
            Expr::Ident(name) if [&VARIABLES[..], &TYPE_NAMES, bound].concat().contains(&name.as_str()) => {
                Ok(())
            }
            Expr::Ident(name) => Err(Problem::unknown("variable", name, VARIABLES)),
            Expr::Select(select) => {
                if let Expr::Ident(variable) = &select.operand.expr
                    && !bound.contains(&variable.as_str())
                {
                    self.check_field(variable, &select.field)?;
                }
                self.check(&select.operand.expr, bound)
            }
            Expr::Call(call) => {
                call.target
                    .iter()
                    .map(|target| &**target)
                    .chain(&call.args)
                    .try_for_each(|e| self.check(&e.expr, bound))?;
                self.check_call(call)
            }
            Expr::Comprehension(each) => {
                self.check(&each.iter_range.expr, bound)?;
                let outer = bound.len();
                bound.extend(
                    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).map(String::as_str),
                );
                let checked = self.check(&each.loop_step.expr, bound);
                bound.truncate(outer);
                checked
            }
            Expr::List(list) => list.elements.iter().try_for_each(|item| self.check(&item.expr, bound)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.check(&entry.key.expr, bound).and(self.check(&entry.value.expr, bound))
                }
                EntryExpr::StructField(_) => Ok(()),
            }),
            Expr::Literal(_) => Ok(()),
            Expr::Struct(_) | Expr::Unspecified => Err(Problem::new("conditions have no message types")),
        }
    }

    fn check_field(&self, variable: &str, field: &str) -> Result<(), Problem> {
        match (variable, &self.args) {
            ("args", Some(args)) if !args.contains_key(field) => {
                Err(Problem::unknown("argument", field, args.keys().copied()))
            }
            ("labels", _) if !self.labels.contains_key(field) => {
                Err(Problem::unknown("label", field, self.labels.keys().map(String::as_str)))
            }
            ("agent" | "tool" | "mode", _) => {
                Err(Problem::new(format!("`{variable}` is a name, with no fields"))
                    .help(format!("write {variable} == '…'")))
            }
            _ => Ok(()),
        }
    }

    fn check_call(&self, call: &CallExpr) -> Result<(), Problem> {
        let name = call.func_name.as_str();
        let is_operator = !name.starts_with(char::is_alphabetic);
        if !is_operator && ENV.function(name).is_none() {
            return Err(Problem::new(format!("unknown function `{name}`")));
        }
        if let ("matches", Some(pattern)) = (name, call.args.last().and_then(|last| text_of(&last.expr))) {
            regex::Regex::new(pattern)
                .map_err(|error| Problem::new(format!("the pattern is faulty: {error}")))?;
        }
        let [left, right] = call.args.as_slice() else { return Ok(()) };
        let (left, right) = (&left.expr, &right.expr);
        match (name, text_of(left), text_of(right)) {
            (operators::IN, Some(role), _)
                if field_of(right) == Some(("user", "roles")) && !self.roles.contains(&role) =>
            {
                Err(Problem::unknown("role", role, self.roles.iter().copied()))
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
                    && !self.tools.contains(&word)
                    && (self.args.is_some() && !word.starts_with("mcp__") || HOST_TOOLS.contains(&word)) =>
            {
                Err(Problem::unknown("tool", word, self.tools.iter().copied()))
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
