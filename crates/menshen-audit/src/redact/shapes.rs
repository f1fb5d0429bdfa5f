//! Finds secrets that are known by their shape alone: tokens with a vendor's prefix, JWTs,
//! PEM private keys, and the password in a URL.

use memchr::memmem;

use super::literal::is_literal;
use super::{Span, byte, is_word, next_word, rest, run_end};

/// A token's prefix, and the least number of characters after it.
#[rustfmt::skip]
const PREFIXES: &[(&str, usize)] = &[
    ("sk-", 16), ("sk_live_", 10), ("sk_test_", 10), ("rk_live_", 10), ("rk_test_", 10), ("whsec_", 16),
    ("ghp_", 16), ("gho_", 16), ("ghu_", 16), ("ghs_", 16), ("ghr_", 16), ("github_pat_", 16),
    ("glpat-", 16), ("glptt-", 16), ("glrt-", 16), ("gldt-", 16), ("glsa_", 16),
    ("LTAI", 12), ("AKID", 28), ("AKIA", 16), ("ASIA", 16), ("AIza", 30), ("GOCSPX-", 16), ("ya29.", 16),
    ("xoxa-", 10), ("xoxb-", 10), ("xoxc-", 10), ("xoxd-", 10), ("xoxe-", 10), ("xoxo-", 10), ("xoxp-", 10),
    ("xoxr-", 10), ("xoxs-", 10), ("xapp-", 16),
    ("npm_", 30), ("pypi-", 40), ("rubygems_", 40), ("dckr_pat_", 16),
    ("hf_", 30), ("gsk_", 30), ("xai-", 30), ("pplx-", 30), ("r8_", 30), ("tvly-", 20),
    ("dop_v1_", 30), ("hvs.", 20), ("lin_api_", 30), ("ntn_", 30), ("sbp_", 30), ("sb_secret_", 16),
    ("shpat_", 30), ("shpss_", 30), ("sntrys_", 30), ("SG.", 40), ("ATATT", 40), ("AGE-SECRET-KEY-", 40),
    ("msk_", 64), ("msr_", 64), ("eyJ", 16),
];

/// The shortest token in the table.
const MIN_TOKEN: usize = 15;
/// A user's name of this length, with no password, is a token.
const MIN_TOKEN_AS_USER: usize = 20;
const MIN_PEM_LINE: usize = 16;

pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    tokens(text, spans);
    if text.contains("://") {
        url_passwords(text, spans);
    }
    if text.contains("PRIVATE KEY") {
        private_keys(text, spans);
    }
}

fn tokens(text: &str, spans: &mut Vec<Span>) {
    let mut at = 0;
    while text.len() - at >= MIN_TOKEN
        && let Some(word) = next_word(text, at)
    {
        at = word.end;
        // The dash of `${KEY:-sk-…}` is no part of the token.
        let start = run_end(text, word.start, |b| b == b'-');
        let (first, from) = (byte(text, start), rest(text, start));
        let starts_here =
            |(prefix, _): &&(&str, usize)| byte(prefix, 0) == first && from.starts_with(prefix.as_bytes());
        let Some(&(prefix, least)) = PREFIXES.iter().find(starts_here) else { continue };
        if prefix.ends_with('.') || prefix == "eyJ" {
            at = run_end(text, at, |b| is_word(b) || b == b'.');
        }
        let body = text[start + prefix.len()..at].trim_end_matches('.');
        if body.len() >= least && looks_random(body) && (prefix != "eyJ" || body.matches('.').count() >= 2) {
            spans.push(start..start + prefix.len() + body.len());
        }
    }
}

/// Tells a key from a name such as `npm_config_fetch_retry_maxtimeout_ms` or `sk-learn-model-v2-final`.
fn looks_random(body: &str) -> bool {
    let is_random =
        |part: &str| part.len() >= 16 || (part.len() >= 6 && part.bytes().any(|b| b.is_ascii_digit()));
    let mixed_case =
        body.bytes().any(|b| b.is_ascii_uppercase()) && body.bytes().any(|b| b.is_ascii_lowercase());
    mixed_case || body.split(['-', '_', '.']).any(is_random)
}

fn url_passwords(text: &str, spans: &mut Vec<Span>) {
    for start in memmem::find_iter(text.as_bytes(), "://").map(|at| at + 3) {
        let end = run_end(text, start, |b| !b.is_ascii_whitespace() && !b"/\"'`".contains(&b));
        let Some((user_info, _)) = text[start..end].rsplit_once('@') else { continue };
        let secret = match user_info.split_once(':') {
            // `host:8080?mail=a@b` has no user.
            Some((_, port)) if port.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('?') => {
                continue;
            }
            Some((user, "" | "x-oauth-basic")) => start..start + user.len(),
            Some((user, _)) => start + user.len() + 1..start + user_info.len(),
            None if user_info.len() >= MIN_TOKEN_AS_USER && !user_info.contains('?') => {
                start..start + user_info.len()
            }
            None => continue,
        };
        if is_literal(&text[secret.clone()]) {
            spans.push(secret);
        }
    }
}

fn private_keys(text: &str, spans: &mut Vec<Span>) {
    let is_base64 = |b: u8| b.is_ascii_alphanumeric() || b"+/=".contains(&b);
    for begin in memmem::find_iter(text.as_bytes(), "-----BEGIN ").map(|at| at + "-----BEGIN ".len()) {
        let label_end = run_end(text, begin, |b| b.is_ascii_alphanumeric() || b == b' ');
        if !text[begin..label_end].contains("PRIVATE KEY") {
            continue;
        }
        let start = run_end(text, label_end, |b| b == b'-');
        let fence = text[start..].find("-----").map_or(text.len(), |at| start + at);
        // The key is the stretch that holds its long lines. A key that is cut off has no last fence.
        let (mut at, mut body) = (start, None::<Span>);
        while at < fence {
            let end = run_end(text, at, is_base64);
            if end - at >= MIN_PEM_LINE {
                body = Some(body.map_or(at, |body| body.start)..end);
            }
            at = end + 1;
        }
        let is_closed = rest(text, fence).starts_with(b"-----END");
        spans.extend(body.map(|body| if is_closed { start..fence } else { start..body.end }));
    }
}
