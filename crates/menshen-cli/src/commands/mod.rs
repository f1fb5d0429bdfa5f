//! The commands that people run, one to a module.

pub mod allow;
pub mod audit;
pub mod check;
mod explain;
pub mod init;
pub mod key;
mod matrix;
pub mod mode;
pub mod policy;
pub mod role;
pub mod serve;
pub mod session;
pub mod trust;
pub mod user;
