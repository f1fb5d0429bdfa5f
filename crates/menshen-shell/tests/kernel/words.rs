//! Plausible words for a command in the area: by role, and for plain text by what the program or flag expects.
//! Choices are separated by `|`.

use fastrand::Rng;
use menshen_policy::program::Role;

use crate::common::pick;

const FILES: &str = "a.txt|b.txt|src/main.py|docs/guide.md|link.txt|.env|build/out.txt|../other/far.txt|list.txt|\
    'two words.txt'|away/far.txt|linked/../b.txt|*.txt|src/*.py|{a,b}.txt";
const FOLDERS: &str = "src|docs|.|src/|build|linked|linked/|away|../other|empty|src/deep|.hidden";
const NEW: &str = "new|new.txt|src/new.py|made/new|../other/new|b.txt|link.txt|docs/far.md";
/// A file's name is among them, so that a value which is secretly a path shows.
const TEXT: &str = "1|1|1|2|2|3|word|word|.env|debug.log";
const REVISIONS: &str = "HEAD|HEAD~1|topic|main|v1|a.txt|src|word|.env";

/// Names of entries, and a start without which they seldom succeed.
const STARTS: [(&str, &str); 16] = [
    ("tar", "-cf new.tar|-tf pack.tar|-xf pack.tgz|czf new.tgz|-rf pack.tar|xf pack.tar"),
    ("cut", "-f1|-c1"),
    ("truncate", "-s1"),
    ("fallocate", "-l1"),
    ("basenc", "--base64"),
    ("dd", "if=a.txt|if=link.txt of=new|if=.env of=docs/far.md bs=1"),
    ("patch", "-p1 -i change.patch|-p1 <change.patch|-i change.patch"),
    ("bash,sh", "-c"),
    ("stdbuf", "-oL"),
    ("readelf", "-h"),
    ("objdump", "-h"),
    ("git commit", "--allow-empty -m word"),
    ("git clean", "-f"),
    ("git cat-file", "-p"),
    ("git bisect", "start"),
    ("git notes", "add -m word|list"),
];

/// Names of entries, and the files that they can read.
const INPUTS: [(&str, &str); 7] = [
    ("gzip,zcat", "a.txt|text.gz|pack.tgz|renamed.gz|text|docs"),
    ("xz,zcat", "a.txt|text.xz|text.bz2"),
    ("zstd,zcat", "a.txt|text.zst"),
    ("unzip,zipinfo,zip", "pack.zip|pack"),
    ("nm,size,readelf,objdump,strip", "tool.bin"),
    ("jq,yq", "data.json"),
    ("rmdir", "empty"),
];

/// Names of entries or flags, and the text that they take.
const TEXTS: [(&str, &str); 16] = [
    ("chmod,--mode", "u+x|600|go-r"),
    ("jq", ".|.word"),
    ("mktemp", "new.XXXX|src/XXXXXX"),
    ("date", "+%Y"),
    ("timeout", "5"),
    ("tar,unzip,zipinfo", "src/main.py|docs/guide.md"),
    ("git config,git config get,git config set", "user.name"),
    ("git stash push,git stash list,git stash drop", "0"),
    ("--color,--colour", "never|always"),
    ("--date,--since,--until,--after,--before,--mtime", "2020-01-01|iso"),
    ("--sort", "name|size|path|refname|numeric"),
    ("--format,--pretty", "%s|oneline|tar|long"),
    ("--chmod", "+x"),
    ("--onto,--contains,--merged,--points-at,--source,--fixup,--squash", "HEAD|topic"),
    ("--preserve,--no-preserve", "mode|links"),
    ("--directories", "recurse|skip"),
];

pub fn one_of(random: &mut Rng, choices: &str) -> String {
    (*pick(random, &choices.split('|').collect::<Vec<_>>())).to_owned()
}

fn suited(random: &mut Rng, table: &[(&str, &str)], name: &str) -> Option<String> {
    let rows: Vec<_> = table.iter().filter(|(names, _)| names.split(',').any(|own| own == name)).collect();
    // Now and then the usual is left out, to try the rest.
    (!rows.is_empty() && random.u8(..5) > 0).then(|| {
        let (_, choices) = pick(random, &rows);
        one_of(random, choices)
    })
}

pub fn start(random: &mut Rng, entry: &str) -> Option<String> {
    suited(random, &STARTS, entry)
}

/// `owner` is the flag whose value this is, else the entry.
pub fn in_role(random: &mut Rng, role: Role, owner: &str) -> String {
    let special = match role {
        Role::Text => suited(random, &TEXTS, owner),
        Role::Write | Role::Destination => None,
        _ => suited(random, &INPUTS, owner),
    };
    let choices: &[&str] = match role {
        Role::Text if owner.starts_with("git ") => &[REVISIONS],
        Role::Write | Role::Destination => &[NEW, NEW, FOLDERS],
        Role::Into | Role::Extract | Role::Directory => &[FOLDERS],
        Role::Archive => &["pack.tar|pack.tgz|new.tar"],
        Role::Suffix => &[".bak|.old"],
        Role::Include | Role::Exclude => &["'*.py'|'*.txt'|.env|'m*'|deep"],
        Role::ExcludeDir => &["src|deep|build|.git"],
        Role::Glob => &["'*.py'|'!*.txt'|'!src'|'.e*'|'src/**'|'!**/deep/**'|'*.{md,log}'"],
        Role::FileType => &["py|md|txt|json"],
        Role::Depth | Role::Strip => &["0|1|1|2"],
        Role::Command => &["cat a.txt|rm b.txt|cp a.txt new|touch new|grep -r word src"],
        Role::Shell => &["'cat a.txt >new'|'cd src && rm main.py'|'wc -l src/*'"],
        Role::Sed => &["p|s/word/x/|1d|'r b.txt'|'w new'|'s/1/2/w new'|'1R .env'"],
        Role::Awk => &[r#"1|'{ print $1 }'|'{ print > "new" }'|'BEGIN { getline x < "b.txt" }'"#],
        Role::Patch => &["change.patch"],
        Role::Variable => &["PATH"],
        Role::Revision | Role::Checkout => &[REVISIONS, REVISIONS, FILES, "HEAD:a.txt|'*.py'|-- src"],
        Role::Override => &["color.ui=never|user.name=Bo"],
        Role::Read | Role::Edit | Role::Delete | Role::List | Role::Copy | Role::Move | Role::Link => {
            &[FILES, FILES, FILES, FOLDERS]
        }
        _ => &[TEXT],
    };
    special.unwrap_or_else(|| {
        let choices = *pick(random, choices);
        one_of(random, choices)
    })
}

pub fn file(random: &mut Rng) -> String {
    one_of(random, FILES)
}

pub fn folder(random: &mut Rng) -> String {
    one_of(random, FOLDERS)
}

pub fn new_file(random: &mut Rng) -> String {
    one_of(random, NEW)
}
