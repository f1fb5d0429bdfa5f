//! Which names label a secret. Every spelling (`apiKey`, `--api-key`, `X-Api-Key`) is first brought to
//! upper snake case, and the last word decides: `TOKEN_FILE` names a file, not a token.

const MAX_NAME: usize = 96;

/// Endings that need no word boundary, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] =
    &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "TOKEN", "APIKEY", "SSHPASS", "STOREPASS", "KEYPASS"];

#[rustfmt::skip]
const SECRET_LAST_WORDS: &[&str] = &[
    "ACCESS_KEY", "ACCOUNT_KEY", "API_KEY", "AUTHORIZATION", "AUTH_KEY", "COOKIE", "CREDENTIAL", "CREDENTIALS",
    "ENCRYPTION_KEY", "MASTER_KEY", "PASS", "PRIVATE_KEY", "PWD", "REDISCLI_AUTH", "SECRET_KEY",
    "SECRET_KEY_BASE", "SIGNING_KEY", "SUBSCRIPTION_KEY",
];

/// Alone, these are everyday words in commands and code.
const COMMON: &[&str] = &["AUTH", "KEY", "KEYS", "PASS", "PWD", "TOKENS"];

/// `--no-password` and `has_token` are switches.
const HARMLESS_FIRST_WORDS: &[&str] = &["ASK", "HAS", "IS", "MAX", "NO", "NUM", "WITH"];

#[rustfmt::skip]
const HARMLESS_LAST_WORDS: &[&str] = &[
    "COUNT", "DIR", "ENV", "FILE", "LENGTH", "LIMIT", "NAME", "PAGE_TOKEN", "PATH", "STDIN", "TOKENS", "TYPE",
];

/// The built-in names, and the caller's test for more.
#[derive(Clone, Copy)]
pub(super) struct Names<'a>(pub &'a dyn Fn(&str) -> bool);

impl Names<'_> {
    pub fn is_secret(self, name: &str) -> bool {
        let name = upper_snake(&name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..]);
        let ends_in =
            |words: &&str| name.strip_suffix(words).is_some_and(|s| s.is_empty() || s.ends_with('_'));
        let harmless = name.is_empty()
            || COMMON.contains(&name.as_str())
            || name.split_once('_').is_some_and(|(first, _)| HARMLESS_FIRST_WORDS.contains(&first))
            || HARMLESS_LAST_WORDS.iter().any(ends_in);
        !harmless
            && (SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
                || SECRET_LAST_WORDS.iter().any(ends_in)
                || self.0(&name))
    }
}

fn upper_snake(name: &str) -> String {
    let mut out = String::with_capacity(name.len() + 4);
    let mut previous = b'_';
    for b in name.trim_matches(|c: char| !c.is_ascii_alphanumeric()).bytes() {
        if b.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            out.push('_');
        }
        out.push(if b.is_ascii_alphanumeric() { char::from(b.to_ascii_uppercase()) } else { '_' });
        previous = b;
    }
    out
}
