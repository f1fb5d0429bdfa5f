//! The JSON Schema of a tool's argument. Every keyword that is accepted is enforced, and any other is an error, so
//! a check is never skipped in silence. Values are never coerced.

use std::collections::HashSet;
use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::helpers::{mail_addresses, plain_url};
use crate::document::Problem;

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
const FORMATS: [&str; 5] = ["email", "uri", "date", "date-time", "uuid"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Schema {
    types: Vec<String>,
    checks: Vec<Check>,
    /// As JSON text, since the compiled policy is stored in a format that cannot hold free-form values.
    default: Option<String>,
    written: String,
    /// It may be left out, and then gets no value.
    pub is_optional: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Check {
    OneOf(Vec<String>),
    Bound(Measure, Side, f64),
    Pattern(String, #[serde(skip)] OnceLock<Option<Regex>>),
    Format(String),
    Unique,
    Items(Schema),
    Fields { fields: Vec<(String, Schema)>, required: Vec<String>, is_open: bool },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Measure {
    Value,
    Characters,
    Items,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Side {
    AtLeast,
    Above,
    AtMost,
    Below,
}

const BOUNDS: [(&str, Measure, Side); 8] = [
    ("minimum", Measure::Value, Side::AtLeast),
    ("exclusiveMinimum", Measure::Value, Side::Above),
    ("maximum", Measure::Value, Side::AtMost),
    ("exclusiveMaximum", Measure::Value, Side::Below),
    ("minLength", Measure::Characters, Side::AtLeast),
    ("maxLength", Measure::Characters, Side::AtMost),
    ("minItems", Measure::Items, Side::AtLeast),
    ("maxItems", Measure::Items, Side::AtMost),
];
const OTHER_KEYWORDS: &str = "type enum const pattern format items uniqueItems properties required additionalProperties default optional description title examples";

impl Schema {
    pub fn compile(keywords: &Map<String, Value>) -> Result<Self, Problem> {
        let standard = keywords.clone().into_iter().filter(|(keyword, _)| keyword != "optional");
        let mut schema = Self { written: Value::Object(standard.collect()).to_string(), ..Self::default() };
        for (keyword, value) in keywords {
            schema.add(keyword, value).map_err(|problem| problem.under(&[keyword]))?;
        }
        if ["properties", "required", "additionalProperties"]
            .iter()
            .any(|keyword| keywords.contains_key(*keyword))
        {
            let declared = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
            let fields = declared.map(|(name, field)| {
                Ok((
                    name.clone(),
                    Self::nested(field).map_err(|problem| problem.under(&["properties", name]))?,
                ))
            });
            schema.checks.push(Check::Fields {
                fields: fields.collect::<Result<_, Problem>>()?,
                required: keywords.get("required").map(strings).unwrap_or_default(),
                is_open: keywords.get("additionalProperties") == Some(&Value::Bool(true)),
            });
        }
        match keywords.get("default").map(|default| schema.check(default)) {
            Some(_) if schema.is_optional => {
                Err(Problem::new("write either `default` or `optional`").under(&["optional"]))
            }
            Some(Err(fault)) => Err(Problem::new(format!("the default {fault}")).under(&["default"])),
            _ => Ok(schema),
        }
    }

    fn nested(value: &Value) -> Result<Self, Problem> {
        Self::compile(value.as_object().ok_or_else(|| Problem::new("a schema is a table"))?)
    }

    fn add(&mut self, keyword: &str, value: &Value) -> Result<(), Problem> {
        let bound = BOUNDS.iter().find(|(name, ..)| *name == keyword);
        match (keyword, value) {
            (_, Value::Number(limit))
                if let (Some(&(_, measure, side)), Some(limit)) = (bound, limit.as_f64()) =>
            {
                self.checks.push(Check::Bound(measure, side, limit));
            }
            ("type", Value::String(_) | Value::Array(_)) => {
                self.types = strings(value);
                if let Some(unknown) = self.types.iter().find(|name| !TYPES.contains(&name.as_str())) {
                    return Err(Problem::unknown("type", unknown, TYPES));
                }
            }
            ("enum", Value::Array(choices)) => {
                self.checks.push(Check::OneOf(choices.iter().map(Value::to_string).collect()))
            }
            ("const", _) => self.checks.push(Check::OneOf(vec![value.to_string()])),
            ("pattern", Value::String(pattern)) => {
                Regex::new(pattern)
                    .map_err(|error| Problem::new(format!("the pattern is faulty: {error}")))?;
                self.checks.push(Check::Pattern(pattern.clone(), OnceLock::new()));
            }
            ("format", Value::String(format)) if FORMATS.contains(&format.as_str()) => {
                self.checks.push(Check::Format(format.clone()))
            }
            ("format", Value::String(format)) => return Err(Problem::unknown("format", format, FORMATS)),
            ("uniqueItems", Value::Bool(is_unique)) => self.checks.extend(is_unique.then_some(Check::Unique)),
            ("items", _) => self.checks.push(Check::Items(Self::nested(value)?)),
            ("optional", Value::Bool(is_optional)) => self.is_optional = *is_optional,
            ("default", _) => self.default = Some(value.to_string()),
            ("properties", Value::Object(_))
            | ("required" | "examples", Value::Array(_))
            | ("additionalProperties", Value::Bool(_))
            | ("description" | "title", Value::String(_)) => {}
            _ => {
                let known = BOUNDS.iter().map(|(name, ..)| *name).chain(OTHER_KEYWORDS.split(' '));
                return Err(match known.clone().any(|name| name == keyword) {
                    true => Problem::new(format!("`{keyword}` cannot be {value}")),
                    false => Problem::unknown("keyword", keyword, known),
                });
            }
        }
        Ok(())
    }

    pub fn as_written(&self) -> Value {
        serde_json::from_str(&self.written).unwrap_or_default()
    }

    pub fn default_value(&self) -> Option<Value> {
        serde_json::from_str(self.default.as_ref()?).ok()
    }

    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.is_optional
    }

    pub fn only_type(&self) -> Option<&str> {
        match self.types.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The fault completes a sentence that starts with the argument's name.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        if !self.types.is_empty() && !self.types.iter().any(|name| has_type(value, name)) {
            return Err(format!("must be of type {}", self.types.join(" or ")));
        }
        self.checks.iter().try_for_each(|check| check.apply(value))
    }
}

impl Check {
    fn apply(&self, value: &Value) -> Result<(), String> {
        match (self, value) {
            (Self::OneOf(choices), _) if !choices.contains(&value.to_string()) => {
                Err(format!("must be one of {}", choices.join(", ")))
            }
            (Self::Bound(measure, side, limit), _) => check_bound(value, *measure, *side, *limit),
            (Self::Pattern(pattern, compiled), Value::String(text))
                if !compiled
                    .get_or_init(|| Regex::new(pattern).ok())
                    .as_ref()
                    .is_some_and(|r| r.is_match(text)) =>
            {
                Err(format!("must match {pattern}"))
            }
            (Self::Format(format), Value::String(text)) if !has_format(text, format) => {
                Err(format!("must have the format {format}"))
            }
            (Self::Unique, Value::Array(items))
                if items.iter().collect::<HashSet<_>>().len() < items.len() =>
            {
                Err("must not repeat an item".to_owned())
            }
            (Self::Items(schema), Value::Array(items)) => items
                .iter()
                .try_for_each(|item| schema.check(item))
                .map_err(|fault| format!("has an item that {fault}")),
            (Self::Fields { fields, required, is_open }, Value::Object(object)) => {
                if let Some(missing) = required.iter().find(|name| !object.contains_key(*name)) {
                    return Err(format!("lacks the field `{missing}`"));
                }
                object.iter().try_for_each(|(name, value)| {
                    match fields.iter().find(|(field, _)| field == name) {
                        Some((_, schema)) => {
                            schema.check(value).map_err(|fault| format!("has a field `{name}` that {fault}"))
                        }
                        None if *is_open => Ok(()),
                        None => Err(format!("has an undeclared field `{name}`")),
                    }
                })
            }
            _ => Ok(()),
        }
    }
}

fn check_bound(value: &Value, measure: Measure, side: Side, limit: f64) -> Result<(), String> {
    let (amount, verb, unit) = match (measure, value) {
        (Measure::Value, Value::Number(number)) => (number.as_f64().unwrap_or(f64::NAN), "be", ""),
        (Measure::Characters, Value::String(text)) => (text.chars().count() as f64, "have", " characters"),
        (Measure::Items, Value::Array(items)) => (items.len() as f64, "have", " items"),
        _ => return Ok(()),
    };
    let (holds, relation) = match side {
        Side::AtLeast => (amount >= limit, "at least"),
        Side::Above => (amount > limit, "above"),
        Side::AtMost => (amount <= limit, "at most"),
        Side::Below => (amount < limit, "below"),
    };
    if holds { Ok(()) } else { Err(format!("must {verb} {relation} {limit}{unit}")) }
}

fn has_format(text: &str, format: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    match format {
        "email" => {
            matches!(mail_addresses(text).as_deref(), Some([(local, domain)]) if local.len() + 1 + domain.len() == text.len())
        }
        "uri" => plain_url(text).is_some(),
        "date" => text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text),
        "date-time" => chrono::DateTime::parse_from_rfc3339(text).is_ok(),
        _ => text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex),
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && number.is_i64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn strings(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned)).collect()
}
