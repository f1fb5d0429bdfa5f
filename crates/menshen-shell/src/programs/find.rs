//! `find`: which names can reach each of its actions, and what the actions do to them.

use menshen_policy::files::{Contents, Filter, LastLink, Links, NameRule};
use menshen_policy::{Access, Subtree};

use super::Run;
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::limits::{MAX_DEPTH, MAX_FIND_WORDS};
use crate::marks;
use crate::touch::{At, Found, Spot};

const PLAIN: &str = "-true -false -empty -readable -writable -executable -nouser -nogroup -depth -d -xdev -mount -noleaf \
    -daystart -warn -nowarn -ignore_readdir_race -noignore_readdir_race -quit -help --help -version --version";
const WITH_VALUE: &str = "-amin -anewer -atime -cmin -cnewer -ctime -mmin -mtime -Bmin -Btime -newer -used -fstype -gid \
    -group -uid -user -inum -links -perm -size -samefile -lname -ilname -regex -iregex -regextype -ipath -iwholename \
    -mindepth -context -flags -xtype";

/// What is known of every file that gets this far. It may let through more than `find` does, but never less.
#[derive(Clone, Default)]
struct Known {
    /// The name matches one of these.
    names: Option<Vec<String>>,
    not_names: Vec<String>,
    /// The path, as printed, matches none of these.
    not_paths: Vec<String>,
    is_regular: bool,
}

impl Known {
    fn and(mut self, other: Self) -> Self {
        self.names = self.names.or(other.names);
        self.not_names.extend(other.not_names);
        self.not_paths.extend(other.not_paths);
        self.is_regular |= other.is_regular;
        self
    }

    fn or(mut self, other: Self) -> Self {
        self.names = self.names.zip(other.names).map(|(own, more)| [own, more].concat());
        self.not_names.retain(|name| other.not_names.contains(name));
        self.not_paths.retain(|path| other.not_paths.contains(path));
        self.is_regular &= other.is_regular;
        self
    }
}

/// What an expression tells when it is true, and when it is false. `None` where it never is.
type Outcome = (Option<Known>, Option<Known>);

fn either(first: Option<Known>, second: Option<Known>) -> Option<Known> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.or(second)),
        (first, second) => first.or(second),
    }
}

enum Action<'a> {
    PrintPaths,
    PrintOther,
    Delete,
    Write(&'a Arg),
    Run { command: &'a [Arg], is_batch: bool, in_own_folder: bool },
}

#[derive(Default)]
struct Expression<'a> {
    rest: &'a [Arg],
    actions: Vec<(Action<'a>, &'a Arg, Known)>,
    unknown: Option<&'a Arg>,
    max_depth: Option<usize>,
    follows_links: bool,
    has_alternatives: bool,
}

impl<'a> Expression<'a> {
    fn eat(&mut self, words: &[&str]) -> bool {
        let found = self.rest.first().is_some_and(|next| words.contains(&next.text.as_str()));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn alternatives(&mut self, before: &Known, depth: usize) -> Outcome {
        let (mut is_true, mut is_false) = self.conjunction(before, depth);
        loop {
            let is_list = self.eat(&[","]);
            if !is_list && !self.eat(&["-o", "-or"]) {
                return (is_true, is_false);
            }
            self.has_alternatives |= depth == 0;
            let next = self.conjunction(is_false.as_ref().filter(|_| !is_list).unwrap_or(before), depth);
            (is_true, is_false) = (either(is_true, next.0), next.1);
        }
    }

    fn conjunction(&mut self, before: &Known, depth: usize) -> Outcome {
        let (mut is_true, mut is_false) = (Some(before.clone()), None);
        while self.rest.first().is_some_and(|next| !matches!(next.text.as_str(), "-o" | "-or" | "," | ")")) {
            if self.eat(&["-a", "-and"]) {
                continue;
            }
            let mut is_negated = false;
            while self.eat(&["!", "-not"]) {
                is_negated ^= true;
            }
            let next = self.primary(is_true.as_ref().unwrap_or(before), depth);
            let next = if is_negated { (next.1, next.0) } else { next };
            (is_true, is_false) = (next.0, either(is_false, next.1));
        }
        (is_true, is_false)
    }

    fn value(&mut self) -> Option<&'a Arg> {
        let value = self.rest.split_off_first()?;
        self.unknown =
            self.unknown.or((value.splits && !marks::is_known_in_shape(&value.text)).then_some(value));
        Some(value)
    }

    fn primary(&mut self, before: &Known, depth: usize) -> Outcome {
        let anything = (Some(before.clone()), Some(before.clone()));
        let Some(word) = self.rest.split_off_first() else { return anything };
        let is_in = |list: &str| list.split_ascii_whitespace().any(|known| known == word.text);
        let action = match word.text.as_str() {
            "(" if depth < MAX_DEPTH => {
                let inside = self.alternatives(before, depth + 1);
                self.eat(&[")"]);
                return inside;
            }
            test @ ("-name" | "-iname" | "-path" | "-wholename" | "-type") => {
                let Some(pattern) =
                    self.value().map(|value| value.text.clone()).filter(|text| marks::is_known(text))
                else {
                    return anything;
                };
                let (mut is_true, mut is_false) = (Known::default(), Known::default());
                match test {
                    "-type" => is_true.is_regular = pattern == "f",
                    "-path" | "-wholename" => {
                        let ending = pattern.rsplit(['*', '?', ']', '\\', '/']).next().unwrap_or_default();
                        is_true.names = (!ending.is_empty()).then(|| vec![format!("*{ending}")]);
                        is_false.not_paths.push(pattern);
                    }
                    _ => (is_true.names, is_false.not_names) = (Some(vec![pattern.clone()]), vec![pattern]),
                }
                return (Some(before.clone().and(is_true)), Some(before.clone().and(is_false)));
            }
            "-prune" => return (anything.0, None),
            "-print" | "-print0" => Action::PrintPaths,
            "-ls" => Action::PrintOther,
            "-printf" => self.value().map_or(Action::PrintOther, |_| Action::PrintOther),
            "-delete" => Action::Delete,
            "-fprint" | "-fprint0" | "-fls" | "-fprintf" => {
                let file = self.value();
                (word.text == "-fprintf").then(|| self.value());
                file.map_or(Action::PrintOther, Action::Write)
            }
            "-exec" | "-ok" | "-execdir" | "-okdir" => self.command(word.text.ends_with("dir")),
            other => {
                match other {
                    "-maxdepth" => self.max_depth = self.value().and_then(|depth| depth.text.parse().ok()),
                    "-follow" => self.follows_links = true,
                    _ if is_in(WITH_VALUE) || (other.starts_with("-newer") && other.len() == 8) => {
                        self.value();
                    }
                    _ if is_in(PLAIN) => {}
                    _ => self.unknown = self.unknown.or(Some(word)),
                }
                return anything;
            }
        };
        self.actions.push((action, word, before.clone()));
        anything
    }

    fn command(&mut self, in_own_folder: bool) -> Action<'a> {
        let words = self.rest;
        let ends = |at: &usize| {
            words[*at].text == ";" || (words[*at].text == "+" && *at > 0 && words[at - 1].text == "{}")
        };
        let end = (0..words.len()).find(ends).unwrap_or(words.len());
        self.rest = words.get(end + 1..).unwrap_or_default();
        // An unknown word could be the `;`, and what follows it would then be find's again.
        let may_end = |(at, word): &(usize, &Arg)| {
            word.may_be_flag()
                && (word.splits
                    || words[at + 1..end].iter().any(|later| {
                        later.text.starts_with("-exec")
                            || later.text.starts_with("-ok")
                            || later.text == "-delete"
                    }))
        };
        self.unknown = self.unknown.or(words[..end].iter().enumerate().find(may_end).map(|(_, word)| word));
        Action::Run {
            command: &words[..end],
            is_batch: words.get(end).is_some_and(|last| last.text == "+"),
            in_own_folder,
        }
    }
}

impl Interpreter<'_> {
    pub(super) fn find(&mut self, run: &Run) {
        let mut expression = Expression { rest: run.arguments, ..Expression::default() };
        loop {
            let follows = expression.eat(&["-L"]);
            expression.follows_links |= follows;
            if !follows && !expression.eat(&["-H", "-P", "-E", "-s", "-x", "-O1", "-O2", "-O3"]) {
                break;
            }
        }
        let is_root =
            |word: &&Arg| !word.text.starts_with('-') && !matches!(word.text.as_str(), "(" | "!" | ")" | ",");
        let here = [Arg::new(".", run.span())];
        let (roots, rest) = expression.rest.split_at(expression.rest.iter().take_while(is_root).count());
        expression.rest = rest;
        expression.unknown = roots.iter().find(|root| root.may_be_flag());
        let roots = if roots.is_empty() { &here } else { roots };
        if rest.len() > MAX_FIND_WORDS {
            return self
                .stop(run.span(), format!("a find has more than {MAX_FIND_WORDS} words after its folders"));
        }
        let (matched, _) = expression.alternatives(&Known::default(), 0);
        while !expression.rest.is_empty() {
            expression.unknown = expression.unknown.or(expression.rest.split_off_first());
            expression.alternatives(&Known::default(), 0);
        }
        if let Some(word) = expression.unknown {
            self.runs_unseen(run, "Runs {} with an argument that Menshen does not know", &word.span);
        }

        let links = if expression.follows_links { Links::Followed } else { Links::Skipped };
        let walk = Filter { max_depth: expression.max_depth, links, ..Filter::default() };
        roots.iter().for_each(|root| {
            self.touch(&run.at, Access::List, root, Some(&Filter { links: Links::Skipped, ..walk.clone() }))
        });
        let last_word = run.arguments.last().map_or(run.span().end, |last| last.span.end);
        let before_actions =
            expression.actions.first().map_or(last_word, |(_, word, _)| word.span.start.saturating_sub(1));
        let narrow_at = (self.is_in_source && !expression.has_alternatives && !run.arguments.is_empty())
            .then_some(before_actions);
        if expression.actions.is_empty() {
            expression.actions.push((Action::PrintPaths, &here[0], matched.unwrap_or_default()));
        }
        for (action, word, known) in expression.actions {
            let found = |this: &mut Self, is_anywhere: bool| {
                let found =
                    this.found_by(run, roots, &walk, &known).map(|found| Found { narrow_at, ..found });
                let found =
                    found.map(|found| if is_anywhere { Found { relative_to: None, ..found } } else { found });
                found.map_or(marks::UNKNOWN, |found| this.mark_found(found)).to_string()
            };
            match action {
                Action::PrintPaths => {
                    let paths = if expression.unknown.is_none() {
                        found(self, false)
                    } else {
                        marks::UNKNOWN.to_string()
                    };
                    self.print(paths + "\n");
                }
                Action::PrintOther => self.print(marks::UNKNOWN.to_string()),
                Action::Write(file) => self.touch(&run.at, Access::Write, file, None),
                Action::Delete => {
                    let paths = word.with(found(self, false));
                    let is_unknown = marks::only_found(&paths.text).is_none();
                    self.touch(&run.at, Access::Delete, &paths, is_unknown.then_some(&walk));
                }
                Action::Run { command, is_batch, in_own_folder } => {
                    let paths = found(self, in_own_folder);
                    let fill = |word: &Arg| Arg {
                        splits: word.splits || (is_batch && word.text == "{}"),
                        is_never_empty: word.text == "{}",
                        ..word.with(word.text.replace("{}", &paths))
                    };
                    let command: Vec<_> = command.iter().map(fill).collect();
                    let mut state = run.child_state();
                    state.cwd = state.cwd.filter(|_| !in_own_folder);
                    let launch = run.child_launch();
                    self.nested(run.span(), |this| {
                        this.in_subshell(|this| {
                            this.uncertainly(true, |this| this.launch(&command, state, &launch))
                        })
                    });
                }
            }
        }
    }

    fn found_by(&mut self, run: &Run, roots: &[Arg], walk: &Filter, known: &Known) -> Option<Found> {
        let at: &At = &run.at;
        let is_relative = roots.iter().any(|root| !root.text.starts_with('/'));
        let relative_to = if is_relative { Some(at.cwd.clone()?) } else { None };
        let mut found = Found {
            relative_to,
            has_folders: !known.is_regular,
            has_links: !known.is_regular,
            ..Found::default()
        };
        for root in roots {
            let mut filter = Filter { only_included: known.names.is_some(), ..walk.clone() };
            filter.names.extend(known.names.iter().flatten().cloned().map(NameRule::Narrow));
            filter.names.extend(known.not_names.iter().cloned().map(NameRule::Exclude));
            filter
                .skipped_folders
                .extend(known.not_paths.iter().filter_map(|pattern| skipped_folder(pattern, &root.text)));
            found.paths.extend(self.link_at(at, &root.text));
            for spot in self.spots(at, root, LastLink::Follow, true) {
                match spot {
                    Spot::Path(root) if !self.may_be_folder(&root) => found.paths.push(root),
                    Spot::Path(root) => found.trees.push(Subtree {
                        root,
                        filter: filter.clone(),
                        contents: Contents::Present,
                    }),
                    Spot::Tree(tree) => found.trees.push(tree),
                    Spot::Unknown(_) => found.has_unknown_tree = true,
                }
            }
        }
        Some(found)
    }
}

/// The folders that `! -path './build/*'` or `! -path '*/build/*'` leaves out.
fn skipped_folder(pattern: &str, root: &str) -> Option<String> {
    let folder = pattern.strip_suffix("/*").or_else(|| pattern.strip_suffix('*'))?;
    match folder.strip_prefix("*/") {
        Some(anywhere) => Some(format!("**/{anywhere}")),
        None => Some(folder.strip_prefix(root.trim_end_matches('/'))?.strip_prefix('/')?.to_owned()),
    }
    .filter(|folder| !folder.ends_with('/') && !folder.is_empty())
}
