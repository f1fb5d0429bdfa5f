//! Menshen judges an AI agent's tool calls. Every door hands its calls to a [`Gate`], which identifies the caller,
//! describes the call as effects, decides, and writes the record before it answers.

mod call;
mod describe;
mod disk;
mod error;
mod gate;
mod judge;
mod load;
mod machine;
mod outlines;
mod policy_tests;
mod record;
mod state;

pub use call::{Authorization, Call, Door, Held, Identity, Outcome, Permit, Who};
pub use error::Error;
pub use gate::Gate;
pub use load::{LoadedPolicy, PolicyFile, PolicyFiles};
pub use machine::Machine;
pub use menshen_audit as audit;
pub use menshen_policy as policy;
pub use state::State;
