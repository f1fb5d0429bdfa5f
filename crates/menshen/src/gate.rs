//! The gate: identify, describe, gather, decide, record. Any failure on the way is a refusal.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use menshen_audit::{DecisionEntry, Entry, Log, Timestamp};
use menshen_policy::{Caller, Decision, Ground, Layout, Places, Policy, Verdict};
use menshen_store::{Durability, Reservation, Store};
use serde_json::Value;

use crate::access::Memory;
use crate::deliberate::{Judgement, failure};
use crate::disk::Disk;
use crate::outlines::Outlines;
use crate::record::{Subject, decision_entry};
use crate::settle::{Asking, Settled, Settling, refuse_for};
use crate::snapshot::Snapshot;
use crate::tools::Backends;
use crate::{
    Authorization, Call, Door, Error, Held, Identity, LoadedPolicy, Machine, Outcome, Permit, PolicyFiles,
    Receipt,
};

/// It keeps to one version of the policy. A [`LiveGate`](crate::LiveGate) follows changes.
pub struct Gate {
    shared: Arc<Shared>,
    /// Read when a call first needs it. A policy that is faulty refuses every call, on the record.
    policy: OnceLock<Result<LoadedPolicy, Error>>,
    outlines: OnceLock<Outlines>,
}

/// What outlasts a change of policy. None of it opens anything until it is used.
struct Shared {
    machine: Machine,
    layout: Layout,
    log: Log,
    store: Arc<Store>,
    backends: Backends,
    memory: Memory,
}

impl Gate {
    /// A gate for an agent that started in the folder `start`.
    pub fn open(machine: Machine, start: &Path) -> Result<Self, Error> {
        let (layout, log, store) =
            (machine.layout(&Disk, start), machine.state.log()?, Arc::new(machine.state.store()));
        let shared =
            Shared { machine, layout, log, store, backends: Backends::default(), memory: Memory::default() };
        Ok(Self { shared: Arc::new(shared), policy: OnceLock::new(), outlines: OnceLock::new() })
    }

    /// The same gate, with the policy yet to be read.
    pub(crate) fn renewed(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), policy: OnceLock::new(), outlines: OnceLock::new() }
    }

    pub fn machine(&self) -> &Machine {
        &self.shared.machine
    }

    pub fn layout(&self) -> &Layout {
        &self.shared.layout
    }

    pub fn log(&self) -> &Log {
        &self.shared.log
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.shared.store
    }

    pub(crate) fn backends(&self) -> &Backends {
        &self.shared.backends
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.shared.memory
    }

    /// The policy's files as they are now, unchecked.
    pub fn policy_files(&self) -> Result<PolicyFiles, Error> {
        PolicyFiles::find(self.machine(), self.layout())
    }

    pub fn policy(&self) -> Result<&LoadedPolicy, &Error> {
        self.policy
            .get_or_init(|| LoadedPolicy::load(self.policy_files()?, self.machine(), self.layout()))
            .as_ref()
    }

    pub fn sound_policy(&self) -> Result<&Policy, Error> {
        self.policy().map(|loaded| &loaded.policy).map_err(|error| Error::Unsound(error.to_string()))
    }

    /// For showing a verdict's paths and remedies.
    pub fn places(&self) -> Places<'_> {
        self.places_on(&Disk)
    }

    /// A dry run, which leaves no record, uses up nothing and permits nothing.
    pub fn check(&self, identity: &Identity, call: &Call, door: Door) -> Verdict {
        self.checker(identity, door)(call)
    }

    /// For many dry runs in a row. They all see the disk as it was when each path was first looked at.
    pub fn checker(&self, identity: &Identity, door: Door) -> impl Fn(&Call) -> Verdict {
        let (caller, disk) = (self.identify(identity), self.snapshot());
        move |call| {
            let verdict =
                self.judge(caller.as_ref().map_err(|stranger| &**stranger), call, door, &disk, false).verdict;
            let (Ok(caller), false) = (&caller, verdict.charges.is_empty() || !self.store().exists()) else {
                return verdict;
            };
            match self.store().read(|store| store.exhausted(&verdict.charges)) {
                Ok(None) => verdict,
                Ok(Some(exhausted)) => refuse_for(exhausted, verdict, &self.places(), caller),
                Err(error) => failure(&error.to_string()),
            }
        }
    }

    pub fn authorize(&self, identity: &Identity, call: &Call, door: Door) -> Authorization {
        let (started, disk, identified) = (Instant::now(), self.snapshot(), self.identify(identity));
        let known = identified.as_ref().map_err(|stranger| &**stranger);
        let Judgement { verdict, described, imposed, is_routine, lease } =
            self.judge(known, call, door, &disk, !door.is_hook);
        let caller = known.unwrap_or_else(|stranger| &stranger.caller);
        let (subject, places) = (Subject::new(caller, call), self.places_on(&disk));

        let is_left_to_host = match verdict.decision {
            // An explicit allow could skip a dialog that is the tool's whole purpose.
            _ if call.is_bookkeeping && verdict.effects.is_empty() => {
                matches!(verdict.ground, Ground::NoEffects | Ground::AskAll)
            }
            Decision::Ask => is_routine && door.guards_by_itself,
            Decision::Allow | Decision::Deny => false,
        };
        let asking = match () {
            () if door.has_inbox => Asking::Inbox,
            // The host's prompt reaches only the requester.
            () if is_left_to_host || (door.can_ask && verdict.approvers().is_empty()) => Asking::Host,
            () => Asking::NoOne,
        };
        let args = described.as_ref().map_or(&call.args, |described| &described.args);
        let settling = Settling {
            places: &places,
            caller,
            issuer: identity.issuer.as_ref(),
            request_id: &subject.request_id,
            tool: &call.tool,
            args,
            claim: call.claim.as_deref(),
        };
        let Settled { verdict, reservations, approval } = settling
            .settle(self.store(), verdict, asking)
            .unwrap_or_else(|error| failure(&error.to_string()).into());
        let answer = match verdict.decision {
            Decision::Deny => Some(Decision::Deny),
            _ if is_left_to_host => None,
            Decision::Ask if asking == Asking::NoOne => Some(Decision::Deny),
            decision => Some(decision),
        };

        let entry = DecisionEntry {
            check_us: started.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            mode: imposed.unwrap_or(caller.mode).to_string(),
            answer: (answer != Some(verdict.decision))
                .then(|| answer.map_or("none", Decision::as_str).to_owned()),
            approval: approval.as_ref().map(|(id, _)| id.clone()),
            ..decision_entry(self.log(), &places, &subject, call, args, &verdict)
        };
        let (has_remedy, check_time) = (entry.remedy.is_some(), started.elapsed());
        let held = |verdict, approval| Held {
            request_id: subject.request_id.clone(),
            verdict,
            has_remedy,
            approval,
            check_time,
        };
        if let Err(error) = self.record_decision(entry) {
            self.give_back(&reservations);
            return Authorization::Refused(held(failure(&error.brief()), None));
        }
        match answer {
            None => Authorization::Deferred,
            Some(Decision::Deny) => Authorization::Refused(held(verdict, approval)),
            Some(Decision::Ask) => Authorization::Ask(held(verdict, approval)),
            Some(Decision::Allow) => {
                let filter =
                    described.as_ref().and_then(|call| call.tool).map(|tool| Arc::clone(&tool.filter));
                let receipt =
                    Receipt { subject, granted: Instant::now(), filter, lease: lease.map(Box::new) };
                let args = described
                    .map(|call| call.args)
                    .filter(|_| !door.is_hook)
                    .unwrap_or_default()
                    .into_owned();
                Authorization::Permit(Box::new(Permit { receipt, verdict, args, reservations, check_time }))
            }
        }
    }

    fn record_decision(&self, entry: DecisionEntry) -> Result<(), Error> {
        self.outlines.get().into_iter().for_each(Outlines::save);
        let loaded = self.policy().ok();
        loaded.map_or(Ok(()), |loaded| loaded.bring_into_effect(self))?;
        let policy_hash = loaded.map(|loaded| loaded.hash.clone()).unwrap_or_default();
        Ok(self.log().append(&Entry::Decision(DecisionEntry { policy_hash, ..entry }))?)
    }

    /// If this fails, the amounts stay counted, which is the safe side.
    pub(crate) fn give_back<'r>(&self, reservations: impl IntoIterator<Item = &'r Reservation>) {
        for reservation in reservations {
            let _ = self.store().write(Durability::Crash, |store| store.give_back(reservation));
        }
    }

    /// Records how a call that the caller ran has ended. Returns what the model may see of its result or error.
    pub fn finish(&self, receipt: impl Into<Receipt>, outcome: Outcome) -> Result<Value, Error> {
        let receipt = receipt.into();
        let shown = match outcome.is_success {
            true => receipt.filtered(outcome.result),
            false => receipt.filtered_error(outcome.result).into(),
        };
        receipt.record(
            self.log(),
            if outcome.is_success { "success" } else { "failure" },
            &shown,
            outcome.duration_ms,
            None,
        )?;
        Ok(shown)
    }

    /// Records the outcome of a call that a host ran, and that another process judged. One that was never judged is
    /// recorded too, under a request id of its own.
    pub fn report(&self, identity: &Identity, call: &Call, outcome: &Outcome<&Value>) -> Result<(), Error> {
        let decided = call.key.as_deref().map(|key| self.log().decision_by_call(key)).transpose()?.flatten();
        let elapsed = decided
            .as_ref()
            .and_then(|record| Timestamp::now().duration_since(record.time).as_millis().try_into().ok());
        let subject = decided.and_then(|record| record.into_decision()).map_or_else(
            || Subject::new(&self.identify(identity).unwrap_or_else(|stranger| stranger.caller), call),
            Subject::from,
        );
        let ending = if outcome.is_success { "success" } else { "failure" };
        Ok(self.log().append(&Entry::Outcome(subject.outcome(
            ending,
            outcome.result,
            outcome.duration_ms.or(elapsed),
        )))?)
    }

    /// Who an identity stands for now.
    pub fn caller(&self, identity: &Identity) -> Option<Caller> {
        self.identify(identity).ok()
    }

    fn snapshot(&self) -> Snapshot<'_> {
        // Which names are notable depends on the policy.
        let policy = self.policy().map_or("", |loaded| &loaded.hash);
        Snapshot::new(self.outlines.get_or_init(|| {
            Outlines::new(self.machine().state.cache_file(&[policy, self.layout().root.as_str()], "folders"))
        }))
    }
}
