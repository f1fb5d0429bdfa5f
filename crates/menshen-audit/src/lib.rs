//! The verifiable log.
