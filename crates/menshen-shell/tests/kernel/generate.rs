//! Makes commands: one program from its entry, or several joined by pipes, `find -exec`, redirects and `cd`.

use fastrand::Rng;
use menshen_policy::program::{Program, Role, Trait};
use menshen_shell::flags::{Flag, Takes, declared};

use crate::area::is_installed;
use crate::common::{Entries, pick};
use crate::words::{self, one_of};

/// These look up the machine's own addresses, and a test is to touch only what it made.
const ASK_A_NAME_SERVER: [&str; 7] = ["hostname", "last", "lsof", "netstat", "ss", "w", "who"];

/// An entry under one of its names.
pub struct Subject<'a> {
    pub spelling: String,
    pub name: &'a str,
    pub program: &'a Program,
}

pub fn installed(entries: &Entries) -> Vec<Subject<'_>> {
    let subjects = entries.iter().flat_map(|(name, program)| {
        let parent = &name[..name.rfind(' ').map_or(0, |space| space + 1)];
        let aliases = program.aliases.iter().map(move |alias| format!("{parent}{alias}"));
        [name.clone()].into_iter().chain(aliases).map(|spelling| Subject { spelling, name, program })
    });
    subjects
        .filter(|subject| {
            is_installed(subject.executable()) && !ASK_A_NAME_SERVER.contains(&subject.executable())
        })
        .collect()
}

impl<'a> Subject<'a> {
    pub fn executable(&self) -> &str {
        self.spelling.split(' ').next().unwrap()
    }

    pub fn takes_files(&self) -> bool {
        let is_file = |role| !matches!(role, Role::Text | Role::Url | Role::Host | Role::Script);
        self.executable() == "git" || self.program.operands.iter().any(|slot| is_file(slot.role))
    }

    pub fn flags(&self) -> Vec<Flag<'a>> {
        declared(self.program).collect()
    }

    pub fn command(&self, random: &mut Rng) -> String {
        let all = self.flags();
        let weighty: Vec<_> = all.iter().copied().filter(|flag| flag.meaning.is_some()).collect();
        let mut slots = &*self.program.operands;
        let mut flags = Vec::new();
        for _ in 0..*pick(random, &[0, 1, 1, 1, 2, 2, 3]) {
            let from = if weighty.is_empty() || random.bool() { &all } else { &weighty };
            let Some(flag) = random.choice(from) else { break };
            slots = flag.meaning.and_then(|meaning| meaning.operands.as_deref()).unwrap_or(slots);
            flags.push(spelled(flag, random));
        }
        let is_short = |flag: &String| flag.starts_with('-') && !flag.starts_with("--");
        if let [first, second, ..] = flags.as_slice()
            && first.len() == 2
            && is_short(second)
            && random.bool()
        {
            let bundle = format!("{first}{}", &second[1..]);
            flags.splice(..2, [bundle]);
        }
        let mut operands = Vec::new();
        for slot in slots {
            let count = if slot.repeats { &[0, 1, 1, 1, 1, 2, 2, 3] } else { &[0, 1, 1, 1, 1, 1, 1, 1] };
            operands.extend((0..*pick(random, count)).map(|_| words::in_role(random, slot.role, self.name)));
        }
        if self.program.traits.iter().any(|change| change.name == Trait::Inert) {
            operands.push(words::in_role(random, Role::Text, self.name));
        }
        // Most programs also take flags after their operands.
        if random.u8(..6) == 0 {
            operands.extend(flags.pop());
        }
        let start = words::start(random, self.name);
        [self.spelling.clone()]
            .into_iter()
            .chain(start)
            .chain(flags)
            .chain(operands)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn spelled(flag: &Flag, random: &mut Rng) -> String {
    let name = flag.name.replace("-NUM", "-2");
    let value = words::in_role(random, flag.meaning.and_then(|it| it.value).unwrap_or(Role::Text), &name);
    let attached = format!("{name}{}{value}", if name.starts_with("--") { "=" } else { "" });
    match flag.takes {
        Takes::Value if flag.meaning.is_some_and(|meaning| meaning.named) => {
            format!("{name} word {value}")
        }
        Takes::Value if random.bool() => format!("{name} {value}"),
        Takes::Value => attached,
        Takes::AttachedValue if random.bool() => attached,
        _ => name,
    }
}

fn find(random: &mut Rng) -> String {
    let tests = "-name '*.py'|-iname '*.TXT'|-type f|-type f|-type l|-type d|! -name '*.txt'|-path '*/deep/*'|\
        -not -path './src/*'|-not -path '*/.git/*'|\\( -name '*.md' -o -name '.e*' \\)|-name src -prune -o -type f|\
        -path ./build -prune -o -name '*.py'|-size +0|-newer a.txt|-name 'l*'";
    let (links, depth) =
        (one_of(random, "|||-L|-H"), one_of(random, "|||-maxdepth 1|-maxdepth 2|-mindepth 1"));
    let tests: Vec<_> = (0..random.usize(..3)).map(|_| one_of(random, tests)).collect();
    format!("find {links} {} {depth} {}", words::folder(random), tests.join(" "))
}

fn lister(random: &mut Rng) -> String {
    let (choices, takes_folder) = match random.u8(..6) {
        0 => {
            ("grep -rl word|grep -Rl word|grep -rL x --include='*.py'|grep -rl --exclude-dir=deep word", true)
        }
        1 => ("rg -l word|rg --files|rg -l --hidden word|rg -lL word -g '*.py'|rg -lu word", true),
        2 => ("git ls-files|git ls-files -o|git grep -l word|git diff --name-only topic --", true),
        3 => ("git ls-files|git ls-files '*.py'|git diff --name-only HEAD~1|echo a.txt b.txt", false),
        _ => return find(random),
    };
    format!(
        "{} {}",
        one_of(random, choices),
        if takes_folder { words::folder(random) } else { String::new() }
    )
}

/// A line in which the shell or one program hands files to another.
pub fn compound(random: &mut Rng, subject: &Subject) -> String {
    let worker = one_of(
        random,
        "cat|wc -l|grep word|grep -r word|rm|rm -rf|touch|chmod u+x|sed -i s/word/x/|sed -i.bak p|cp -t empty|\
         mv -n -t empty|gzip|tar cf new.tar|head -n1",
    );
    let simple = subject.command(random);
    let (file, folder, new) = (words::file(random), words::folder(random), words::new_file(random));
    match random.u8(..14) {
        0 | 1 => format!("{} | xargs {} {worker}", lister(random), one_of(random, "|-r|-n1")),
        2 => format!(
            "{} | {} | xargs -I{{}} {worker} {{}}",
            lister(random),
            one_of(random, "sort|head -3|grep py")
        ),
        3 => format!("{} -print0 | xargs -0 {worker}", find(random)),
        4 | 5 => format!(
            "{} {} {worker} {{}} {}",
            find(random),
            one_of(random, "-exec|-execdir"),
            one_of(random, "+|\\;")
        ),
        6 => format!("{} {}", find(random), one_of(random, "-delete|-fprint new")),
        7 => format!("{worker} $({})", lister(random)),
        8 => format!("{} | while read -r f; do {worker} \"$f\"; done", lister(random)),
        9 => {
            format!("for f in {folder}/{}; do {worker} \"$f\"; done", one_of(random, "*|.*|*.py|*/*|[a-m]*"))
        }
        10 => format!(
            "cd {folder} {} {worker} {}",
            one_of(random, "&&|;"),
            one_of(random, "*|../a.txt|./*.py|main.py")
        ),
        11 => format!("{simple} {}{new} <{file}", one_of(random, ">|>>|2>|&>|3<>")),
        12 => format!(
            "{} {} new; {worker} new{}",
            one_of(random, "cp -r|mv|ln -s"),
            pick(random, &[file, folder]),
            one_of(random, "|/*")
        ),
        _ => format!("cat {file} | {simple}"),
    }
}
