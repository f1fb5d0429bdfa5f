//! What Menshen keeps besides its log: people, sessions, keys, counters, approvals and grants, in one SQLite file that
//! any number of processes may share. Each module adds its queries to [`Transaction`].

mod approvals;
mod counters;
mod keys;
mod leases;
mod people;
mod pool;
mod replies;
mod sessions;
mod store;
mod transaction;

pub use approvals::{Approval, Party, Status};
pub use counters::{Exhausted, Reservation};
pub use keys::{ServiceKey, SigningKey};
pub use people::{Account, Person, Standing};
pub use pool::{Pool, Pooled};
pub use replies::Reply;
pub use sessions::{Guest, Issuer, Session};
pub use store::{Durability, Error, Store};
pub use transaction::Transaction;
