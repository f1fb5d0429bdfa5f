//! Splits a client's input into statements and the client's own commands, where the client would.
//! Each statement is read on its own, so trouble in one does not hide what the others do.

use crate::Dialect::{self, Generic, Mysql, Postgres, Sqlite};
use crate::client::{Command, mysql, psql, sqlite};
use crate::lexer::Lexer;
use crate::tokens::Tokens;
use crate::{Access, Trouble, statement};

pub fn read(text: &str, dialect: Dialect) -> Vec<Access> {
    let mut found = Vec::new();
    // Whether the code in `/*!80000 … */` runs depends on the server's version, so both readings count.
    let conditional = matches!(dialect, Mysql | Generic) && (text.contains("/*!") || text.contains("/*M!"));
    for runs_comments in [false, true].into_iter().filter(|&runs| conditional || !runs) {
        let mut script = Script {
            text,
            dialect,
            runs_comments,
            found: &mut found,
            lexer: Lexer::new(dialect),
            state: State::default(),
        };
        let outcome = script.read();
        script.end_statement();
        found.extend(outcome.err().map(Access::Unseen));
    }
    found
}

struct Script<'a> {
    text: &'a str,
    dialect: Dialect,
    runs_comments: bool,
    found: &'a mut Vec<Access>,
    /// Holds the statement that is under way.
    lexer: Lexer,
    state: State,
}

#[derive(Default)]
struct State {
    /// Conditional comments in this statement.
    comments: usize,
    in_comment: bool,
    /// Between the `BEGIN` and `END` of an SQLite trigger, where the client awaits more SQL.
    in_trigger: bool,
}

impl<'a> Script<'a> {
    fn read(&mut self) -> Result<(), Trouble> {
        let mut rest = self.text;
        while !rest.is_empty() {
            rest = match self.command(rest) {
                Some(command) => self.obey(command, rest.len() == self.text.len()),
                None => self.sql(rest)?,
            };
        }
        Ok(())
    }

    fn command(&self, rest: &'a str) -> Option<Command<'a>> {
        let before = &self.text[..self.text.len() - rest.len()];
        let starts_line = before.is_empty() || before.ends_with('\n');
        let starts_statement = self.lexer.tokens.is_empty() && !self.state.in_trigger;
        match self.dialect {
            Sqlite | Generic if starts_line && starts_statement => sqlite::command(rest),
            Sqlite if starts_line => sqlite::terminator(rest),
            Postgres => psql::command(rest),
            Mysql => mysql::command(rest, starts_statement),
            Sqlite | Generic => None,
        }
    }

    fn obey(&mut self, command: Command<'a>, is_first: bool) -> &'a str {
        if command.ends_statement {
            self.end_statement();
        }
        self.found.extend(command.accesses);
        // Given as an argument, the whole text is this one command, and not just its first line.
        if is_first && command.is_greedy && !command.rest.trim().is_empty() {
            self.found.push(Access::Unseen("a client command that may continue on the next line"));
        }
        command.rest
    }

    fn sql(&mut self, rest: &'a str) -> Result<&'a str, Trouble> {
        if let Some(rest) = rest.strip_prefix(';') {
            self.end_statement();
            return Ok(rest);
        }
        if self.runs_comments
            && let Some(code) = rest.strip_prefix("/*!").or_else(|| rest.strip_prefix("/*M!"))
        {
            self.state.in_comment = true;
            self.state.comments += 1;
            if self.state.comments == 2 {
                self.found.push(Access::Unseen("a statement that depends on the server's version"));
            }
            return Ok(code.trim_start_matches(|c: char| c.is_ascii_digit()));
        }
        if self.state.in_comment
            && let Some(rest) = rest.strip_prefix("*/")
        {
            self.state.in_comment = false;
            return Ok(rest);
        }
        self.lexer.step(rest)
    }

    fn end_statement(&mut self) {
        let tokens = std::mem::take(&mut self.lexer.tokens);
        self.state.comments = 0;
        if self.dialect == Sqlite {
            let mut words = Tokens(&tokens);
            if self.state.in_trigger {
                self.state.in_trigger = !(words.eat("end") && words.is_empty());
            } else {
                self.state.in_trigger = words.eat_create("trigger");
            }
        }
        statement::read(&tokens, self.dialect, self.found);
        self.found.extend(self.lexer.doubt.take().map(Access::Unseen));
    }
}
