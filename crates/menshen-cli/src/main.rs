//! The menshen command and its hooks for agent hosts.
fn main() {}
