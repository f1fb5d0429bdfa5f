//! The two ways by which a client reaches a connection.

pub mod http;
pub mod hub;
pub mod oauth;
pub mod stdio;
mod stream;
