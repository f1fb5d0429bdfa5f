//! Encrypts what a call was about. Who called which tool, and the answer, stay readable, and the chain covers the
//! encrypted bytes, so a log is searched and verified without the key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use serde_json::{Map, Value, json};

use crate::{Entry, Error, ResultSummary};

const NONCE_BYTES: usize = 24;

/// For each kind of record, the fields that can hold an argument or a result.
const PRIVATE_FIELDS: [&str; 13] = [
    "args",
    "sent",
    "effects",
    "reason",
    "remedy",
    "cause",
    "agent_claim",
    "facts",
    "attrs",
    "result",
    "data",
    "error",
    "private",
];

#[derive(Clone)]
pub struct Cipher(Vec<[u8; 32]>);

impl std::fmt::Debug for Cipher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cipher").finish_non_exhaustive()
    }
}

impl Cipher {
    /// Keys of 64 hex digits, with commas between. The first encrypts, and any decrypts.
    pub fn from_keys(keys: &str) -> Option<Self> {
        keys.split(',')
            .map(|key| hex::decode(key.trim()).ok()?.try_into().ok())
            .collect::<Option<_>>()
            .map(Self)
    }

    /// `owner` ties the text to its place, so that it cannot be moved to another.
    pub fn encrypt(&self, text: &str, owner: &str) -> Option<String> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).ok()?;
        let payload = Payload { msg: text.as_bytes(), aad: owner.as_bytes() };
        let encrypted =
            XChaCha20Poly1305::new(self.0.first()?.into()).encrypt(&XNonce::from(nonce), payload).ok()?;
        Some(STANDARD.encode([&nonce[..], &encrypted].concat()))
    }

    pub fn decrypt(&self, encrypted: &str, owner: &str) -> Option<String> {
        let bytes = STANDARD.decode(encrypted).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let open = |key: &[u8; 32]| {
            XChaCha20Poly1305::new(key.into())
                .decrypt(&XNonce::from(*nonce), Payload { msg, aad: owner.as_bytes() })
                .ok()
        };
        String::from_utf8(self.0.iter().find_map(open)?).ok()
    }

    /// `entry` is one JSON object. Fields that a record must have are left, empty.
    pub(crate) fn encrypt_entry(&self, entry: &[u8]) -> Result<Vec<u8>, Error> {
        let failed = || Error::BadEntry("it cannot be encrypted".to_owned());
        let mut fields: Map<String, Value> = serde_json::from_slice(entry).map_err(|_| failed())?;
        let mut private = Map::new();
        for name in PRIVATE_FIELDS {
            let empty = match name {
                "args" => json!({}),
                "effects" => json!([]),
                "reason" => json!(""),
                "result" => json!(ResultSummary::default()),
                _ => Value::Null,
            };
            let value = if empty.is_null() {
                fields.shift_remove(name)
            } else {
                fields.get_mut(name).map(|value| std::mem::replace(value, empty))
            };
            private.extend(value.map(|value| (name.to_owned(), value)));
        }
        if !private.is_empty() {
            let encrypted =
                self.encrypt(&Value::Object(private).to_string(), owner_of(&fields)).ok_or_else(failed)?;
            fields.insert("encrypted".to_owned(), encrypted.into());
        }
        serde_json::to_vec(&fields).map_err(|_| failed())
    }

    /// The line as it would be had it not been encrypted, but for its hash. `None` if the key is another.
    pub(crate) fn decrypt_line(&self, line: &str) -> Option<(String, Entry)> {
        let mut fields: Map<String, Value> = serde_json::from_str(line).ok()?;
        let private = self.decrypt(fields.shift_remove("encrypted")?.as_str()?, owner_of(&fields))?;
        fields.extend(serde_json::from_str::<Map<String, Value>>(&private).ok()?);
        let line = Value::Object(fields).to_string();
        serde_json::from_str(&line).ok().map(|entry| (line, entry))
    }
}

fn owner_of(fields: &Map<String, Value>) -> &str {
    fields.get("request_id").and_then(Value::as_str).unwrap_or_default()
}
