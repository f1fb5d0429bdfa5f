//! What a program prints, as far as a pipe or a `$(…)` needs to know.

use menshen_policy::files::{Contents, Filter, LastLink, Links, join};
use menshen_policy::program::{Prints, Role, Trait};
use menshen_policy::{Access, Subtree};

use super::Run;
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::marks::{self, FETCHED, NUMBER, REVISION, UNKNOWN};
use crate::touch::{Found, Spot};

impl Interpreter<'_> {
    pub(super) fn printed(&mut self, run: &Run, is_fetching: bool) -> String {
        let reading = &run.reading;
        let input = self.input.text().into_owned();
        let reads_files = reading.in_role(Role::Read).any(|file| file.text != "-");
        let operands: Vec<_> =
            reading.given.iter().filter(|given| given.position.is_some()).map(|given| &given.arg).collect();
        let line = |text: String| format!("{text}\n");
        let known = match (reading.prints.filter(|_| !is_fetching), operands.as_slice()) {
            (Some(Prints::Number), _)
                if !reads_files || reading.narrow.is_some() && self.is_one_file(run) =>
            {
                Some(line(NUMBER.to_string()))
            }
            (Some(Prints::Revision), _) => Some(line(REVISION.to_string())),
            (Some(Prints::Lines), _) if !reads_files => Some(marks::some_lines_of(&input)),
            (Some(Prints::Input), _) if !reads_files => Some(input.clone()),
            (Some(Prints::Paths), _) => {
                self.walked_paths(run).map(|found| line(self.mark_found(found).to_string()))
            }
            (Some(Prints::Root), _) => {
                self.repository(run).map(|repository| line(repository.root.as_str().to_owned()))
            }
            (Some(Prints::Temp), _) => self.temporary_path(run, operands.first().copied()).map(line),
            (Some(Prints::Location), _) if run.arguments.len() == 1 => {
                run.arguments.first().map(|name| marks::location_of(&name.text))
            }
            (Some(Prints::Date), [format]) => numeric_date(&format.text).map(line),
            (Some(Prints::Dirname), [path]) if marks::is_known_in_shape(&path.text) => {
                Some(line(dirname(&path.text).to_owned()))
            }
            (Some(Prints::Basename), [path, suffix @ ..])
                if suffix.len() < 2 && marks::is_known_in_shape(&path.text) =>
            {
                let name = path.text.trim_end_matches('/').rsplit('/').next().filter(|name| !name.is_empty());
                let suffix = suffix
                    .first()
                    .map_or(Some(""), |suffix| marks::is_known(&suffix.text).then_some(&suffix.text));
                name.zip(suffix).map(|(name, suffix)| {
                    line(name.strip_suffix(suffix).filter(|stem| !stem.is_empty()).unwrap_or(name).to_owned())
                })
            }
            _ => None,
        };
        known.unwrap_or_else(|| {
            let is_fetched = |arg: &Arg| {
                arg.text.contains(FETCHED) || self.pipe(&arg.text).is_some_and(|text| text.contains(FETCHED))
            };
            if is_fetching || input.contains(FETCHED) || run.arguments.iter().any(is_fetched) {
                FETCHED
            } else {
                UNKNOWN
            }
            .to_string()
        })
    }

    /// A search of one file prints no names.
    fn is_one_file(&self, run: &Run) -> bool {
        let files: Vec<_> = run.reading.in_role(Role::Read).collect();
        run.walk.is_none() && matches!(files.as_slice(), [file] if !file.splits)
    }

    fn walked_paths(&mut self, run: &Run) -> Option<Found> {
        let (reading, cwd) = (&run.reading, run.at.cwd.clone()?);
        let is_walked = |role| matches!(role, Role::Read | Role::List | Role::Revision);
        let tracked = || Filter { skip_ignored: true, keeps_tracked: true, ..Filter::default() };
        let mut walked = Vec::new();
        for given in reading.given.iter().filter(|given| is_walked(given.role) && given.position.is_some()) {
            if given.role == Role::Revision && !self.may_name_files(run, &given.arg) {
                continue;
            }
            walked.extend(if reading.has(Trait::Pathspecs) {
                self.pathspec(run, &given.arg)
            } else if given.role == Role::Revision {
                // A diff prints the paths under a folder, and prints them from the repository's root.
                self.repository(run).filter(|repository| repository.root == cwd)?;
                self.pathspec(run, &given.arg).map(|(path, walk)| (path, Some(walk.unwrap_or_else(tracked))))
            } else {
                Some((given.arg.clone(), run.walk.clone()))
            });
        }
        let mut found = Found {
            relative_to: Some(cwd.clone()),
            has_links: reading.has(Trait::Pathspecs) || reading.in_role(Role::Revision).next().is_some(),
            ..Found::default()
        };
        if walked.is_empty() {
            // With no operands, the paths are a repository's, from its root.
            let root = self
                .repository(run)
                .map(|repository| repository.root)
                .filter(|root| *root == cwd && reading.narrow.is_none())?;

            walked.push((Arg::new(join(root.as_str(), "."), run.span()), Some(tracked())));
            found.has_links = true;
        }
        for (arg, walk) in walked {
            found.paths.extend(self.link_at(&run.at, &arg.text));
            for spot in self.spots(&run.at, &arg, LastLink::Follow, walk.is_some()) {
                match (spot, &walk) {
                    (Spot::Path(root), Some(filter)) if self.may_be_folder(&root) => {
                        found.has_links |= filter.links != Links::Skipped;
                        found.trees.push(Subtree {
                            root,
                            filter: filter.clone(),
                            contents: Contents::Present,
                        });
                    }
                    (Spot::Path(path), _) => found.paths.push(path),
                    (Spot::Tree(tree), _) => found.trees.push(tree),
                    (Spot::Unknown(_), _) => return None,
                }
            }
        }
        // Such paths are printed without a leading `./`, so a file named `-rf` would be a flag.
        let mut has_dashed_name = self.changes.made_in(cwd.as_str()).any(|name| name.starts_with('-'));
        self.context
            .places
            .files
            .entries(cwd.as_str(), &mut |name, _| has_dashed_name |= name.starts_with('-'));
        (!has_dashed_name).then_some(found)
    }

    /// The name is new, so nothing on the disk matters to it, and the template stands for it.
    fn temporary_path(&mut self, run: &Run, template: Option<&Arg>) -> Option<String> {
        let reading = &run.reading;
        let in_folder = reading.flag(&["-p", "--tmpdir", "-t"]);
        let temp = || {
            self.lookup(run.state, "TMPDIR").map_or_else(|| "/tmp".to_owned(), |folder| folder.items.concat())
        };
        let name = template
            .map_or_else(|| format!("tmp.XXXXXXXXXX{}", run.span().start), |template| template.text.clone());
        let path = match (in_folder, template) {
            (None, Some(_)) => name,
            _ => join(&in_folder.flatten().map_or_else(temp, |folder| folder.text.clone()), &name),
        };
        self.touch(&run.at, Access::Write, &Arg::new(&path, run.span()), None);
        let real = self.resolve(&run.at, &path, LastLink::Follow).filter(|_| marks::is_known(&path))?;
        if reading.flag(&["-d", "--directory"]).is_some() && reading.flag(&["-u", "--dry-run"]).is_none() {
            self.changes.make_temp(real.as_str());
        }
        Some(path)
    }
}

fn dirname(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some((folder, _)) if !folder.trim_end_matches('/').is_empty() => folder.trim_end_matches('/'),
        _ if path.starts_with('/') => "/",
        _ => ".",
    }
}

/// A date format such as `+%Y-%m-%d`, with a number in place of each field.
fn numeric_date(format: &str) -> Option<String> {
    let mut pieces = format.strip_prefix('+').filter(|format| marks::is_known(format))?.split('%');
    let start = pieces.next()?.to_owned();
    pieces.try_fold(start, |text, piece| {
        let rest = piece.strip_prefix(['Y', 'y', 'm', 'd', 'H', 'M', 'S', 'N', 's', 'F', 'T', 'j'])?;
        Some(format!("{text}{NUMBER}{rest}"))
    })
}
