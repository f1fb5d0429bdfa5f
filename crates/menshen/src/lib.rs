//! The permission layer for AI agents.
