//! Finds the parts of a command line that are plain data for a program to pass on, so that a record can leave them
//! out and keep the commands.

use std::ops::Range;

use menshen_policy::files::MemoryFiles;
use menshen_policy::{Layout, Places, Secrets};

use crate::interpret::Interpreter;
use crate::{Context, marks};

/// Heredocs, here-strings, sed scripts, inline code and what `echo` and `printf` print: in order, and apart.
pub fn literal_data(command: &str) -> Vec<Range<usize>> {
    let (files, secrets, none) = (MemoryFiles::default(), Secrets::default(), Default::default());
    let layout = Layout::new(&files, "/home", "/");
    let places = Places::new(&layout, &files, &secrets, &[]);
    let context = Context { places: &places, cwd: "/", programs: [&none, &none], variable: &|_| None };
    let mut interpreter = Interpreter::new(&context);
    interpreter.command_line(&marks::disarm(command));
    let mut spans = interpreter.literal_data;
    spans.retain(|span| !span.is_empty() && command.get(span.clone()).is_some());
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    spans
}
