//! The tables on running Menshen: lifecycle hooks, change control, incidents and the log. They are used as written.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OneOrMany, Period, Problem};
use crate::vocabulary::vocabulary;
use crate::wildcard::{Case, name_matches};

vocabulary! {
    /// When a lifecycle hook runs.
    Event, "event" {
        Before = "before", After = "after", Refusal = "refusal", Approval = "approval", Alert = "alert",
        Checkpoint = "checkpoint",
    }
}

/// Your own command or webhook. It gets JSON, and before a call it can only tighten the answer.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WrittenHook {
    /// before, after, refusal, approval, alert or checkpoint.
    on: OneOrMany,
    /// A program and its arguments, as a list or as one line. No shell reads it.
    command: Option<OneOrMany>,
    url: Option<String>,
    /// The environment variable that holds the webhook's signing secret.
    secret_env: Option<String>,
    /// Only for these tools. A name may have wildcards.
    tools: Option<OneOrMany>,
    /// By default, "3s".
    timeout: Option<Period>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hook {
    pub name: String,
    on: Vec<Event>,
    tools: Vec<String>,
    pub action: Action,
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// It runs in the folder of the policy file that names it.
    Command {
        words: Vec<String>,
        policy_file: String,
    },
    Webhook {
        url: String,
        secret_env: String,
    },
}

impl Hook {
    pub(crate) fn compile(name: &str, written: &WrittenHook, policy_file: &str) -> Result<Self, Problem> {
        let event = |word: &String| {
            word.parse()
                .map_err(|_| Problem::unknown("event", word, Event::ALL.iter().map(|event| event.as_str())))
        };
        let on: Vec<_> = written
            .on
            .0
            .iter()
            .map(event)
            .collect::<Result<_, _>>()
            .map_err(|problem| problem.under(&["on"]))?;
        let words = written.command.as_ref().map(OneOrMany::words);
        let action = match (words, &written.url, &written.secret_env) {
            _ if on.is_empty() => {
                return Err(Problem::new("`on` is empty, so the hook would never run").under(&["on"]));
            }
            (Some(words), None, None) if !words.is_empty() => {
                Action::Command { words, policy_file: policy_file.to_owned() }
            }
            (None, Some(url), Some(secret_env)) => {
                crate::condition::helpers::plain_url(url)
                    .ok_or_else(|| Problem::new("this is not a plain http or https URL").under(&["url"]))?;
                crate::policy::check_variable(secret_env)
                    .map_err(|problem| problem.under(&["secret_env"]))?;
                Action::Webhook { url: url.clone(), secret_env: secret_env.clone() }
            }
            _ => return Err(Problem::new("a hook has either a `command`, or a `url` and a `secret_env`")),
        };
        let tools = written.tools.clone().unwrap_or_default().0;
        Ok(Self {
            name: name.to_owned(),
            on,
            tools,
            action,
            timeout: written.timeout.map_or(Duration::from_secs(3), |period| period.0),
        })
    }

    /// An event that is about no tool is for every hook that names it.
    pub fn is_for(&self, event: Event, tool: Option<&str>) -> bool {
        let names = |tool| {
            self.tools.is_empty() || self.tools.iter().any(|pattern| name_matches(pattern, tool, Case::Any))
        };
        self.on.contains(&event) && tool.is_none_or(names)
    }

    /// Its program, and each argument that looks like a script. An agent that could change them could run anything.
    pub(crate) fn files(&self) -> Vec<String> {
        let Action::Command { words, policy_file } = &self.action else { return Vec::new() };
        let is_script = |word: &str| {
            !word.starts_with('-')
                && !word.contains(' ')
                && word.rsplit('/').next().is_some_and(|name| name.trim_matches('.').contains('.'))
        };
        let paths = words
            .iter()
            .enumerate()
            .filter(|(index, word)| (*index == 0 && word.contains('/')) || is_script(word));
        let folder = crate::files::parent(policy_file).unwrap_or("/");
        paths
            .map(
                |(_, path)| {
                    if path.starts_with('/') { path.clone() } else { crate::files::join(folder, path) }
                },
            )
            .collect()
    }

    pub(crate) fn tools(&self) -> &[String] {
        &self.tools
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    /// A change of the policy or of someone's roles waits for a second person, who has one of these roles.
    pub approvers: OneOrMany,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Incidents {
    /// This many refusals in one session, within the window, raise an alert.
    pub refusals: u32,
    pub window: Period,
    /// The alert also freezes the session.
    pub freeze: bool,
}

impl Default for Incidents {
    fn default() -> Self {
        Self { refusals: 10, window: Period(Duration::from_mins(5)), freeze: false }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Audit {
    /// Older records are removed.
    pub retain: Period,
    /// How often a checkpoint goes to the hooks that are `on = "checkpoint"`.
    pub checkpoint_every: Period,
    /// Calls are refused unless MENSHEN_AUDIT_KEY is set, so that none is recorded in the clear.
    pub encrypt: bool,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            retain: Period(Duration::from_hours(366 * 24)),
            checkpoint_every: Period(Duration::from_hours(1)),
            encrypt: false,
        }
    }
}
