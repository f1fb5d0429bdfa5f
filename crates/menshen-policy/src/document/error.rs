//! Errors in a policy, shown with their file, line and a likely fix.

use std::fmt;
use std::ops::Range;

use toml::de::{DeTable, DeValue};

/// A policy's text, and the name by which errors refer to it.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// A fault that is not yet tied to a line.
#[derive(Debug)]
pub(crate) struct Problem {
    /// The keys that lead to the fault. Within a list, the last is an index or the faulty item.
    keys: Vec<String>,
    message: String,
    help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { keys: Vec::new(), message: message.into(), help: None }
    }

    pub fn unknown<'a>(noun: &str, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(format!("unknown {noun} `{given}`")).help(did_you_mean(given, known)).under(&[given])
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn under(mut self, keys: &[&str]) -> Self {
        self.keys.splice(0..0, keys.iter().map(|&key| key.to_owned()));
        self
    }

    pub fn locate(self, source: &Source) -> PolicyError {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        PolicyError { help: self.help, ..PolicyError::at(source, &keys, self.message) }
    }
}

pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 16;
    let known: Vec<_> = known.into_iter().collect();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase());
    let nearest = known.iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness >= 0.6 => format!("did you mean `{name}`?"),
        None => "none is declared".to_owned(),
        _ if known.len() > MAX_LISTED => format!("use one of `{}`, …", known[..MAX_LISTED].join("`, `")),
        _ => format!("use one of `{}`", known.join("`, `")),
    }
}

#[derive(Clone, Debug)]
pub struct PolicyError {
    pub file: String,
    pub excerpt: Option<Box<Excerpt>>,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Excerpt {
    pub line: usize,
    column: usize,
    width: usize,
    text: String,
}

impl Excerpt {
    fn of(text: &str, span: &Range<usize>) -> Option<Box<Self>> {
        const MAX_SHOWN: usize = 200;
        let (before, from) = text.split_at_checked(span.start)?;
        let lead = before.rsplit('\n').next()?.trim_start_matches('\u{feff}');
        let rest = from.lines().next().unwrap_or_default();
        Some(Box::new(Self {
            line: before.matches('\n').count() + 1,
            column: lead.chars().count() + 1,
            width: rest.get(..span.len()).unwrap_or(rest).chars().count().clamp(1, MAX_SHOWN),
            text: lead
                .chars()
                .chain(rest.chars())
                .take(MAX_SHOWN)
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect(),
        }))
    }
}

impl PolicyError {
    pub(crate) fn of_file(source: &Source, message: String) -> Self {
        Self { file: source.name.to_owned(), excerpt: None, message, help: None }
    }

    /// One line, without the text that it is about.
    pub fn brief(&self) -> String {
        let line = self.excerpt.as_ref().map(|excerpt| format!(":{}", excerpt.line)).unwrap_or_default();
        format!(
            "{}{line}: {}. `menshen policy check` shows more.",
            self.file,
            self.message.trim_end_matches('.')
        )
    }

    /// Points at the deepest of the keys that the text has.
    pub fn at(source: &Source, keys: &[&str], message: String) -> Self {
        let excerpt = span_of(source.text, keys).and_then(|span| Excerpt::of(source.text, &span));
        Self { excerpt, ..Self::of_file(source, message) }
    }

    pub(crate) fn from_toml(source: &Source, error: &toml::de::Error) -> Self {
        let excerpt = error.span().and_then(|span| Excerpt::of(source.text, &span));
        let mut found = Self { excerpt, ..Self::of_file(source, error.message().trim().to_owned()) };
        // Serde words these as "unknown field `x`, expected one of `a`, `b`".
        if let Some((what, choices)) = found.message.split_once(", expected ")
            && what.starts_with("unknown ")
            && let Some(given) = what.split('`').nth(1)
        {
            found.help = Some(did_you_mean(given, choices.split('`').skip(1).step_by(2)));
            found.message =
                what.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
        } else if found.excerpt.as_ref().is_some_and(|excerpt| excerpt.text.contains(['“', '”', '‘', '’']))
        {
            found.help = Some("use straight quotes (\") in place of curly ones".to_owned());
        }
        found
    }
}

fn span_of(text: &str, keys: &[&str]) -> Option<Range<usize>> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut span) = (&root, None);
    for (depth, key) in keys.iter().enumerate() {
        let next = match value {
            DeValue::Table(table) => {
                table.iter().find(|(name, _)| name.get_ref() == key).map(|(name, found)| {
                    let points_at_key = depth + 1 == keys.len() && !found.get_ref().is_str();
                    (if points_at_key { name.span() } else { found.span() }, found)
                })
            }
            DeValue::Array(items) => {
                let named = items.iter().find(|item| item.get_ref().as_str() == Some(key));
                named.or_else(|| items.get(key.parse::<usize>().ok()?)).map(|item| (item.span(), item))
            }
            _ => None,
        };
        let Some((found_span, found)) = next else { break };
        (value, span) = (found.get_ref(), Some(found_span));
    }
    span
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.excerpt.as_deref() {
            None => write!(f, "{}: {}", self.file, self.message)?,
            Some(Excerpt { line, column, width, text }) => {
                write!(f, "{}:{line}:{column}: {}\n{line:>4} | {text}", self.file, self.message)?;
                if *column <= text.chars().count() + 1 {
                    write!(f, "\n     | {}{}", " ".repeat(column - 1), "^".repeat(*width))?;
                }
            }
        }
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for PolicyError {}
