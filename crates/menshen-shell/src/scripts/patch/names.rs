//! Reads the file names in a diff's headers, as patch(1) and git do.
//! Where the two would end a name at different places, both names count.

use super::super::Cursor;

/// The names that the rest of a `---`, `+++`, `***` or `Index:` line may mean.
pub fn in_header(text: &str) -> Option<Vec<String>> {
    let text = text.trim_ascii_start();
    if text.starts_with('"') {
        return Some(vec![unquote(&mut Cursor(text))?]);
    }
    let names = match text.split_once('\t') {
        Some((name, _)) => [name, name.trim_ascii_end()],
        None => [without_date(text), text.split_ascii_whitespace().next().unwrap_or(text)],
    };
    let mut names: Vec<_> = names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned).collect();
    names.dedup();
    Some(names)
}

/// The name that is the whole rest of a `rename` or `copy` line.
pub fn whole(text: &str) -> Option<String> {
    if text.starts_with('"') { unquote(&mut Cursor(text)) } else { Some(text.to_owned()) }
}

/// The two names after `diff --git`, if it is clear where the first ends.
pub fn in_git_line(text: &str) -> Option<(String, String)> {
    if text.starts_with('"') {
        let mut text = Cursor(text);
        return Some((unquote(&mut text)?, whole(text.0.trim_ascii_start())?));
    }
    let same_file = |(old, new): &(&str, &str)| {
        new.starts_with(' ') && strip(old, Some(1)) == strip(new.trim_ascii_start(), Some(1))
    };
    let (old, new) = match text.find(" \"") {
        Some(at) => text.split_at(at),
        None => (text.split_at_checked(text.len() / 2).filter(same_file))
            .or_else(|| text.split_once(' ').filter(|(_, new)| !new.contains(' ')))?,
    };
    Some((old.to_owned(), whole(new.trim_ascii_start())?))
}

/// Applies `-pN`. Without one, or with too few folders to remove, the base name remains.
pub fn strip(mut name: &str, count: Option<usize>) -> &str {
    for _ in 0..count.unwrap_or(usize::MAX) {
        let Some((_, rest)) = name.split_once('/') else { break };
        name = rest.trim_start_matches('/');
    }
    name
}

fn without_date(text: &str) -> &str {
    let is_date = |at: &usize| match text.as_bytes().get(at + 1..at + 11) {
        Some([year @ .., b'-', _, _, b'-', _, _]) => year.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    let date = text.rmatch_indices(' ').map(|(at, _)| at).find(is_date);
    date.map_or(text, |at| text[..at].trim_ascii_end())
}

/// Decodes a name in C's quotes. It has to be UTF-8.
fn unquote(text: &mut Cursor) -> Option<String> {
    text.next();
    let mut bytes = Vec::new();
    loop {
        bytes.extend(text.take_while(|c| c != '"' && c != '\\').bytes());
        if text.next()? == '"' {
            return String::from_utf8(bytes).ok();
        }
        bytes.push(match text.next()? {
            '"' => b'"',
            '\\' => b'\\',
            'a' => 7,
            'b' => 8,
            't' => b'\t',
            'n' => b'\n',
            'v' => 11,
            'f' => 12,
            'r' => b'\r',
            first => {
                let mut value = 0;
                for digit in [first, text.next()?, text.next()?] {
                    value = value * 8 + digit.to_digit(8)?;
                }
                u8::try_from(value).ok()?
            }
        });
    }
}
