//! The commands that people run, one to a module.

pub mod allow;
pub mod audit;
pub mod check;
mod explain;
pub mod init;
pub mod mode;
pub mod policy;
pub mod trust;
