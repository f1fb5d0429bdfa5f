//! Who a call is for.

use std::env;

use menshen_policy::{ADMIN, Caller, Ground, User, Verdict, printable};
use menshen_store::Account;

use crate::deliberate::failure;
use crate::machine::os_user;
use crate::{Gate, Identity, Who};

/// Someone whose calls are all refused. They have a name for the record, and no role.
pub(crate) struct Stranger {
    pub caller: Caller,
    pub verdict: Verdict,
}

impl Gate {
    pub(crate) fn identify(&self, identity: &Identity) -> Result<Caller, Box<Stranger>> {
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
        let account =
            self.store().exists().then(|| self.store().read(|store| store.account(&name))).transpose();
        match account.map(|account| self.local_user(&name, account.flatten())) {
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

    /// The OS user who owns the state is an admin, unless an account has or had that name.
    pub(crate) fn local_user(&self, name: &str, account: Option<Account>) -> Option<User> {
        match account {
            Some(account) => account.person.into_user(),
            None => (name == os_user() && self.machine().state.is_own()).then(|| User {
                id: name.to_owned(),
                roles: vec![ADMIN.to_owned()],
                ..User::default()
            }),
        }
    }
}
