//! Who a call is for.

use std::env;

use menshen_policy::{ADMIN, Caller, Ground, User, Verdict, printable};
use menshen_store::Account;

use crate::deliberate::failure;
use crate::machine::os_user;
use crate::settle::party_of;
use crate::{Gate, Identity, Who};

/// Someone whose calls are all refused. They have a name for the record.
pub(crate) struct Stranger {
    pub caller: Caller,
    pub verdict: Verdict,
}

impl Gate {
    /// With `minds_freezes`, someone who is frozen is a stranger too.
    pub(crate) fn identify(&self, identity: &Identity, minds_freezes: bool) -> Result<Caller, Box<Stranger>> {
        let caller = self.look_up(identity)?;
        let verdict = match minds_freezes
            .then(|| self.store().read_if_any(|store| store.is_frozen(&party_of(&caller))))
        {
            None | Some(Ok(false)) => return Ok(caller),
            Some(Ok(true)) => Verdict::refusal(
                Ground::Frozen,
                "These calls are frozen until an admin lifts that. Stop, and tell the user.".to_owned(),
            ),
            Some(Err(error)) => failure(&error.to_string()),
        };
        Err(Box::new(Stranger { caller, verdict }))
    }

    fn look_up(&self, identity: &Identity) -> Result<Caller, Box<Stranger>> {
        let Identity { who, agent, session, mode, .. } = identity;
        let caller = |user| Caller { user, agent: agent.clone(), session: session.clone(), mode: *mode };
        let stranger =
            |id, verdict| Box::new(Stranger { caller: caller(User { id, ..User::default() }), verdict });
        let unknown = |reason| Verdict::refusal(Ground::Unauthenticated, reason);
        let named = match who {
            Who::Given(user) => return Ok(caller(user.clone())),
            Who::Unproven { name, reason } => return Err(stranger(name.clone(), unknown(reason.clone()))),
            Who::Local(name) => {
                name.clone().or_else(|| env::var("MENSHEN_USER").ok()).filter(|name| !name.is_empty())
            }
        };
        let name = named.unwrap_or_else(os_user);
        let account = self.store().read_if_any(|store| store.account(&name));
        match account.map(|account| self.local_user(&name, account)) {
            Ok(Some(user)) => Ok(caller(user)),
            Ok(None) => {
                let reason = format!(
                    "The user {} is unknown or disabled, so nothing can be done for them.",
                    printable(&name)
                );
                Err(stranger(name, unknown(reason)))
            }
            Err(error) => Err(stranger(name, failure(&error.to_string()))),
        }
    }

    /// The OS user who owns a SQLite store is an admin, unless an account has or had that name.
    pub(crate) fn local_user(&self, name: &str, account: Option<Account>) -> Option<User> {
        match account {
            Some(account) => account.person.into_user(),
            None => (name == os_user() && self.machine().state.is_own() && !self.store().is_shared())
                .then(|| User { id: name.to_owned(), roles: vec![ADMIN.to_owned()], ..User::default() }),
        }
    }
}
