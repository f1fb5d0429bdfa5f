//! Menshen judges an AI agent's tool calls. Every door hands its calls to a [`Gate`], which identifies the caller,
//! describes the call as effects, decides, and writes the record before it answers.

mod administration;
mod cache;
mod call;
mod describe;
mod disk;
mod error;
mod gate;
mod identify;
mod in_effect;
mod judge;
mod machine;
mod outlines;
mod policy_files;
mod policy_tests;
mod record;
mod snapshot;
mod state;

pub use call::{Authorization, Call, Door, Held, Identity, Outcome, Permit, Who};
pub use describe::texts;
pub use disk::Disk;
pub use error::Error;
pub use gate::Gate;
pub use in_effect::LoadedPolicy;
pub use machine::Machine;
pub use menshen_audit as audit;
pub use menshen_policy as policy;
pub use menshen_shell::fixed_folder;
pub use policy_files::{PolicyFile, PolicyFiles};
pub use state::State;
