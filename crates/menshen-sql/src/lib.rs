//! Reads what SQL statements do.
