//! Tests of the decision core, on an imaginary disk.
#![cfg(test)]

mod conditions;
mod documents;
mod laws;
mod table;
mod world;
