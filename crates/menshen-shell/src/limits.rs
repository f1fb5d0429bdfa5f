//! Limits on what is judged. All are far above real use, and a command past one is held as critical.

pub const MAX_COMMAND_BYTES: usize = 8 << 20;

/// Counts substitutions, compound commands, function calls, wrappers and `eval` together.
pub const MAX_DEPTH: usize = 64;

/// Commands and words, counted each time that a loop or a function reaches them.
pub const MAX_STEPS: usize = 250_000;

/// Text that expansions may build, in all.
pub const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Words from one glob or one pair of braces. More count as unknown.
pub const MAX_WORDS: usize = 20_000;

/// Folder entries that one glob may look at. More count as unknown.
pub const MAX_GLOBBED_ENTRIES: usize = 500_000;

/// Folders outside the workspace whose files are taken one by one, as for `find / … | xargs mv`. More count as unknown.
pub const MAX_OUTSIDE_FOLDERS: usize = 2_000;

pub const MAX_VARIABLES: usize = 2_000;

/// Different courses through a command line that are followed apart. More are merged.
pub const MAX_COURSES: usize = 16;

/// Each test of a `find` carries what the ones before it have shown.
pub const MAX_FIND_WORDS: usize = 1_000;
