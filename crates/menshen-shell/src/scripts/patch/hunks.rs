//! Measures the hunks of a diff, so that their content is not taken for headers.
//! A hunk whose counts are wrong has no length: a tool may find headers in it, so we look too.

/// The old and new line counts of `@@ -1,2 +1,3 @@`.
pub fn unified_counts(line: &str) -> Option<(usize, usize)> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let (new, _) = rest.split_once(" @@")?;
    let count = |range: &str| {
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        start.parse::<usize>().and(count.parse()).ok()
    };
    Some((count(old)?, count(new)?))
}

/// How many of `lines` belong to a unified hunk with these counts.
pub fn unified_length((mut old, mut new): (usize, usize), lines: &[&str]) -> Option<usize> {
    let mut length = 0;
    while old > 0 || new > 0 {
        match lines.get(length)?.bytes().next() {
            None | Some(b' ') => (old, new) = (old.checked_sub(1)?, new.checked_sub(1)?),
            Some(b'-') => old = old.checked_sub(1)?,
            Some(b'+') => new = new.checked_sub(1)?,
            Some(b'\\') => {}
            Some(_) => return None,
        }
        length += 1;
    }
    Some(length)
}

/// The line count of a context hunk's `*** 1,5 ****` or `--- 1,5 ----`.
pub fn context_count(line: &str) -> Option<usize> {
    let old = || line.strip_prefix("*** ")?.strip_suffix(" ****");
    let range = old().or_else(|| line.strip_prefix("--- ")?.strip_suffix(" ----"))?;
    let (first, last) = range.split_once(',').unwrap_or((range, range));
    let (first, last) = (first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
    last.checked_sub(first)?.checked_add(usize::from(last > 0))
}

/// How many of `lines` belong to one half of a context hunk. A half without changes is left out.
pub fn context_length(count: usize, lines: &[&str]) -> Option<usize> {
    let half = lines.get(..count)?;
    let is_change = |line: &&str| ["+ ", "- ", "! "].iter().any(|mark| line.starts_with(mark));
    let fits = half.iter().all(|line| is_change(line) || line.starts_with("  "));
    (fits && half.iter().any(is_change)).then_some(count)
}

/// The old formats, whose commands carry no file name.
pub enum Command {
    /// Such as `1,2c3`.
    Normal,
    /// Such as `1,2c`. patch(1) hands these to ed, which can write anywhere.
    Ed,
}

pub fn command(line: &str) -> Option<Command> {
    let is_range = |c: char| c.is_ascii_digit() || c == ',';
    let rest = line.trim_ascii_end().trim_start_matches(is_range);
    match rest.strip_prefix(['a', 'c', 'd', 'i']).or_else(|| rest.strip_prefix("s/.//"))? {
        "" => Some(Command::Ed),
        range => (line.starts_with(is_range) && range.chars().all(is_range)).then_some(Command::Normal),
    }
}
