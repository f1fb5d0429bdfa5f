//! Changes that wait for a second person, where the policy has `[changes] approvers`. Each is a request for approval, and
//! is made when it is approved.

use std::time::Duration;

use menshen_policy::Event;
use menshen_store::{Account, Approval, Durability, Party, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Admin;
use super::people::Edit;
use crate::{Error, ErrorType, Gate, Refusal};

const WAITS_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    /// `replaces` is the version that the requester saw.
    Policy {
        text: String,
        replaces: String,
    },
    People(Vec<Account>),
    Person {
        name: String,
        edit: Edit,
    },
}

impl Admin<'_> {
    /// Empty if a change is made at once. A policy that is faulty was never in effect, and so holds nothing back.
    pub(super) fn approvers(&self) -> &[String] {
        self.gate
            .sound_policy()
            .ok()
            .filter(|_| self.requester.is_some())
            .map_or(&[], |policy| &policy.change_approvers)
    }

    /// If the change must wait, asks for it and fails with `approval_required`. `shown` is what the approver sees.
    pub(super) fn hold(
        &self,
        action: &str,
        shown: Value,
        diff: Option<String>,
        change: impl FnOnce() -> Change,
    ) -> Result<(), Error> {
        let (approvers @ [_, ..], Some((user, issuer))) = (self.approvers(), &self.requester) else {
            return Ok(());
        };
        let (id, change) = (menshen_audit::new_request_id(), Some(json!(change())));
        let mut request = self.gate.store().write(Durability::PowerCut, |store| {
            let request = Approval {
                id: id.clone(),
                status: Status::Pending,
                party: Party { user: user.clone(), ..Party::default() },
                issuer: Some(issuer.clone()),
                tool: format!("menshen {action}"),
                args: shown.clone(),
                effects: json!([]),
                diff,
                group: id.clone(),
                rule: "changes".to_owned(),
                reason: "Changes what people or agents may do.".to_owned(),
                agent_claim: None,
                approvers: vec![approvers.to_vec()],
                grants: Vec::new(),
                expires: store.after(WAITS_FOR),
                change,
                answered_by: None,
                note: None,
            };
            store.add_approval(&request, &id)?;
            self.record("change.request", json!({ "approval": id, "action": action, "detail": shown }))
                .map(|()| request)
        })?;
        request.change = None;
        self.gate.notify(Event::Approval, None, || json!(request));
        let message = format!(
            "Nothing is changed yet: another person ({}) must approve the request {id}.",
            approvers.join(" or ")
        );
        Err(Refusal { approval_id: Some(id), ..Refusal::new(ErrorType::ApprovalRequired, message) }.into())
    }
}

impl Gate {
    pub(crate) fn make_change(&self, approval: &Approval, change: Value) -> Result<(), Error> {
        let admin = Admin { gate: self, actor: approval.party.user.clone(), requester: None };
        match serde_json::from_value(change).map_err(menshen_store::Error::from)? {
            Change::Policy { text, replaces } => admin.replace_policy(&text, Some(&replaces)).map(drop),
            Change::People(accounts) => admin.add_accounts(accounts),
            Change::Person { name, edit } => admin.edit_person(&name, edit).map(drop),
        }
    }
}
