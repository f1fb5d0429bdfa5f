//! The gate: identify, describe, decide, record. Any failure on the way is a refusal.

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use menshen_audit::{DecisionEntry, Entry, Log, Timestamp};
use menshen_policy::{Caller, Decision, Files, Ground, Layout, Places, Remedy, Secrets, Verdict, printable};

use crate::disk::Disk;
use crate::identify::{Stranger, identify};
use crate::judge::Judge;
use crate::outlines::Outlines;
use crate::record::{Subject, decision_entry};
use crate::snapshot::Snapshot;
use crate::{
    Authorization, Call, Door, Error, Held, Identity, LoadedPolicy, Machine, Outcome, Permit, PolicyFiles,
};

pub struct Gate {
    machine: Machine,
    layout: Layout,
    log: Log,
    /// Read when a call first needs it. A policy that is faulty refuses every call, on the record.
    policy: OnceLock<Result<LoadedPolicy, Error>>,
    outlines: OnceLock<Outlines>,
}

struct Judgement {
    caller: Caller,
    verdict: Verdict,
    /// The host's own mode asks too, and about nothing more.
    is_routine: bool,
}

fn failure(cause: &str) -> Verdict {
    Verdict::refusal(
        Ground::Failure,
        format!("Menshen cannot judge this call, so it is refused. Tell the user: {cause}"),
    )
}

impl Gate {
    /// A gate for an agent that started in the folder `start`.
    pub fn open(machine: Machine, start: &Path) -> Result<Self, Error> {
        let (layout, log) = (machine.layout(&Disk, start), machine.state.log()?);
        Ok(Self { machine, layout, log, policy: OnceLock::new(), outlines: OnceLock::new() })
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The policy's files as they are now, unchecked.
    pub fn policy_files(&self) -> Result<PolicyFiles, Error> {
        PolicyFiles::find(&self.machine, &self.layout)
    }

    pub fn policy(&self) -> Result<&LoadedPolicy, &Error> {
        self.policy
            .get_or_init(|| LoadedPolicy::load(self.policy_files()?, &self.machine, &self.layout))
            .as_ref()
    }

    /// For showing a verdict's paths and remedies.
    pub fn places(&self) -> Result<Places<'_>, &Error> {
        self.policy().map(|loaded| loaded.policy.places(&self.layout, &Disk))
    }

    /// A dry run, which leaves no record and permits nothing.
    pub fn check(&self, identity: &Identity, call: &Call, door: Door) -> Verdict {
        self.checker(identity, door)(call)
    }

    /// For many dry runs in a row. They all see the disk as it was when each path was first looked at.
    pub fn checker(&self, identity: &Identity, door: Door) -> impl Fn(&Call) -> Verdict {
        let (caller, disk) = (identify(identity, &self.machine.state), self.snapshot());
        move |call| self.judge(&caller, call, door, &disk).verdict
    }

    pub fn authorize(&self, identity: &Identity, call: &Call, door: Door) -> Authorization {
        let started = Instant::now();
        let disk = self.snapshot();
        let Judgement { caller, verdict, is_routine } =
            self.judge(&identify(identity, &self.machine.state), call, door, &disk);
        let is_deferred = match verdict.decision {
            // An explicit allow could skip a dialog that is the tool's whole purpose.
            _ if call.is_bookkeeping && verdict.effects.is_empty() => {
                matches!(verdict.ground, Ground::NoEffects | Ground::AskAll)
            }
            Decision::Ask => is_routine && door.guards_by_itself,
            Decision::Allow | Decision::Deny => false,
        };
        let answer = if verdict.decision == Decision::Ask && !door.can_ask {
            Decision::Deny
        } else {
            verdict.decision
        };
        let answer = (!is_deferred).then_some(answer);

        let (subject, no_secrets, loaded) =
            (Subject::new(&caller, call), Secrets::default(), self.policy().ok());
        let places = loaded.map_or_else(
            || Places::new(&self.layout, &disk, &no_secrets, &[]),
            |loaded| loaded.policy.places(&self.layout, &disk),
        );
        let remedies: Option<Vec<Remedy>> = verdict.remedies(&places);
        let entry = DecisionEntry {
            check_us: started.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            mode: caller.mode.to_string(),
            policy_hash: loaded.map(|loaded| loaded.hash.clone()).unwrap_or_default(),
            answer: (answer != Some(verdict.decision))
                .then(|| answer.map_or("none", Decision::as_str).to_owned()),
            ..decision_entry(&self.log, &places, &subject, call, &verdict, remedies)
        };
        let has_remedy = entry.remedy.is_some();
        let held = |verdict, has_remedy| Held { request_id: subject.request_id.clone(), verdict, has_remedy };
        self.outlines.get().into_iter().for_each(Outlines::save);
        let in_effect = loaded.map_or(Ok(()), |loaded| loaded.bring_into_effect(self));
        match (in_effect.and_then(|()| Ok(self.log.append(&Entry::Decision(entry))?)), answer) {
            (Err(error), _) => Authorization::Refused(held(failure(&error.brief()), false)),
            (Ok(()), None) => Authorization::Deferred,
            (Ok(()), Some(Decision::Deny)) => Authorization::Refused(held(verdict, has_remedy)),
            (Ok(()), Some(Decision::Ask)) => Authorization::Ask(held(verdict, has_remedy)),
            (Ok(()), Some(Decision::Allow)) => {
                Authorization::Permit(Permit { subject, verdict, granted: Instant::now() })
            }
        }
    }

    pub fn finish(&self, permit: Permit, outcome: &Outcome) -> Result<(), Error> {
        permit.subject.record_outcome(&self.log, outcome, Some(permit.granted.elapsed()))
    }

    /// Records the outcome of a call that a host ran, and that another process judged. One that was never judged is
    /// recorded too, under a request id of its own.
    pub fn report(&self, identity: &Identity, call: &Call, outcome: &Outcome) -> Result<(), Error> {
        let decided = call.key.as_deref().map(|key| self.log.decision_by_call(key)).transpose()?.flatten();
        let elapsed =
            decided.as_ref().and_then(|record| Timestamp::now().duration_since(record.time).try_into().ok());
        let subject = decided.and_then(|record| record.into_decision()).map_or_else(
            || {
                Subject::new(
                    &identify(identity, &self.machine.state).unwrap_or_else(|stranger| stranger.0),
                    call,
                )
            },
            Subject::from,
        );
        subject.record_outcome(&self.log, outcome, elapsed)
    }

    fn snapshot(&self) -> Snapshot<'_> {
        // Which names are notable depends on the policy.
        let policy = self.policy().map_or("", |loaded| &loaded.hash);
        Snapshot::new(self.outlines.get_or_init(|| {
            Outlines::new(self.machine.state.cache_file(&[policy, self.layout.root.as_str()], "folders"))
        }))
    }

    fn judge(
        &self,
        caller: &Result<Caller, Box<Stranger>>,
        call: &Call,
        door: Door,
        files: &dyn Files,
    ) -> Judgement {
        let refused =
            |caller: &Caller, verdict| Judgement { caller: caller.clone(), verdict, is_routine: false };
        match caller {
            Ok(caller) => catch_unwind(AssertUnwindSafe(|| self.judge_known(caller, call, door, files)))
                .unwrap_or_else(|_| Err(Box::new(failure("it has a fault of its own"))))
                .unwrap_or_else(|refusal| refused(caller, *refusal)),
            Err(stranger) => {
                let reason = format!(
                    "Menshen does not know the user {}, so nothing can be done for them.",
                    printable(&stranger.0.user.id)
                );
                refused(&stranger.0, Verdict::refusal(Ground::Unauthenticated, reason))
            }
        }
    }

    fn judge_known(
        &self,
        caller: &Caller,
        call: &Call,
        door: Door,
        files: &dyn Files,
    ) -> Result<Judgement, Box<Verdict>> {
        let policy = &self.policy().map_err(|error| failure(&error.brief()))?.policy;
        let variable = |name: &str| env::var(name).ok();
        let judge = Judge {
            policy,
            layout: &self.layout,
            files,
            variable: &variable,
            now: Timestamp::now().as_second(),
        };
        let places = judge.places();
        let described = judge.describe(&places, call, door.is_hook)?;
        let verdict = judge.decide(&places, caller, &described);
        let mut judgement =
            Judgement { caller: caller.clone(), is_routine: verdict.is_routine_ask(), verdict };

        // Modes are not ranked, so the call is decided in each and the strictest answer stands.
        let imposed =
            door.is_hook.then(|| self.machine.state.modes_imposed_on(caller.session.as_deref())).transpose();
        for mode in imposed.map_err(|error| failure(&error.brief()))?.into_iter().flatten() {
            let caller = Caller { mode, ..caller.clone() };
            let mut verdict = judge.decide(&places, &caller, &described);
            if verdict.decision != Decision::Allow && verdict.decision >= judgement.verdict.decision {
                if verdict.decision > judgement.verdict.decision {
                    verdict.reason = format!("The user has run `menshen mode {mode}`. {}", verdict.reason);
                }
                judgement = Judgement { caller, verdict, is_routine: false };
            }
        }
        Ok(judgement)
    }
}
