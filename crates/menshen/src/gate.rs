//! The gate: identify, describe, decide, record. Any failure on the way is a refusal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;
use std::{env, fmt};

use menshen_audit::{AdminEntry, DecisionEntry, Entry, Log, Timestamp};
use menshen_policy::{
    Caller, Decision, Ground, Layout, Mode, Places, Remedy, Secrets, User, Verdict, printable,
};
use serde_json::{Value, json};

use crate::disk::Disk;
use crate::judge::Judge;
use crate::machine::{os_user, text_of};
use crate::outlines::RememberingDisk;
use crate::record::{Request, decision_entry};
use crate::state::hash_of;
use crate::{
    Authorization, Call, Door, Error, Held, Identity, LoadedPolicy, Machine, Outcome, Permit, PolicyFiles,
    Who,
};

pub struct Gate {
    machine: Machine,
    layout: Layout,
    log: Log,
    /// Read when a call first needs it. A policy that is faulty refuses every call, on the record.
    policy: OnceLock<Result<(PolicyFiles, LoadedPolicy), Error>>,
    is_policy_kept: OnceLock<()>,
    disk: OnceLock<RememberingDisk>,
}

struct Judgement {
    caller: Caller,
    verdict: Verdict,
    /// The host's own mode asks too, and about nothing more.
    is_routine: bool,
    remedies: Option<Vec<Remedy>>,
}

fn failure(cause: impl fmt::Display) -> Verdict {
    Verdict::refusal(
        Ground::Failure,
        format!("Menshen cannot judge this call, so it is refused. Tell the user: {cause}"),
    )
}

impl Gate {
    /// A gate for an agent that started in the folder `start`.
    pub fn open(machine: Machine, start: &Path) -> Result<Self, Error> {
        let (layout, log) = (machine.layout(&Disk, start), machine.state.log()?);
        Ok(Self {
            machine,
            layout,
            log,
            policy: OnceLock::new(),
            is_policy_kept: OnceLock::new(),
            disk: OnceLock::new(),
        })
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

    fn loaded(&self) -> Result<&(PolicyFiles, LoadedPolicy), &Error> {
        let load =
            || self.policy_files().and_then(|files| files.load(&self.machine).map(|loaded| (files, loaded)));
        self.policy.get_or_init(load).as_ref()
    }

    pub fn policy(&self) -> Result<&LoadedPolicy, &Error> {
        self.loaded().map(|(_, loaded)| loaded)
    }

    /// For showing a verdict's paths and remedies.
    pub fn places(&self) -> Result<Places<'_>, &Error> {
        self.policy().map(|loaded| loaded.policy.places(&self.layout, &Disk))
    }

    /// A dry run, which leaves no record and permits nothing.
    pub fn check(&self, identity: &Identity, call: &Call) -> Verdict {
        self.judge(identity, call, Door::default(), false).verdict
    }

    pub fn authorize(&self, identity: &Identity, call: &Call, door: Door) -> Authorization {
        let started = Instant::now();
        let Judgement { caller, verdict, is_routine, remedies } = self.judge(identity, call, door, true);
        let is_deferred = match verdict.decision {
            // An explicit allow could skip a dialog that is the tool's whole purpose.
            _ if call.is_bookkeeping && verdict.effects.is_empty() => {
                matches!(verdict.ground, Ground::NoEffects | Ground::AskAll)
            }
            Decision::Ask => is_routine && door.guards_by_itself,
            Decision::Allow | Decision::Deny => false,
        };
        let is_refused =
            verdict.decision == Decision::Deny || (verdict.decision == Decision::Ask && !door.can_ask);

        let request = Request::new(&caller, call);
        let (no_secrets, loaded) = (Secrets::default(), self.policy().ok());
        let secrets = loaded.map_or(&no_secrets, |loaded| loaded.policy.secrets());
        let entry = DecisionEntry {
            check_us: started.elapsed().as_micros().try_into().unwrap_or(u64::MAX),
            workspace: self.layout.workspace().map(|root| root.as_str().to_owned()),
            mode: caller.mode.to_string(),
            policy_hash: loaded.map(|loaded| loaded.hash.clone()).unwrap_or_default(),
            answer: if is_deferred {
                Some("none")
            } else {
                (is_refused && verdict.decision == Decision::Ask).then_some("deny")
            }
            .map(str::to_owned),
            ..decision_entry(&self.log, secrets, &request, call, &verdict, remedies.as_deref())
        };
        self.disk.get().into_iter().for_each(RememberingDisk::save);
        let has_remedy = entry.remedy.is_some();
        let held = |verdict, has_remedy| Held { request_id: request.id.clone(), verdict, has_remedy };
        match self.keep_policy(&request.user).and_then(|()| Ok(self.log.append(&Entry::Decision(entry))?)) {
            Err(error) => Authorization::Refused(held(failure(error), false)),
            Ok(()) if is_deferred => Authorization::Deferred,
            Ok(()) if is_refused => Authorization::Refused(held(verdict, has_remedy)),
            Ok(()) if verdict.decision == Decision::Ask => Authorization::Ask(held(verdict, has_remedy)),
            Ok(()) => Authorization::Permit(Permit { request, verdict, granted: Instant::now() }),
        }
    }

    pub fn finish(&self, permit: Permit, outcome: &Outcome) -> Result<(), Error> {
        permit.request.record_outcome(&self.log, outcome, Some(permit.granted.elapsed()))
    }

    /// Records the outcome of a call that a host ran, and that another process judged. One that was never judged is
    /// recorded too, under a request id of its own.
    pub fn report(&self, identity: &Identity, call: &Call, outcome: &Outcome) -> Result<(), Error> {
        let decided = call.key.as_deref().map(|key| self.log.decision_by_call(key)).transpose()?.flatten();
        let elapsed =
            decided.as_ref().and_then(|record| Timestamp::now().duration_since(record.time).try_into().ok());
        let request = match decided.and_then(|record| record.into_decision()) {
            Some(entry) => Request {
                id: entry.request_id,
                user: entry.user,
                agent: entry.agent,
                session: entry.session,
                tool: entry.tool,
            },
            None => Request::new(&self.identify(identity).0, call),
        };
        request.record_outcome(&self.log, outcome, elapsed)
    }

    fn identify(&self, identity: &Identity) -> (Caller, bool) {
        let (user, is_known) = match &identity.who {
            Who::Given(user) => (user.clone(), true),
            Who::Local(name) => {
                let own = os_user();
                let named =
                    name.clone().or_else(|| env::var("MENSHEN_USER").ok()).filter(|name| !name.is_empty());
                let is_owner = named.as_ref().is_none_or(|name| *name == own) && self.machine.state.is_own();
                (
                    User { id: named.unwrap_or(own), roles: vec!["admin".to_owned()], ..User::default() },
                    is_owner,
                )
            }
        };
        (
            Caller {
                user,
                agent: identity.agent.clone(),
                session: identity.session.clone(),
                mode: identity.mode,
            },
            is_known,
        )
    }

    fn judge(&self, identity: &Identity, call: &Call, door: Door, wants_remedies: bool) -> Judgement {
        let (caller, is_known) = self.identify(identity);
        let refused =
            |verdict| Judgement { caller: caller.clone(), verdict, is_routine: false, remedies: None };
        if !is_known {
            let reason = format!(
                "Menshen does not know the user {}, so nothing can be done for them.",
                printable(&caller.user.id)
            );
            return refused(Verdict::refusal(Ground::Unauthenticated, reason));
        }
        let judged = catch_unwind(AssertUnwindSafe(|| self.judge_known(&caller, call, door, wants_remedies)));
        judged
            .unwrap_or_else(|_| Err(Box::new(failure("it has a fault of its own"))))
            .unwrap_or_else(|refusal| refused(*refusal))
    }

    fn judge_known(
        &self,
        caller: &Caller,
        call: &Call,
        door: Door,
        wants_remedies: bool,
    ) -> Result<Judgement, Box<Verdict>> {
        let LoadedPolicy { policy, hash, .. } = self.policy().map_err(failure)?;
        let files = self.disk.get_or_init(|| {
            let name = hash_of(&[hash.as_bytes(), self.layout.root.as_str().as_bytes()]);
            RememberingDisk::new(self.machine.state.folder().join(format!("cache/{name}.folders")))
        });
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
        let mut judgement = Judgement {
            caller: caller.clone(),
            is_routine: verdict.is_routine_ask(),
            verdict,
            remedies: None,
        };

        // Modes are not ranked, so the call is decided in each and the strictest answer stands.
        let imposed = if door.is_hook {
            self.machine.state.imposed_modes(caller.session.as_deref()).map_err(failure)?
        } else {
            Vec::new()
        };
        for mode in imposed {
            let caller = Caller { mode, ..caller.clone() };
            let verdict = judge.decide(&places, &caller, &described);
            if verdict.decision != Decision::Allow && verdict.decision >= judgement.verdict.decision {
                judgement = Judgement { caller, verdict, is_routine: false, remedies: None };
            }
        }
        judgement.remedies = wants_remedies.then(|| judgement.verdict.remedies(&places)).flatten();
        Ok(judgement)
    }

    fn keep_policy(&self, user: &str) -> Result<(), Error> {
        let Ok((files, loaded)) = self.loaded() else { return Ok(()) };
        if !loaded.is_in_effect && self.is_policy_kept.get().is_none() {
            let detail = json!({ "policy_hash": loaded.hash, "path": text_of(&files.main.path) });
            files
                .keep(&self.machine.state, &loaded.hash, || self.record_as(user, "policy.change", detail))?;
            loaded.cache(&self.machine.state);
            self.is_policy_kept.get_or_init(|| ());
        }
        Ok(())
    }

    fn record_as(&self, user: &str, action: &str, detail: Value) -> Result<(), Error> {
        Ok(self.log.append(&Entry::Admin(AdminEntry {
            user: user.to_owned(),
            action: action.to_owned(),
            detail,
        }))?)
    }

    /// Records what a person is about to do to Menshen.
    pub fn record_administration(&self, action: &str, detail: Value) -> Result<(), Error> {
        self.record_as(&os_user(), action, detail)
    }

    /// Accepts the workspace's policy with the content that `files` holds, or withdraws that.
    pub fn set_trust(&self, files: &PolicyFiles, is_trusted: bool) -> Result<(), Error> {
        let path = Path::new(self.layout.root.as_str()).join("menshen.toml");
        let hash = files.workspace.as_ref().and_then(|file| file.hash()).filter(|_| is_trusted);
        self.record_administration(
            if is_trusted { "trust" } else { "trust.revoke" },
            json!({ "path": text_of(&path), "hash": hash }),
        )?;
        self.machine.state.set_trusted(&path, hash.as_deref())
    }

    /// Has hooks decide in this mode too, for one session or for all. `None` ends that.
    pub fn impose_mode(&self, session: Option<&str>, mode: Option<Mode>) -> Result<(), Error> {
        self.record_administration("mode", json!({ "session": session, "mode": mode }))?;
        self.machine.state.impose_mode(session, mode)
    }

    pub fn imposed_modes(&self, session: Option<&str>) -> Result<Vec<Mode>, Error> {
        self.machine.state.imposed_modes(session)
    }
}
