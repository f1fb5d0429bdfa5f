//! Tests of the real binary, each in a scratch home with a clean environment. Commands in them are only judged.
#![cfg(test)]

mod audit;
mod cases;
mod check;
mod doctor;
mod editing;
mod home;
mod hooks;
mod install;
mod limits;
mod policy;
mod remedies;
mod settings;
mod workspace;
