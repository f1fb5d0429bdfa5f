//! Finds passwords given by flags that are secret only for one program, such as `mysql -pX`.
//! It does not parse the shell: a program's name applies until the next `;`, `|`, `&` or line.

use super::literal::{is_literal, quoted, word};
use super::{Span, byte, byte_before, next_word, skip_blanks};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-pX` only, since `-p X` names something else.
    Attached,
    /// `-pX`, `-p X` or `-p=X`.
    Value,
    /// The same, for the first use alone: later ones belong to the command that it runs.
    Wrapper,
    /// `-u user:X`.
    AfterColon,
}

struct Program {
    /// Program names, or a subcommand that many programs share.
    words: &'static [&'static str],
    /// Flags, or words such as a subcommand, that the secret follows.
    flags: &'static [&'static str],
    form: Form,
}

const PROGRAMS: &[Program] = &[
    Program {
        words: &["mysql", "mysqladmin", "mysqldump", "mysqlimport", "mariadb", "mariadb-dump", "7z"],
        flags: &["-p"],
        form: Form::Attached,
    },
    Program { words: &["sshpass"], flags: &["-p"], form: Form::Wrapper },
    Program {
        words: &["login", "mongo", "mongosh", "mongodump", "mongorestore"],
        flags: &["-p"],
        form: Form::Value,
    },
    Program {
        words: &["redis-cli", "valkey-cli"],
        flags: &["-a", "--pass", "AUTH", "auth"],
        form: Form::Value,
    },
    Program { words: &["vault"], flags: &["login", "unseal"], form: Form::Value },
    Program { words: &["config"], flags: &["_authToken", "_auth", "_password"], form: Form::Value },
    Program { words: &["sqlcmd", "zip", "unzip"], flags: &["-P"], form: Form::Value },
    Program { words: &["ldapadd", "ldapmodify", "ldapsearch"], flags: &["-w"], form: Form::Value },
    Program { words: &["openssl"], flags: &["-k", "-pass", "-passin", "-passout"], form: Form::Value },
    Program { words: &["secret"], flags: &["-b", "--body"], form: Form::Value },
    Program {
        words: &["curl"],
        flags: &["-u", "-su", "-U", "--user", "--proxy-user"],
        form: Form::AfterColon,
    },
];

/// A program whose command has not ended yet. Several can be open, as in `sshpass -p X mysql -pY`.
struct Command {
    program: &'static Program,
    /// The quote that one of its arguments has opened.
    quote: Option<u8>,
}

pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    let (mut at, mut seen) = (0, 0);
    let mut open: Vec<Command> = Vec::new();
    while let Some(next) = next_word(text, at) {
        open.retain_mut(|command| command.continues_through(text, seen..next.start));
        (at, seen) = (next.end, next.end);
        let name = &text[next.clone()];
        if name.starts_with('-') || open.iter().any(|command| command.program.flags.contains(&name)) {
            let mut commands = open.iter().enumerate().rev();
            let found = commands.find_map(|(index, open)| Some((index, open.program.value(text, &next)?)));
            let Some((index, value)) = found else { continue };
            at = at.max(value.end);
            if text.get(value.clone()).is_none_or(is_literal) {
                spans.push(value);
            }
            if open[index].program.form == Form::Wrapper {
                open.remove(index);
            }
        } else if byte(text, next.end) == b' '
            && let Some(program) = PROGRAMS.iter().find(|program| program.words.contains(&name))
        {
            open.retain(|command| command.program.words != program.words);
            open.push(Command { program, quote: None });
        }
    }
}

impl Command {
    fn continues_through(&mut self, text: &str, mut gap: Span) -> bool {
        gap.all(|at| {
            match (byte(text, at), self.quote) {
                _ if byte_before(text, at) == b'\\' => {}
                (b'\n' | b';' | b'|' | b'&', None) => return false,
                (quote @ (b'"' | b'\''), None) => self.quote = Some(quote),
                (next, Some(quote)) if next == quote => self.quote = None,
                _ => {}
            }
            true
        })
    }
}

impl Program {
    fn value(&self, text: &str, flag: &Span) -> Option<Span> {
        let given = &text[flag.clone()];
        let known = self.flags.iter().find(|&&f| given == f || (f.len() == 2 && given.starts_with(f)))?;
        let mut start = flag.start + known.len();
        if self.form != Form::Attached {
            start = if byte(text, start) == b'=' { start + 1 } else { skip_blanks(text, start) };
        }
        if byte(text, start) == b'-' && byte_before(text, start) == b' ' {
            return None;
        }
        let value = word(text, start);
        if self.form != Form::AfterColon {
            return Some(value);
        }
        Some(match text.get(value.clone())?.find(':').map(|colon| value.start + colon + 1) {
            Some(password) if password < value.end => password..value.end,
            // `user:"X"`, or else `KEY:`, where the user's name is the secret.
            Some(password) => {
                quoted(text, password).filter(|_| value.start == start).unwrap_or(value.start..password - 1)
            }
            None => value.end..value.end,
        })
    }
}
