//! Requests for approval.

use menshen::Verb;
use menshen::store::Approval;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{PAGE_SIZE, Page, Paging, Reply, page};
use crate::api::Access::Known;
use crate::api::Api;
use crate::exchange::{Ending, Json, Query};
use crate::request::Request;

pub fn add(api: &mut Api) {
    api.add("GET /v1/approvals", Known, "The waiting requests that the caller made or may answer", list);
    api.add("GET /v1/approvals/{id}", Known, "One request, and how it stands", |request, ()| {
        request.gate.approval(request.principal()?, request.subject()).map(Json)
    });
    api.add(
        "POST /v1/approvals/{id}/approve",
        Known,
        "Let the call run once",
        |request, Json(Approve { note, for_session })| {
            answer(request, if for_session { Verb::ApproveForSession } else { Verb::Approve }, note)
        },
    );
    api.add("POST /v1/approvals/{id}/reject", Known, "Refuse the call", |request, Json(Note { note })| {
        answer(request, Verb::Reject, note)
    });
    api.add(
        "POST /v1/approvals/{id}/cancel",
        Known,
        "Withdraw the request",
        |request, Json(Note { note })| answer(request, Verb::Cancel, note),
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approve {
    note: Option<String>,
    /// Also allow the request's `grants` for the rest of its session.
    #[serde(default)]
    for_session: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    /// The agent is shown it.
    note: Option<String>,
}

fn list(request: &Request, Query(Paging { after }): Query<Paging>) -> Reply<Page<Approval>> {
    page(request.gate.approvals(request.principal()?, &after, PAGE_SIZE)?, |approval| &approval.id)
}

fn answer(request: &Request, verb: Verb, note: Option<String>) -> Reply<Ending<Approval>> {
    Ok(Json(Ending {
        success: true,
        body: request.gate.answer(request.principal()?, request.subject(), verb, note)?,
    }))
}
