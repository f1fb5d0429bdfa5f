//! Serialises an entry so that it always fits a line and can be read back.
//! A call with a huge or deeply nested field must still leave a record, so such a field is cut, not refused.

use serde_json::Value;

use crate::digest::Digest;
use crate::line::MAX_LINE;
use crate::{Entry, Error};

/// Leaves room in a line for the fields that the log adds.
const MAX_ENTRY: usize = MAX_LINE - 1024;
const MAX_FIELD: u64 = 32 << 10;
const TEXT_HEAD: usize = 1024;
/// `serde_json` refuses to read 128 levels.
const MAX_DEPTH: usize = 100;

/// The entry as one JSON object.
pub(crate) fn to_json(entry: &Entry, is_for_encrypting: bool) -> Result<Vec<u8>, Error> {
    // Base 64 takes a third more.
    let room = if is_for_encrypting { MAX_ENTRY / 3 * 2 } else { MAX_ENTRY };
    let bad = |error: serde_json::Error| Error::BadEntry(error.to_string());
    let json = serde_json::to_vec(entry).map_err(bad)?;
    if json.len() <= room && memchr::memchr2_iter(b'{', b'[', &json).count() <= MAX_DEPTH {
        return Ok(json);
    }
    let mut object = serde_json::to_value(entry).map_err(bad)?;
    for field in object.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if deeper_than(field, MAX_DEPTH) || (json.len() > room && json_size(field) > MAX_FIELD) {
            cut(field);
        }
    }
    // A field with a fixed shape, such as a result's summary, does not survive being cut.
    serde_json::to_vec(&serde_json::from_value::<Entry>(object).map_err(bad)?).map_err(bad)
}

/// Text stays text and a list stays a list, because the stored types demand it.
fn cut(field: &mut Value) {
    let digest = Digest::of(field);
    match field {
        Value::String(text) => {
            text.truncate(text.floor_char_boundary(TEXT_HEAD));
            text.push_str(&format!("… [{} bytes, sha256 {}]", digest.size, digest.sha256));
        }
        Value::Array(items) => {
            let mut size = 0;
            let fits = |item: &&Value| {
                size += json_size(item) + 1;
                size <= MAX_FIELD && !deeper_than(item, MAX_DEPTH)
            };
            items.truncate(items.iter().take_while(fits).count());
            items.push(digest.with_head(Value::Null));
        }
        _ => *field = digest.with_head(Value::Null),
    }
}

fn json_size(value: &Value) -> u64 {
    value.to_string().len() as u64
}

fn deeper_than(value: &Value, levels: usize) -> bool {
    let too_deep = |inner| levels == 0 || deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(too_deep),
        Value::Object(fields) => fields.values().any(too_deep),
        _ => false,
    }
}
