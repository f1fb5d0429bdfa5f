//! Finds the files, commands and environment variables that an awk program uses.
//! Only a lone string literal is a known name: anything computed is unknown.

mod tokens;

use super::{Act, distinct, is_standard_stream};
use tokens::Token::{self, EndCondition, Name, Op, Text};

const COMPUTED_COMMAND: Act = Act::Unseen("awk runs a command that it computes");

/// What is under way at one level of parentheses or brackets.
#[derive(Clone, Copy, Default)]
struct Level {
    /// In a `print` statement, where `>` redirects.
    printing: bool,
    /// After `getline`, where a variable is assigned and `<` redirects.
    getting: bool,
    /// Among the arguments of `sub` or `gsub`, which assign to one.
    substituting: bool,
}

/// The acts of a program.
pub fn read(program: &str) -> Vec<Act> {
    let mut tokens = Vec::new();
    let outcome = tokens::split(program, &mut tokens);
    let mut acts = Vec::new();
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[..at], &tokens[at + 1..]);
        acts.extend(act_of(before, token, after, level));
        match token {
            Op("(" | "[") => {
                outer.push(level);
                let substituting = level.substituting || matches!(before, [.., Name("sub" | "gsub")]);
                level = Level { substituting, ..Level::default() };
            }
            Op(")" | "]") | EndCondition => level = outer.pop().unwrap_or_default(),
            Op(";" | "{" | "}") => (level.printing, level.getting) = (false, false),
            Op("&&" | "||" | "," | "<" | ">" | "==" | "!=") => level.getting = false,
            Name("print" | "printf") => level.printing = true,
            Name("getline") => level.getting = true,
            _ => {}
        }
    }
    // gawk hands a changed ENVIRON to its commands, and PATH decides what they are.
    if tokens.contains(&Name("ENVIRON")) && acts.iter().any(|act| matches!(act, Act::Shell(_))) {
        acts.push(Act::Unseen("awk may change the environment of a command that it runs"));
    }
    acts.extend(outcome.err().map(Act::Unseen));
    distinct(acts)
}

fn act_of(before: &[Token], token: &Token, after: &[Token], level: Level) -> Option<Act> {
    match token {
        Op(">" | ">>") if level.printing => file(target(after), Act::Write, Act::UnknownWrite),
        Op("<") if level.getting => match source(after) {
            Some("-") => None,
            name => file(name, Act::Read, Act::UnknownRead),
        },
        Op("|" | "|&") if matches!(after, [Name("getline"), ..]) => Some(command(producer(before))),
        Op("|" | "|&") => Some(command(target(after))),
        Name("system") => Some(match after {
            [Op("("), Text(line), Op(")"), ..] => command(line.as_deref()),
            _ => COMPUTED_COMMAND,
        }),
        Name("ENVIRON") => Some(match (before, after) {
            (_, [Op("["), Text(Some(name)), Op("]"), ..]) => Act::Variable(name.clone()),
            _ => Act::Environment,
        }),
        // These name the files that awk goes on to read.
        Name("ARGV") => match (before, after) {
            ([.., Name("in" | "delete")], _) => None,
            (_, [Op("["), _, Op("]"), rest @ ..] | [Op("["), _, Op("+" | "-"), _, Op("]"), rest @ ..]) => {
                may_be_assigned(before, rest, level).then_some(Act::UnknownRead)
            }
            _ => Some(Act::UnknownRead),
        },
        Name("ARGC") => may_be_assigned(before, after, level).then_some(Act::UnknownRead),
        Name("SYMTAB") => Some(Act::Unseen("awk reaches its variables through SYMTAB")),
        Name("extension") if matches!(after, [Op("("), ..]) => Some(Act::Unseen("awk loads other code")),
        Op("@") => match after {
            [Token::Regex, ..] => None,
            [Name("include" | "load"), ..] => Some(Act::Unseen("awk loads other code")),
            _ => Some(Act::Unseen("awk calls a function by a computed name")),
        },
        _ => None,
    }
}

/// The name after `>` or `|`, if it is all that remains of the statement.
fn target<'a>(after: &'a [Token]) -> Option<&'a str> {
    match after {
        [Text(name)] | [Text(name), Op(";" | "}"), ..] => name.as_deref(),
        _ => None,
    }
}

/// The name after `getline <`, if nothing is joined to it.
fn source<'a>(after: &'a [Token]) -> Option<&'a str> {
    match after {
        [Text(name), EndCondition | Op(")" | ">" | "==" | "!=" | "&&" | "||"), ..] => name.as_deref(),
        _ => target(after),
    }
}

/// The command before `| getline`, if nothing is joined to it.
fn producer<'a>(before: &'a [Token]) -> Option<&'a str> {
    match before {
        [Text(line)] | [.., EndCondition | Op("(" | "{" | "}" | ";"), Text(line)] => line.as_deref(),
        _ => None,
    }
}

fn is_network(name: &str) -> bool {
    ["/inet/", "/inet4/", "/inet6/"].iter().any(|prefix| name.starts_with(prefix))
}

fn file(name: Option<&str>, known: fn(String) -> Act, unknown: Act) -> Option<Act> {
    match name {
        None => Some(unknown),
        Some(name) if is_standard_stream(name) => None,
        Some(name) if is_network(name) => Some(Act::Unseen("awk opens a network connection")),
        Some(name) => Some(known(name.to_owned())),
    }
}

fn command(line: Option<&str>) -> Act {
    match line {
        None => COMPUTED_COMMAND,
        Some(line) if is_network(line) => Act::Unseen("awk opens a network connection"),
        Some(line) => Act::Shell(line.to_owned()),
    }
}

/// Whether the variable between these tokens may get a new value.
fn may_be_assigned(before: &[Token], after: &[Token], level: Level) -> bool {
    let assigns =
        |op: &str| matches!(op, "=" | "+=" | "-=" | "*=" | "/=" | "%=" | "^=" | "**=" | "++" | "--");
    let is_argument = matches!(before, [.., Name(name), Op("(")] if *name != "getline");
    // Some awks assign through parentheses.
    let wrapped = matches!((before, after), ([.., Op("(")], [Op(")"), ..])) && !is_argument;
    level.getting
        || level.substituting
        || wrapped
        || matches!(before, [.., Op("++" | "--")])
        || matches!(after, [Name("in"), ..] | [Op(")"), Op("="), ..])
        || matches!(after, [Op(op), ..] if assigns(op))
}

#[cfg(test)]
mod tests;
