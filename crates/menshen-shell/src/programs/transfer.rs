//! Copies, moves and links: what is read or lost at the source, and what appears at the destination.

use menshen_policy::files::{Contents, Filter, Flow, Kind, LastLink, Links, join, parent};
use menshen_policy::program::{Role, Trait};
use menshen_policy::{Access, Nature, Place, ResolvedPath, Subtree};

use super::Run;
use super::network::remote_host;
use crate::expand::Arg;
use crate::interpret::Interpreter;
use crate::marks;
use crate::touch::{At, Replacement, Spot};

/// One thing that is copied, moved or linked.
struct Source<'a> {
    role: Role,
    arg: &'a Arg,
    /// `None` if it is unknown or on another machine.
    path: Option<ResolvedPath>,
    /// Its name in a destination folder. It is empty where its contents go there instead.
    name: String,
}

impl Interpreter<'_> {
    pub(super) fn transfer(&mut self, run: &Run) {
        let reading = &run.reading;
        let given: Vec<_> = reading
            .given
            .iter()
            .filter(|given| matches!(given.role, Role::Copy | Role::Move | Role::Link))
            .collect();
        let Some(first) = given.first() else { return };
        let here = Arg::new(".", run.span());
        let into = reading
            .in_role(Role::Into)
            .last()
            .or_else(|| (first.role == Role::Link && given.len() == 1).then_some(&here));
        let destination = reading.in_role(Role::Destination).last();
        let is_local = |arg: &&Arg| !reading.has(Trait::RemotePaths) || remote_host(&arg.text).is_none();
        let target = destination.or(into).filter(is_local);
        let is_many = given.len() > 1 || first.arg.splits;
        let is_folder =
            target.is_some_and(|target| destination.is_none() || self.takes_children(run, target, is_many));

        for given in given {
            for source in
                self.sources(run, given.role, &given.arg, target.filter(|_| is_local(&&given.arg)), is_folder)
            {
                let placed =
                    target.map(|target| match is_folder && marks::only_found(&target.text).is_none() {
                        true => target.with(join(&target.text, &source.name)),
                        false => target.clone(),
                    });
                self.transfer_one(run, &source, placed.as_ref(), is_local(&source.arg));
            }
        }
    }

    fn takes_children(&mut self, run: &Run, target: &Arg, is_many: bool) -> bool {
        let is_folder =
            |this: &Self, spot: &Spot| matches!(spot, Spot::Path(path) if this.may_be_folder(path));
        // With `-n`, a link to a folder is replaced, and a real folder is still entered.
        let last =
            if run.reading.flag(&["-n", "--no-dereference"]).is_some() && run.reading.has(Trait::Symbolic) {
                LastLink::Keep
            } else {
                LastLink::Follow
            };
        !run.reading.has(Trait::NoTargetFolder)
            && (is_many
                || target.text.ends_with('/')
                || self.spots(&run.at, target, last, false).iter().any(|spot| is_folder(self, spot)))
    }

    fn sources<'a>(
        &mut self,
        run: &Run,
        role: Role,
        arg: &'a Arg,
        target: Option<&Arg>,
        is_folder: bool,
    ) -> Vec<Source<'a>> {
        let reading = &run.reading;
        let source =
            |path: Option<ResolvedPath>, name: &str| Source { role, arg, path, name: name.to_owned() };
        let spelled = arg.text.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
        let gives_contents = matches!(spelled, "." | "..")
            || (reading.has(Trait::RemotePaths)
                && !reading.has(Trait::KeepsFolder)
                && arg.text.ends_with('/'));
        let spelled = if gives_contents { "" } else { spelled };
        if reading.has(Trait::RemotePaths) && remote_host(&arg.text).is_some() {
            let is_plain = !spelled.contains(['*', '?', '[', '{', '~']);
            return vec![source(None, if is_plain { spelled } else { "" })];
        }
        // A symlink's text is read from the folder that holds the link.
        let link_folder = target.filter(|_| {
            role == Role::Link
                && reading.has(Trait::Symbolic)
                && reading.flag(&["-r", "--relative"]).is_none()
        });
        let link_folder = link_folder
            .map(|target| if is_folder { target.text.as_str() } else { parent(&target.text).unwrap_or(".") });
        let at = link_folder
            .map(|folder| At { cwd: self.resolve(&run.at, folder, LastLink::Follow), ..run.at.clone() });
        let last = if role == Role::Move { LastLink::Keep } else { LastLink::Follow };
        let takes_folders = role != Role::Copy || run.walk.is_some();
        let has_folders = marks::only_found(&arg.text)
            .and_then(|index| self.found.get(index))
            .map(|found| found.has_folders);
        let mut sources = Vec::new();
        for spot in self.spots(at.as_ref().unwrap_or(&run.at), arg, last, false) {
            match spot {
                Spot::Path(path) if has_folders.is_some() => {
                    sources.push(source(Some(path.clone()), path.name()))
                }
                Spot::Path(path) => sources.push(source(Some(path), spelled)),
                Spot::Unknown(_) => sources.push(source(None, spelled)),
                Spot::Tree(tree) => match self.members(&tree, false, |kind| {
                    kind != Kind::Folder || (takes_folders && has_folders == Some(true))
                }) {
                    Some(members) => sources.extend(members.iter().map(|member| {
                        source(
                            ResolvedPath::resolve(self.context.places.files, member, member.as_str(), last),
                            member.name(),
                        )
                    })),
                    None => {
                        self.touch_tree(&run.at, Access::Read, tree, &arg.span);
                        sources.push(source(None, &marks::UNKNOWN.to_string()));
                    }
                },
            }
        }
        sources
    }

    /// `placed` is `None` if the destination is on another machine.
    fn transfer_one(&mut self, run: &Run, source: &Source, placed: Option<&Arg>, is_local: bool) {
        let (at, reading, places) = (&run.at, &run.reading, self.context.places);
        let last = if source.role == Role::Copy { LastLink::Follow } else { LastLink::Keep };
        let spots = placed.map(|placed| self.spots(at, placed, last, false)).unwrap_or_default();
        let is_in_workspace = |path: &ResolvedPath| places.place(path) == Place::Workspace;
        let renamed_to = match (spots.as_slice(), &source.path) {
            ([Spot::Path(to)], Some(from)) if is_in_workspace(to) && is_in_workspace(from) => Some(to),
            _ => None,
        };
        if is_local {
            self.take_from(run, source, renamed_to);
        }
        let Some(placed) = placed else { return };
        let kind = source.path.as_ref().and_then(|path| places.files.kind(path.as_str()));
        let may_be_folder =
            source.path.as_ref().is_none_or(|path| self.may_be_folder(path) || kind == Some(Kind::Link))
                || (kind.is_none() && source.role != Role::Move);
        let carries_folders = may_be_folder && (source.role != Role::Copy || run.walk.is_some());
        for spot in spots {
            let Spot::Path(to) = spot else {
                self.touch_spot(at, Access::Write, spot, None, &placed.span);
                continue;
            };
            let as_it_is = source
                .path
                .clone()
                .filter(|from| kind == Some(Kind::Folder) && !self.changes.has_writes_under(from.as_str()));
            let tree = Subtree {
                contents: as_it_is.map_or(Contents::Anything, Contents::CopyOf),
                ..Subtree::whole(to.clone())
            };
            let may_hold_links =
                source.role == Role::Link || (carries_folders && self.copy_onto(run, &tree, placed));
            if reading.has(Trait::Mirror) && carries_folders {
                self.touch_spot(
                    at,
                    Access::Delete,
                    Spot::Path(to.clone()),
                    Some(&Filter::default()),
                    &placed.span,
                );
            }
            let written = if carries_folders { Spot::Tree(tree) } else { Spot::Path(to.clone()) };
            self.touch_spot(at, Access::Write, written, None, &placed.span);
            let keeps_link = source.role == Role::Copy
                && run.walk.is_some()
                && source.path.as_ref().is_some_and(|from| from.spellings().count() > 1);
            if source.role != Role::Copy || may_hold_links || keeps_link {
                let is_moved_folder = source.role == Role::Move && may_be_folder;
                let is_inside = source.role == Role::Copy && !keeps_link;
                let (source, by) = (source.path.clone(), at.invocation.clone());
                self.changes.replace(
                    &to,
                    Replacement {
                        source,
                        is_inside,
                        may_hold_links: may_hold_links || keeps_link,
                        is_moved_folder,
                        by,
                    },
                );
            }
        }
    }

    fn take_from(&mut self, run: &Run, source: &Source, renamed_to: Option<&ResolvedPath>) {
        let (at, span, places) = (&run.at, &source.arg.span, self.context.places);
        let spot = || source.path.clone().map_or_else(|| Spot::Unknown(source.name.clone()), Spot::Path);
        let whole = Filter::default();
        match (source.role, renamed_to, &source.path) {
            (Role::Link, ..) if run.reading.has(Trait::Symbolic) => {}
            // Whatever is done to a hard link is done to its source.
            (Role::Link, ..) => [Access::Read, Access::Write]
                .into_iter()
                .for_each(|access| self.touch_spot(at, access, spot(), run.walk.as_ref(), span)),
            (Role::Move, Some(to), Some(from)) => {
                self.touch_spot(at, Access::Write, spot(), Some(&whole), span);
                // A rename takes a file out from under its name and the rules on it, but a folder's secrets keep theirs.
                if self.may_be_folder(from) {
                    let effects = places.assess_subtree(Access::Read, Subtree::whole(from.clone()));
                    let kept = effects.into_iter().filter(|effect| effect.nature != Nature::SecretInSubtree);
                    kept.for_each(|effect| self.emit(effect, span, at.invocation.as_ref()));
                } else if !places.is_secret(to.as_str()) || !places.is_secret(from.as_str()) {
                    self.touch_spot(at, Access::Read, spot(), None, span);
                }
            }
            (Role::Move, ..) => {
                self.touch_spot(at, Access::Read, spot(), Some(&whole), span);
                self.touch_spot(at, Access::Delete, spot(), Some(&whole), span);
            }
            _ => self.touch_spot(at, Access::Read, spot(), run.walk.as_ref(), span),
        }
    }

    /// A copy writes through any symlink that the destination has in a copied file's place. True if the copy may
    /// hold symlinks itself.
    fn copy_onto(&mut self, run: &Run, tree: &Subtree, placed: &Arg) -> bool {
        if tree.contents == Contents::Anything {
            return true;
        }
        let files = self.context.places.files;
        let is_new = files.kind(tree.root.as_str()).is_none();
        let (mut has_links, mut written_through) = (false, Vec::new());
        let walked = tree.walk_from(files, tree.root.as_str(), &mut |entry| {
            has_links |= entry.kind == Kind::Link;
            if !is_new && files.kind(entry.path) == Some(Kind::Link) {
                written_through.push(entry.path.to_owned());
            }
            if is_new && has_links { Flow::Stop } else { Flow::Continue }
        });
        for link in written_through {
            self.touch(&run.at, Access::Write, &placed.with(link), Some(&Filter::default()));
        }
        walked.is_err() || (has_links && run.walk.as_ref().is_none_or(|walk| walk.links == Links::Skipped))
    }
}
