//! Functions on mail addresses, URLs and paths, where `startsWith` and `endsWith` are easy to fool. What two programs
//! could read differently is an error and not `false`, so that it is refused under a deny rule too.

use cel::common::types::{CelBool, CelList, CelNull, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use url::Url;

use crate::files::{beneath, tidy};

/// For each thing that a text names, whether it lies within one of the places.
type Locate = fn(&str, &[&str]) -> Result<Vec<bool>, &'static str>;

/// For each kind: the function for "all lie within", and that for "one does".
const HELPERS: [(&str, &str, Locate); 3] = [
    ("mailWithin", "mailReaches", locate_mail),
    ("urlWithin", "urlReaches", locate_url),
    ("pathWithin", "pathReaches", locate_path),
];

pub(super) fn is_helper(name: &str) -> bool {
    HELPERS.iter().any(|(all, any, _)| [*all, *any].contains(&name))
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let functions =
        HELPERS.into_iter().flat_map(|(all, any, locate)| [(all, true, locate), (any, false, locate)]);
    functions.into_iter().try_for_each(|(name, wants_all, locate)| {
        env.add_overload_with(name, name, vec![DYN_TYPE, DYN_TYPE], move |arguments| {
            let found =
                located(&arguments, locate).map_err(|fault| ExecutionError::function_error(name, fault))?;
            Ok(CowVal::owned(CelBool::from(if wants_all {
                !found.contains(&false)
            } else {
                found.contains(&true)
            })))
        })
    })
}

fn located(arguments: &[CowVal], locate: Locate) -> Result<Vec<bool>, &'static str> {
    let [given, places] = arguments else { return Err("it takes two values") };
    let (given, places) = texts(&**given).zip(texts(&**places)).ok_or("it takes texts, or lists of them")?;
    given.iter().map(|text| locate(text, &places)).collect::<Result<Vec<_>, _>>().map(|found| found.concat())
}

/// A text, or lists of texts at any depth. Null stands for none.
fn texts<'b>(value: &'b (dyn Val + '_)) -> Option<Vec<&'b str>> {
    if let Some(list) = value.downcast_ref::<CelList>() {
        return list
            .inner()
            .iter()
            .map(|item| texts(&**item))
            .collect::<Option<Vec<_>>>()
            .map(|all| all.concat());
    }
    let text = value.downcast_ref::<CelString>().map(|text| vec![text.inner()]);
    text.or_else(|| value.downcast_ref::<CelNull>().map(|_| Vec::new()))
}

/// `*.example.com` stands for its subdomains, and not for itself.
fn host_matches(pattern: &str, host: &str) -> bool {
    let (pattern, host) = (pattern.to_ascii_lowercase(), host.trim_end_matches('.').to_ascii_lowercase());
    match pattern.strip_prefix('*').filter(|ending| ending.starts_with('.')) {
        Some(ending) => host.ends_with(ending),
        None => host == pattern,
    }
}

/// The addresses of a header such as `Ann <a@x.example>, b@y.example`.
pub(crate) fn mail_addresses(text: &str) -> Option<Vec<(&str, &str)>> {
    if text.contains(char::is_control) {
        return None;
    }
    let mut is_quoted = false;
    let parts = text.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && matches!(c, ',' | ';')
    });
    let addresses = parts.map(str::trim).filter(|part| !part.is_empty()).map(|part| {
        let (name, address) = part.strip_suffix('>').map_or(Some(("", part)), |part| part.split_once('<'))?;
        let (local, domain) = address.split_once('@')?;
        // `%` and `!` ask a server to pass the mail on, and `=?` hides encoded text.
        let is_local = |c: char| c.is_alphanumeric() || "._+-'=#$&*/^`{|}~".contains(c);
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let is_name = !name.contains(['@', '＠', '>', '\\', '(', ':'])
            && !name.contains("=?")
            && name.matches('"').count() % 2 == 0;
        (is_name
            && local.starts_with(|c| !"|/-".contains(c))
            && local.chars().all(is_local)
            && domain.split('.').all(is_label))
        .then_some((local, domain))
    });
    addresses.collect()
}

/// A place is a domain, or one address.
fn locate_mail(text: &str, places: &[&str]) -> Result<Vec<bool>, &'static str> {
    let addresses =
        mail_addresses(text).ok_or("write mail addresses plainly, as name@domain, with commas between")?;
    let holds = |place: &str, (local, domain): (&str, &str)| match place.split_once('@') {
        Some((own, place)) => {
            (own.is_empty() || own.eq_ignore_ascii_case(local)) && host_matches(place, domain)
        }
        None => host_matches(place, domain),
    };
    Ok(addresses.into_iter().map(|address| places.iter().any(|place| holds(place, address))).collect())
}

pub(crate) fn plain_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let path = url.path().to_ascii_lowercase();
    let is_plain = ["http", "https"].contains(&url.scheme())
        && !text.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control())
        && (!authority.is_empty() && authority.is_ascii() && !authority.contains(['@', '%']))
        && !["%2f", "%5c", "%25", "%00", "..;"].iter().any(|disguise| path.contains(disguise));
    is_plain.then_some(url)
}

/// A place is a host, on any port, or the start of a URL, up to a `/`.
fn locate_url(text: &str, places: &[&str]) -> Result<Vec<bool>, &'static str> {
    let url = plain_url(text)
        .ok_or("write a plain http or https URL, with no user name, space or encoded slash")?;
    let host = url.host_str().unwrap_or_default();
    let path = |url: &Url| tidy(&percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy());
    let holds = |place: &&str| {
        if !place.contains('/') {
            return Ok(host_matches(place, host));
        }
        let place = Url::parse(place).map_err(|_| "a place is a host, or a URL with its scheme")?;
        Ok(place.scheme() == url.scheme()
            && host_matches(place.host_str().unwrap_or_default(), host)
            && place.port() == url.port()
            && beneath(&path(&place), &path(&url)).is_some())
    };
    Ok(vec![places.iter().map(holds).collect::<Result<Vec<_>, &str>>()?.contains(&true)])
}

/// By its text alone: the files may be on another machine.
fn locate_path(text: &str, places: &[&str]) -> Result<Vec<bool>, &'static str> {
    let mut depths = text.split('/').scan(0, |depth, name| {
        *depth += i32::from(!["", ".", ".."].contains(&name)) - i32::from(name == "..");
        Some(*depth)
    });
    if text.starts_with('~')
        || text.contains(|c: char| c == '\\' || c.is_control())
        || depths.any(|depth| depth < 0)
    {
        return Err("write a plain path, with no `~` or backslash, that does not climb above its start");
    }
    let mut comparable =
        places.iter().filter(|place| place.starts_with('/') == text.starts_with('/')).peekable();
    if comparable.peek().is_none() && !places.is_empty() {
        return Err(if text.starts_with('/') { "write a relative path" } else { "write an absolute path" });
    }
    Ok(vec![comparable.any(|place| beneath(&tidy(place), &tidy(text)).is_some())])
}
