//! The answer to a call, with its grounds and a reason in words.

use serde::Serialize;

use super::Ground;
use crate::vocabulary::vocabulary;
use crate::{Caller, Charge, Effect, Mode, Places, Risk, Target};

const MAX_SENTENCES: usize = 3;
const MAX_TARGET_CHARS: usize = 200;

vocabulary! {
    /// An answer. They are ordered by strictness.
    Decision, "decision" { Allow = "allow", Ask = "ask", Deny = "deny" }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub decision: Decision,
    pub ground: Ground,
    /// A refusal that stands for an ask.
    pub was_ask: bool,
    /// For each ask rule that names approvers, their roles.
    pub approvers: Vec<Vec<String>>,
}

impl Ruling {
    pub(super) fn new(decision: Decision, ground: Ground) -> Self {
        Self { decision, ground, was_ask: false, approvers: Vec::new() }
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
    /// What the call adds to each limit, if it runs.
    #[serde(skip)]
    pub charges: Vec<Charge>,
}

fn ground_name<S: serde::Serializer>(ground: &Ground, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(ground.name())
}

impl Verdict {
    /// Refuses a call before its effects are known.
    pub fn refusal(ground: Ground, reason: String) -> Self {
        Self {
            decision: Decision::Deny,
            ground,
            reason,
            effects: Vec::new(),
            rulings: Vec::new(),
            charges: Vec::new(),
        }
    }

    /// Gives all the effects one answer, on a ground that concerns the whole call.
    pub fn whole(
        places: &Places,
        caller: &Caller,
        effects: Vec<Effect>,
        decision: Decision,
        ground: Ground,
    ) -> Self {
        let ruling = Ruling::new(decision, ground);
        Self::of(places, caller, vec![ruling.clone(); effects.len()], effects, ruling)
    }

    #[must_use]
    pub fn overruled(self, places: &Places, caller: &Caller, decision: Decision, ground: Ground) -> Self {
        Self { charges: self.charges, ..Self::whole(places, caller, self.effects, decision, ground) }
    }

    /// Whoever approves the call needs a role from each list. With none, the user confirms.
    pub fn approvers(&self) -> Vec<Vec<String>> {
        let mut lists: Vec<_> = self.held().flat_map(|(_, ruling)| &ruling.approvers).cloned().collect();
        lists.sort();
        lists.dedup();
        lists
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
            charges: Vec::new(),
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
