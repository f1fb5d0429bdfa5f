//! The HTTP headers in which a modern request repeats parts of its body. Menshen decides on the body, and writes them
//! anew for a server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::wire::Fields;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const PARAM: &str = "mcp-param-";

/// Names in lower case, and values as they are sent.
pub type Headers = Vec<(String, String)>;

/// The path of an argument that a tool's schema marks with `x-mcp-header`, and its header.
pub type Mirrored = (Vec<String>, String);

/// What `Mcp-Name` repeats.
pub fn name_in(method: &str, params: &Fields) -> Option<String> {
    params.text(match method {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    })
}

fn wrapped(header: &str) -> Option<&str> {
    header.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub fn encode(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && wrapped(text).is_none();
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) }
}

pub fn decode(header: &str) -> Option<String> {
    wrapped(header)
        .map_or_else(|| Some(header.to_owned()), |text| String::from_utf8(STANDARD.decode(text).ok()?).ok())
}

pub fn mirrored_by(schema: &Value) -> Vec<Mirrored> {
    let fields = schema["properties"].as_object().into_iter().flatten();
    let found = fields.flat_map(|(name, field)| {
        let own = field["x-mcp-header"]
            .as_str()
            .map(|header| (Vec::new(), format!("{PARAM}{}", header.to_lowercase())));
        own.into_iter()
            .chain(mirrored_by(field))
            .map(|(path, header)| ([vec![name.clone()], path].concat(), header))
    });
    found.collect()
}

/// What the header for this argument must say, if anything.
pub fn mirror(args: &serde_json::Map<String, Value>, path: &[String]) -> Option<String> {
    let (first, rest) = path.split_first()?;
    match rest.iter().try_fold(args.get(first)?, |value, name| value.get(name))? {
        Value::String(text) => Some(text.clone()),
        plain @ (Value::Bool(_) | Value::Number(_)) => Some(plain.to_string()),
        _ => None,
    }
}
