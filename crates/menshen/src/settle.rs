//! The part of a decision that needs the store. Checking the limits, using up an approval and reserving the amounts
//! are one transaction.

use std::time::Duration;

use menshen_policy::{Amount, Axis, Caller, Charge, Decision, Ground, Places, Verdict, printable};
use menshen_store::{
    Approval, Durability, Error, Exhausted, Issuer, Party, Reservation, Status, Store, Transaction,
};
use serde_json::{Map, Value, json};

use crate::json::fingerprint;

/// From the request to its answer, and again from an approval to its use.
pub(crate) const APPROVAL_LIFETIME: Duration = Duration::from_hours(1);
const MAX_PENDING_FOR_A_USER: i64 = 100;

pub(crate) struct Settling<'a> {
    pub places: &'a Places<'a>,
    pub caller: &'a Caller,
    pub issuer: Option<&'a Issuer>,
    pub request_id: &'a str,
    pub tool: &'a str,
    pub args: &'a Map<String, Value>,
    pub claim: Option<&'a str>,
}

pub(crate) struct Settled {
    pub verdict: Verdict,
    pub reservations: Vec<Reservation>,
    pub approval: Option<(String, Status)>,
}

/// What becomes of an ask at this door.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asking {
    Inbox,
    /// The host asks, and may run the call with no further word.
    Host,
    NoOne,
}

pub(crate) fn party_of(Caller { user, agent, session, .. }: &Caller) -> Party {
    Party {
        user: user.id.clone(),
        agent: agent.clone().unwrap_or_default(),
        session: session.clone().unwrap_or_default(),
    }
}

pub(crate) fn refuse_for(
    Exhausted { charge, retry_after }: Exhausted,
    verdict: Verdict,
    places: &Places,
    caller: &Caller,
) -> Verdict {
    verdict.overruled(
        places,
        caller,
        Decision::Deny,
        Ground::Limit { charge: Box::new(charge), retry_after: Some(retry_after) },
    )
}

impl From<Verdict> for Settled {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, reservations: Vec::new(), approval: None }
    }
}

impl Settling<'_> {
    pub fn settle(&self, store: &Store, verdict: Verdict, asking: Asking) -> Result<Settled, Error> {
        let uses_inbox = verdict.decision == Decision::Ask && asking == Asking::Inbox;
        if verdict.decision == Decision::Deny || (verdict.charges.is_empty() && !uses_inbox) {
            return Ok(verdict.into());
        }
        let only_looks =
            asking == Asking::Host || verdict.effects.iter().all(|effect| effect.axis == Axis::Read);
        store.write(if only_looks { Durability::Crash } else { Durability::PowerCut }, |store| {
            if let Some(exhausted) = store.exhausted(&verdict.charges)? {
                return Ok(refuse_for(exhausted, verdict, self.places, self.caller).into());
            }
            let mut settled = if uses_inbox { self.ask(store, verdict)? } else { verdict.into() };
            if settled.verdict.decision == Decision::Allow || asking == Asking::Host {
                settled.reservations = store.reserve(&settled.verdict.charges)?;
            }
            Ok(settled)
        })
    }

    fn ask(&self, store: &Transaction, verdict: Verdict) -> Result<Settled, Error> {
        // With the approvers in it, the user's yes does not serve once fresh facts call for a manager's.
        let (party, approvers) = (party_of(self.caller), verdict.approvers());
        let fingerprint = fingerprint(json!([party, self.tool, self.args, verdict.effects, approvers]));
        let mut approval = match store.approval_for(&fingerprint)? {
            Some(approval) => approval,
            None if store.count_pending(&party.user)? >= MAX_PENDING_FOR_A_USER => {
                return Ok(refuse_for(too_many_pending(), verdict, self.places, self.caller).into());
            }
            None => {
                let approval = self.request(store, party, &verdict);
                store.add_approval(&approval, &fingerprint)?;
                approval
            }
        };
        let verdict = self.answered(verdict, &approval);
        match approval.status {
            // A refusal stands for a while, so that repeating the call does not nag.
            Status::Pending | Status::Rejected if approval.expires > store.seconds() => {}
            status => {
                approval.status = if status == Status::Approved { Status::Used } else { status };
                store.close_approval(&approval)?;
            }
        }
        Ok(Settled { approval: Some((approval.id, approval.status)), ..verdict.into() })
    }

    fn request(&self, store: &Transaction, party: Party, verdict: &Verdict) -> Approval {
        Approval {
            id: self.request_id.to_owned(),
            status: Status::Pending,
            party,
            issuer: self.issuer.cloned(),
            tool: self.tool.to_owned(),
            args: self.args.clone().into(),
            effects: json!(verdict.effects),
            rule: verdict.ground.name().to_owned(),
            reason: verdict.reason.clone(),
            agent_claim: self.claim.map(str::to_owned),
            approvers: verdict.approvers(),
            grants: verdict.grants().unwrap_or_default(),
            expires: store.after(APPROVAL_LIFETIME),
            answered_by: None,
            note: None,
        }
    }

    fn answered(&self, mut verdict: Verdict, approval: &Approval) -> Verdict {
        let ending = match approval.status {
            Status::Approved => {
                return verdict.overruled(self.places, self.caller, Decision::Allow, Ground::Approval);
            }
            Status::Pending => {
                let roles: Vec<_> = approval.approvers.iter().map(|roles| roles.join(" or ")).collect();
                let who = if roles.is_empty() {
                    "The user".to_owned()
                } else {
                    format!("Another person ({})", roles.join(", and "))
                };
                verdict.reason +=
                    &format!(" {who} must approve it. Say so, and repeat the same call once they have.");
                return verdict;
            }
            Status::Rejected => "was rejected. Do not try it in another way.",
            Status::Cancelled => "was cancelled. Repeating the call asks anew.",
            Status::Expired | Status::Used => "has expired. Repeating the call asks anew.",
        };
        let note = approval
            .note
            .as_deref()
            .map(|note| format!(" The note says: {}", printable(note)))
            .unwrap_or_default();
        let reason = format!("The request for approval {ending}{note}");
        Verdict { reason, ..verdict.overruled(self.places, self.caller, Decision::Deny, Ground::Approval) }
    }
}

fn too_many_pending() -> Exhausted {
    let charge = Charge {
        limit: "unanswered-approvals".to_owned(),
        counter: String::new(),
        amount: Amount::ONE,
        max: Amount(MAX_PENDING_FOR_A_USER * Amount::ONE.0),
        window: APPROVAL_LIFETIME,
        is_sum: false,
    };
    Exhausted { charge, retry_after: Duration::from_mins(1) }
}
