//! Removes secrets from what is about to be recorded, and bounds its size.
//! Each finder makes one linear pass and reports byte ranges; a keyed hash takes each range's place.

mod json;
mod key;
mod literal;
mod named;
mod names;
mod programs;
mod shapes;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use hmac::Mac;
use serde_json::{Map, Value};

pub(crate) use key::Key;

use crate::folder::Folder;
use names::Names;

/// 48 bits tell secrets apart, and keep a command readable.
const MARKER_BYTES: usize = 6;

/// Shorter secrets would be found inside ordinary words.
const MIN_REMEMBERED: usize = 6;
const MAX_REMEMBERED: usize = 64;

type Span = Range<usize>;

/// Replaces secrets with markers such as `[secret:3fa94c01be72]`. Within one log, equal secrets get
/// equal markers. If the key cannot be loaded, the marker is a bare `[secret]`.
pub struct Redactor<'a> {
    folder: &'a Folder,
    key: &'a Key,
    /// Remembers a failure too, so that it is not retried for every secret.
    signer: OnceCell<Option<key::Signer>>,
    names: Names<'a>,
    /// A secret that was found once, by its name, is then known by its value: `TOKEN=x; touch $TOKEN`.
    found: RefCell<Vec<String>>,
}

impl<'a> Redactor<'a> {
    pub(crate) fn new(folder: &'a Folder, key: &'a Key, is_secret_name: &'a dyn Fn(&str) -> bool) -> Self {
        Self { folder, key, signer: OnceCell::new(), names: Names(is_secret_name), found: RefCell::default() }
    }

    /// The value without its secrets. What is too large becomes `{"size", "sha256", "head"}`.
    pub fn value(&self, value: &Value) -> Value {
        json::redact(self, value)
    }

    /// As `value`, for an object that is borrowed.
    pub fn fields(&self, fields: &Map<String, Value>) -> Value {
        json::redact_fields(self, fields)
    }

    /// The text without its secrets, at any length.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.head(text, text.len())
    }

    /// The marker for a value that is secret as a whole.
    pub fn conceal(&self, secret: &str) -> String {
        let (mut found, bare) = (self.found.borrow_mut(), secret.trim_matches(['\'', '"']));
        if bare.len() >= MIN_REMEMBERED
            && found.len() < MAX_REMEMBERED
            && !found.iter().any(|known| known == bare)
        {
            found.push(bare.to_owned());
        }
        match self.signer.get_or_init(|| self.key.signer(self.folder)) {
            Some(signer) => {
                let tag = signer.clone().chain_update(secret).finalize().into_bytes();
                format!("[secret:{}]", hex::encode(&tag[..MARKER_BYTES]))
            }
            None => "[secret]".to_owned(),
        }
    }

    /// Redacts the first `len` bytes. The search sees all of `text`, so that the cut splits no secret.
    fn head<'t>(&self, text: &'t str, len: usize) -> Cow<'t, str> {
        let len = text.floor_char_boundary(len);
        let (mut out, mut done) = (String::new(), 0);
        let spans = find(text, self.names, &self.found.borrow());
        for span in spans.into_iter().take_while(|span| span.start < len) {
            out.push_str(&text[done..span.start]);
            done = span.end;
            out.push_str(&self.conceal(&text[span]));
        }
        if done == 0 {
            return Cow::Borrowed(&text[..len]);
        }
        Cow::Owned(out + &text[done.min(len)..len])
    }
}

/// Where the secrets are, in a text that a field of this name holds.
pub fn find_secrets(text: &str, field: &str) -> Vec<Range<usize>> {
    let names = Names(&|_| false);
    if !text.is_empty() && names.is_secret(field) {
        std::iter::once(0..text.len()).collect()
    } else {
        find(text, names, &[])
    }
}

pub(crate) fn holds_secret(text: &str) -> bool {
    !find(text, Names(&|_| false), &[]).is_empty()
}

/// The secrets in `text`: in order, apart from each other, and on character boundaries.
fn find(text: &str, names: Names, known: &[String]) -> Vec<Span> {
    let recurrences = known.iter().flat_map(|secret| text.match_indices(secret.as_str()));
    let mut spans: Vec<_> = recurrences.map(|(at, secret)| at..at + secret.len()).collect();
    named::find(text, names, &mut spans);
    programs::find(text, &mut spans);
    shapes::find(text, &mut spans);
    spans.retain(|span| !span.is_empty());
    for span in &mut spans {
        *span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
    }
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// The byte at `at`, or 0 outside the text.
fn byte(text: &str, at: usize) -> u8 {
    text.as_bytes().get(at).copied().unwrap_or(0)
}

fn byte_before(text: &str, at: usize) -> u8 {
    byte(text, at.wrapping_sub(1))
}

/// The bytes from `at` on.
fn rest(text: &str, at: usize) -> &[u8] {
    text.as_bytes().get(at..).unwrap_or_default()
}

/// Where the run of accepted bytes that starts at `from` ends.
fn run_end(text: &str, from: usize, accept: impl Fn(u8) -> bool) -> usize {
    from + rest(text, from).iter().take_while(|&&b| accept(b)).count()
}

fn skip_blanks(text: &str, from: usize) -> usize {
    run_end(text, from, |b| b == b' ' || b == b'\t')
}

/// The next run of letters, digits, `_` and `-`.
fn next_word(text: &str, from: usize) -> Option<Span> {
    let mut start = run_end(text, from, |b| !is_word(b));
    // In `\nTOKEN` the `n` belongs to the escape.
    if byte_before(text, start) == b'\\'
        && b"nrt".contains(&byte(text, start))
        && is_word(byte(text, start + 1))
    {
        start += 1;
    }
    (start < text.len()).then(|| start..run_end(text, start, is_word))
}

fn is_word(b: u8) -> bool {
    b.is_ascii_alphanumeric() || b == b'_' || b == b'-'
}

fn is_any(word: &str, list: &[&str]) -> bool {
    list.iter().any(|item| item.eq_ignore_ascii_case(word))
}
