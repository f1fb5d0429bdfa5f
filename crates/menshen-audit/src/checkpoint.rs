//! Signed statements of where the log stands. Anyone can compute the chain's hashes, but only the key's holder can make
//! one of these, and the public key alone checks it.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::line::Head;

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// These were the newest records.
    Head,
    /// These records, and those before them, were removed for their age.
    Pruned,
}

/// One record of one chain. A log in files is the chain 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub chain: u32,
    pub seq: u64,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(rename = "checkpoint")]
    pub version: u32,
    pub claim: Claim,
    pub signed_at: String,
    pub heads: Vec<Mark>,
    /// The public key, in hex.
    pub key: String,
    pub signature: String,
}

impl Mark {
    pub(crate) fn of(chain: u32, head: &Head) -> Self {
        Self { chain, seq: head.seq, hash: String::from_utf8_lossy(&head.hash).into_owned() }
    }

    pub(crate) fn head(&self) -> Option<Head> {
        Some(Head { seq: self.seq, hash: self.hash.as_bytes().try_into().ok()? })
    }
}

impl Checkpoint {
    pub(crate) fn sign(claim: Claim, heads: Vec<Mark>, key: &SigningKey) -> Self {
        let (signed_at, public) = (format!("{:.0}", Timestamp::now()), hex::encode(key.verifying_key()));
        let unsigned =
            Self { version: VERSION, claim, signed_at, heads, key: public, signature: String::new() };
        Self { signature: hex::encode(key.sign(unsigned.text().as_bytes()).to_bytes()), ..unsigned }
    }

    /// `key` is the public key, in hex.
    pub fn is_signed_by(&self, key: &str) -> bool {
        let check = || {
            let key = VerifyingKey::try_from(hex::decode(key).ok()?.as_slice()).ok()?;
            key.verify_strict(
                self.text().as_bytes(),
                &Signature::from_slice(&hex::decode(&self.signature).ok()?).ok()?,
            )
            .ok()
        };
        self.version == VERSION && self.key.eq_ignore_ascii_case(key) && check().is_some()
    }

    /// What is signed.
    fn text(&self) -> String {
        let claim = if self.claim == Claim::Head { "head" } else { "pruned" };
        let heads: String =
            self.heads.iter().map(|Mark { chain, seq, hash }| format!("{chain} {seq} {hash}\n")).collect();
        format!("menshen checkpoint {}\n{claim}\n{}\n{heads}", self.version, self.signed_at)
    }
}
