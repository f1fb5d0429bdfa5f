//! Who a call is for.

use std::env;

use menshen_policy::{Caller, User};

use crate::machine::os_user;
use crate::{Identity, State, Who};

/// Someone whom Menshen does not know. They have a name for the record, and no role.
pub(crate) struct Stranger(pub Caller);

pub(crate) fn identify(identity: &Identity, state: &State) -> Result<Caller, Box<Stranger>> {
    let Identity { who, agent, session, mode } = identity.clone();
    let caller = |user| Caller { user, agent, session, mode };
    let named = match who {
        Who::Given(user) => return Ok(caller(user)),
        Who::Local(name) => name.or_else(|| env::var("MENSHEN_USER").ok()).filter(|name| !name.is_empty()),
    };
    let own = os_user();
    let id = named.unwrap_or_else(|| own.clone());
    match id == own && state.is_own() {
        true => Ok(caller(User { id, roles: vec!["admin".to_owned()], ..User::default() })),
        false => Err(Box::new(Stranger(caller(User { id, ..User::default() })))),
    }
}
