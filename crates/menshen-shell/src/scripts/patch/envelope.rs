//! Reads the `*** Begin Patch` format, in which Codex and Copilot edit files.
//! It accepts at least what Codex does: white space around a header, CRLF, a heredoc around it all.

use super::super::{Act, distinct};

const MARKERS: &[&str] = &["Begin Patch", "End Patch", "End of File"];

/// The acts of a patch in this format. Adding or updating a file is a `Write`.
pub fn read_envelope(text: &str) -> Vec<Act> {
    let mut acts = Vec::new();
    // The file being updated stays here until we know whether it also moves.
    let mut pending: Vec<String> = Vec::new();
    let mut updating = false;
    for line in text.lines() {
        // Only within an update does a leading space mark a line of the file.
        if updating && line.starts_with(' ') {
            continue;
        }
        let Some(header) = line.trim().strip_prefix("***").map(str::trim_start) else { continue };
        let (verb, rest) = header.split_once(':').unwrap_or((header, ""));
        let names = spellings(rest);
        if verb == "Move to" && !pending.is_empty() && !names.is_empty() {
            for old in pending.drain(..) {
                acts.extend(names.iter().map(|new| Act::Move(old.clone(), new.clone())));
            }
            continue;
        }
        acts.extend(pending.drain(..).map(Act::Write));
        updating = verb == "Update File";
        match verb {
            _ if MARKERS.contains(&header) => {}
            _ if names.is_empty() => acts.push(Act::UnknownWrite),
            "Update File" => pending = names,
            "Add File" => acts.extend(names.into_iter().map(Act::Write)),
            "Delete File" => acts.extend(names.into_iter().map(Act::Delete)),
            // This includes `Environment ID`, which sends the patch to some other folder or machine.
            _ => acts.push(Act::UnknownWrite),
        }
    }
    acts.extend(pending.into_iter().map(Act::Write));
    if acts.is_empty() { vec![Act::UnknownWrite] } else { distinct(acts) }
}

/// Codex keeps any further spaces before a name. A host that trims them would use another file.
fn spellings(text: &str) -> Vec<String> {
    let names = [text.strip_prefix(' ').unwrap_or(text), text.trim_start()];
    let mut names: Vec<_> = names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned).collect();
    names.dedup();
    names
}
