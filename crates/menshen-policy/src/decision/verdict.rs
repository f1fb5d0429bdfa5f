//! The answer to a call, with its grounds and a reason in words.

use serde::Serialize;

use crate::vocabulary::vocabulary;
use crate::{Caller, Effect, Mode, Places, Risk, Target};

const MAX_SENTENCES: usize = 3;
const MAX_TARGET_CHARS: usize = 200;

vocabulary! {
    /// An answer. They are ordered by strictness.
    Decision, "decision" { Allow = "allow", Ask = "ask", Deny = "deny" }
}

/// Why an answer was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ground {
    NoEffects,
    Table,
    AskAll,
    Plan,
    Rule {
        name: String,
        message: Option<String>,
        inside: Option<String>,
    },
    Requirement {
        name: String,
    },
    FailedCondition {
        name: String,
        cause: String,
    },
    Role,
    Agent,
    Administration,
    UnknownTool,
    InvalidArguments,
    Unauthenticated,
    /// Menshen could not do its own work.
    Failure,
}

impl Ground {
    /// The name that a verdict gives as its `rule`.
    pub fn name(&self) -> &str {
        match self {
            Self::NoEffects | Self::Table | Self::AskAll | Self::Plan => "mode",
            Self::Rule { name, .. } | Self::Requirement { name } | Self::FailedCondition { name, .. } => name,
            Self::Role => "role",
            Self::Agent => "agent",
            Self::Administration => "self-protection",
            Self::UnknownTool => "unknown-tool",
            Self::InvalidArguments => "arguments",
            Self::Unauthenticated => "unauthenticated",
            Self::Failure => "failure",
        }
    }

    fn explain(&self, places: &Places, caller: &Caller, effect: Option<&Effect>) -> Option<String> {
        let needed = || {
            effect.map_or_else(String::new, |effect| format!("{} at {} risk", effect.permission, effect.risk))
        };
        Some(match self {
            Self::AskAll => "The mode askAll confirms every step.".to_owned(),
            Self::Plan => {
                "The mode is plan, which only reads. Describe the step in the plan instead.".to_owned()
            }
            Self::Rule { name, message, inside } => {
                let inside = inside
                    .as_ref()
                    .map_or_else(String::new, |path| format!(" (it reaches {})", places.shorten(path)));
                let message = message.as_ref().map_or_else(
                    || ".".to_owned(),
                    |message| {
                        format!(
                            ": {}",
                            crate::printable(&message.split_whitespace().collect::<Vec<_>>().join(" "))
                        )
                    },
                );
                format!("Rule {name}{inside}{message}")
            }
            Self::Requirement { name } => format!("The call does not meet the requirement {name}."),
            Self::FailedCondition { name, cause } => format!("The condition of {name} failed: {cause}."),
            Self::Role => format!("No role of {} holds {}. An admin can grant it.", caller.user.id, needed()),
            Self::Agent => format!("The profile of this agent does not hold {}.", needed()),
            Self::Administration => {
                "An agent may not administer Menshen or its hooks. Ask the user to do it.".to_owned()
            }
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub decision: Decision,
    pub ground: Ground,
    /// A refusal that stands for an ask.
    pub was_ask: bool,
}

impl Ruling {
    pub(super) fn new(decision: Decision, ground: Ground) -> Self {
        Self { decision, ground, was_ask: false }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub decision: Decision,
    #[serde(rename = "rule", serialize_with = "ground_name")]
    pub ground: Ground,
    pub reason: String,
    pub effects: Vec<Effect>,
    /// One for each effect.
    #[serde(skip)]
    pub rulings: Vec<Ruling>,
}

fn ground_name<S: serde::Serializer>(ground: &Ground, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(ground.name())
}

impl Verdict {
    /// Refuses a call before its effects are known.
    pub fn refusal(ground: Ground, reason: String) -> Self {
        Self { decision: Decision::Deny, ground, reason, effects: Vec::new(), rulings: Vec::new() }
    }

    /// `of_call` is the answer where there are no effects.
    pub(super) fn of(
        places: &Places,
        caller: &Caller,
        rulings: Vec<Ruling>,
        effects: Vec<Effect>,
        of_call: Ruling,
    ) -> Self {
        let mut ranked: Vec<_> = effects.iter().zip(&rulings).collect();
        ranked.sort_by_key(|(effect, ruling)| {
            let is_named = ruling.ground != Ground::Table;
            std::cmp::Reverse((ruling.decision, !ruling.was_ask, is_named, effect.risk))
        });
        let (leading, ruling) =
            ranked.first().map_or((None, &of_call), |(effect, ruling)| (Some(*effect), ruling));
        ranked.retain(|(_, other)| {
            other.decision == ruling.decision && other.ground.name() == ruling.ground.name()
        });

        let mut sentences: Vec<_> =
            ranked.iter().take(MAX_SENTENCES).map(|(effect, _)| effect.sentence(places)).collect();
        sentences.dedup();
        match ranked.len() {
            0 => sentences.push("Touches nothing.".to_owned()),
            count if count > MAX_SENTENCES => sentences.push(format!("And {} more.", count - MAX_SENTENCES)),
            _ => {}
        }
        sentences.extend(ruling.ground.explain(places, caller, leading));
        if ruling.was_ask {
            let dont_ask = || format!("That needs approval, and the mode {} asks no one.", Mode::DontAsk);
            sentences.push(
                leading.and_then(|effect| effect.retry.as_deref()).map_or_else(dont_ask, str::to_owned),
            );
        }
        Self {
            decision: ruling.decision,
            ground: ruling.ground.clone(),
            reason: sentences.join(" "),
            effects,
            rulings,
        }
    }

    /// The effects that are not allowed, each with its ruling.
    pub fn held(&self) -> impl Iterator<Item = (&Effect, &Ruling)> {
        self.effects.iter().zip(&self.rulings).filter(|(_, ruling)| ruling.decision != Decision::Allow)
    }

    /// Whether only the mode's table asks, and about nothing above medium risk.
    pub fn is_routine_ask(&self) -> bool {
        self.decision == Decision::Ask
            && self.ground == Ground::Table
            && self
                .held()
                .all(|(effect, ruling)| ruling.ground == Ground::Table && effect.risk <= Risk::Medium)
    }
}

impl Effect {
    /// The target as a person would write it, on one line.
    pub fn short_target(&self, places: &Places) -> String {
        let target = match &self.target {
            Target::Path(path) => places.shorten(path.as_str()),
            Target::Subtree(tree) => {
                format!("{}/{}", places.shorten(tree.root.as_str()).trim_end_matches('/'), tree.filter)
            }
            Target::Name(name) => name.clone(),
            Target::Unknown => "?".to_owned(),
        };
        let cut = target.char_indices().nth(MAX_TARGET_CHARS).map(|(end, _)| format!("{}…", &target[..end]));
        crate::printable(&cut.unwrap_or(target)).into_owned()
    }

    pub fn sentence(&self, places: &Places) -> String {
        let target = self.short_target(places);
        format!(
            "{}.",
            self.phrase.replacen("{}", if target == "." { "the workspace's root" } else { &target }, 1)
        )
    }
}
