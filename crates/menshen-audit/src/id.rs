//! Request ids: short enough to type, and random enough that no two calls share one.
//! They name a record and are no secret.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Crockford's base 32, which leaves out the letters that are easily misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// 70 bits: the chance of any repeat among 100 million ids is four in a million.
const LENGTH: usize = 14;

/// A new id, such as `7k2mq9xw4hc0te`.
pub fn new_request_id() -> String {
    let mut bytes = [0; LENGTH];
    if getrandom::fill(&mut bytes).is_err() {
        let (state, seed) = (RandomState::new(), (SystemTime::now(), std::process::id()));
        bytes = std::array::from_fn(|index| state.hash_one((seed, index)) as u8);
    }
    bytes.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}
