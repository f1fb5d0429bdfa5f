//! Verdicts and outcomes as audit records, with their secrets removed.

use std::time::Duration;

use menshen_audit::{DecisionEntry, Entry, Log, OutcomeEntry, Redactor, ResultSummary};
use menshen_policy::{Caller, Decision, Effect, Permission, Remedy, Secrets, Verdict};
use serde_json::{Value, json};

use crate::{Call, Error, Outcome};

/// A glob can name thousands of files. Those that were held are listed first.
const MAX_RECORDED_EFFECTS: usize = 100;

/// Programs whose arguments never hold what they put in a file.
const CONTENT_FREE: [&str; 6] = ["cp", "mv", "ln", "touch", "chmod", "git"];

/// What a decision's record and its outcome's have in common.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub id: String,
    pub user: String,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub tool: String,
}

impl Request {
    pub fn new(caller: &Caller, call: &Call) -> Self {
        let Caller { user, agent, session, .. } = caller.clone();
        Self { id: menshen_audit::new_request_id(), user: user.id, agent, session, tool: call.tool.clone() }
    }

    pub fn record_outcome(
        self,
        log: &Log,
        outcome: &Outcome,
        elapsed: Option<Duration>,
    ) -> Result<(), Error> {
        Ok(log.append(&Entry::Outcome(OutcomeEntry {
            request_id: self.id,
            user: self.user,
            agent: self.agent,
            session: self.session,
            tool: self.tool,
            outcome: if outcome.is_success { "success" } else { "failure" }.to_owned(),
            duration_ms: outcome.duration_ms.or_else(|| elapsed?.as_millis().try_into().ok()),
            result: ResultSummary::of(outcome.result),
        }))?)
    }
}

/// Fills in all that the call and its verdict say. A remedy that would hold a secret is left out.
pub(crate) fn decision_entry(
    log: &Log,
    secrets: &Secrets,
    request: &Request,
    call: &Call,
    verdict: &Verdict,
    remedies: Option<&[Remedy]>,
) -> DecisionEntry {
    let is_secret_name = |name: &str| secrets.is_variable(name);
    let redactor = log.redactor(&is_secret_name);
    let mut effects: Vec<_> = verdict.effects.iter().zip(&verdict.rulings).collect();
    if effects.len() > MAX_RECORDED_EFFECTS {
        effects.sort_by_key(|(_, ruling)| ruling.decision == Decision::Allow);
    }
    let omitted = effects
        .len()
        .checked_sub(MAX_RECORDED_EFFECTS)
        .filter(|count| *count > 0)
        .map(|count| json!({ "omitted": count }));
    let listed = effects.iter().take(MAX_RECORDED_EFFECTS).map(|(effect, _)| effect_value(&redactor, effect));
    let is_clean = |remedy: &Remedy| {
        remedy.command.iter().chain(&remedy.target).all(|text| redactor.text(text) == *text)
    };
    let fills_secret = verdict.effects.iter().any(|effect| fills_secret_file(secrets, effect));
    DecisionEntry {
        request_id: request.id.clone(),
        user: request.user.clone(),
        agent: request.agent.clone(),
        session: request.session.clone(),
        call: call.key.clone(),
        cwd: call.cwd.clone(),
        tool: request.tool.clone(),
        args: arguments(&redactor, call, fills_secret),
        effects: listed.chain(omitted).collect(),
        decision: verdict.decision.to_string(),
        rule: verdict.ground.name().to_owned(),
        reason: redactor.text(&verdict.reason).into_owned(),
        remedy: remedies
            .filter(|remedies| {
                remedies.iter().all(|remedy| is_clean(remedy) && !(fills_secret && remedy.command.is_some()))
            })
            .map(|remedies| json!(remedies)),
        ..DecisionEntry::default()
    }
}

fn effect_value(redactor: &Redactor, effect: &Effect) -> Value {
    let mut value = json!(effect);
    if let Some(Value::String(target)) = value.get_mut("target") {
        *target = redactor.text(target).into_owned();
    }
    value
}

fn fills_secret_file(secrets: &Secrets, effect: &Effect) -> bool {
    let program =
        effect.origin.invocation.as_ref().and_then(|invocation| invocation.words.first()?.as_deref());
    let is_secret = |path: &str| secrets.is_file_name(path.rsplit('/').next().unwrap_or(path));
    effect.permission == Permission::FILE_WRITE
        && effect.target.path().is_some_and(|path| path.spellings().any(is_secret))
        && program.is_none_or(|program| !CONTENT_FREE.contains(&program))
}

/// What goes into a secret file is secret, whatever it looks like.
fn arguments(redactor: &Redactor, call: &Call, fills_secret: bool) -> Value {
    let mut args = call.args.clone();
    for (_, value) in args.iter_mut().filter(|(name, _)| fills_secret && !name.contains("path")) {
        *value = redactor.conceal(&value.to_string()).into();
    }
    redactor.value(&Value::Object(args))
}
