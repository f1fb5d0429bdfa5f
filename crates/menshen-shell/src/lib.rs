//! Describes a shell command line as effects.
