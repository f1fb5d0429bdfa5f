//! Finds the files that a sed script reads and writes, and the commands that it runs.
//! GNU, BSD and busybox sed split some scripts differently, so a script is read once as each would.

use super::{Act, Cursor, Trouble, distinct, is_digit, is_standard_stream};

const MALFORMED: Trouble = "a sed script that does not parse";

#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    Gnu,
    Bsd,
    Busybox,
}

/// The acts of a script. Several `-e` scripts are one, joined by newlines.
pub fn read(script: &str) -> Vec<Act> {
    let mut acts = Vec::new();
    for flavor in [Flavor::Gnu, Flavor::Bsd, Flavor::Busybox] {
        let outcome = Reader { text: Cursor(script), flavor, acts: &mut acts }.script();
        // The other two are read more leniently than they read, so trouble there means that they
        // refuse the script. Their acts still count: sed empties a `w` file as soon as it parses it.
        if let (Err(why), Flavor::Gnu) = (outcome, flavor) {
            acts.push(Act::Unseen(why));
        }
    }
    distinct(acts)
}

struct Reader<'a> {
    text: Cursor<'a>,
    flavor: Flavor,
    acts: &'a mut Vec<Act>,
}

impl Reader<'_> {
    fn script(&mut self) -> Result<(), Trouble> {
        loop {
            self.text.take_while(|c| c == ';' || is_space(c));
            if self.text.peek().is_none() {
                return Ok(());
            }
            self.address()?;
            if self.text.eat(",") {
                self.address()?;
            }
            self.text.take_while(|c| matches!(c, '!' | ' ' | '\t'));
            self.command()?;
        }
    }

    fn address(&mut self) -> Result<(), Trouble> {
        self.text.skip_blanks();
        if self.text.peek() == Some('/') || self.text.eat("\\") {
            let delimiter = self.delimiter()?;
            self.pattern(delimiter)?;
            self.text.take_while(|c| matches!(c, 'I' | 'M' | ' ' | '\t'));
        } else {
            self.text.take_while(|c| is_digit(c) || matches!(c, '$' | '~' | '+' | ' ' | '\t'));
        }
        Ok(())
    }

    fn command(&mut self) -> Result<(), Trouble> {
        let gnu = self.flavor == Flavor::Gnu;
        match self.text.next().ok_or(MALFORMED)? {
            '{' => {}
            '#' => _ = self.text.rest_of_line(),
            ':' | 'b' | 't' | 'T' | 'v' => self.label(),
            'a' | 'i' | 'c' => _ = self.continued_line(),
            'r' => self.file(Act::Read)?,
            'w' => self.file(Act::Write)?,
            'R' if gnu => self.file(Act::Read)?,
            'W' if gnu => self.file(Act::Write)?,
            'e' if gnu => self.execute(),
            's' => self.substitute()?,
            'y' => {
                let delimiter = self.delimiter()?;
                self.replacement(delimiter)?;
                self.replacement(delimiter)?;
                self.end_of_command()?;
            }
            'q' | 'Q' | 'l' | 'L' => {
                self.text.skip_blanks();
                self.text.take_while(is_digit);
                self.end_of_command()?;
            }
            c if "}=dDFgGhHnNpPxz".contains(c) => self.end_of_command()?,
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    fn end_of_command(&mut self) -> Result<(), Trouble> {
        self.text.take_while(|c| matches!(c, ' ' | '\t' | '\r'));
        let ended = matches!(self.text.peek(), None | Some('\n' | ';' | '}' | '#'));
        // Busybox needs nothing between two commands.
        if ended || self.flavor == Flavor::Busybox { Ok(()) } else { Err(MALFORMED) }
    }

    fn label(&mut self) {
        self.text.skip_blanks();
        match self.flavor {
            Flavor::Gnu => self.text.take_while(|c| !matches!(c, ' ' | '\t' | '\n' | ';' | '}' | '#')),
            Flavor::Bsd => self.text.rest_of_line(),
            Flavor::Busybox => self.text.take_while(|c| c != ';' && !is_space(c)),
        };
    }

    /// The text up to the first newline that has no backslash before it.
    fn continued_line(&mut self) -> String {
        let mut line = String::new();
        while let Some(c) = self.text.next().filter(|&c| c != '\n') {
            line.push(c);
            if c == '\\' {
                line.extend(self.text.next());
            }
        }
        line
    }

    fn file(&mut self, act: fn(String) -> Act) -> Result<(), Trouble> {
        self.text.skip_blanks();
        match self.text.rest_of_line() {
            "" => return Err(MALFORMED),
            name if is_standard_stream(name) => {}
            name => self.acts.push(act(name.to_owned())),
        }
        Ok(())
    }

    fn execute(&mut self) {
        self.text.skip_blanks();
        let line = self.continued_line();
        self.acts.push(if line.is_empty() {
            Act::Unseen("sed runs its input as a command")
        } else if line.contains('\\') {
            Act::Unseen("sed runs a command that is written with escapes")
        } else {
            Act::Shell(line)
        });
    }

    fn substitute(&mut self) -> Result<(), Trouble> {
        let delimiter = self.delimiter()?;
        self.pattern(delimiter)?;
        self.replacement(delimiter)?;
        let flags = self.text.take_while(|c| is_digit(c) || "gpiImMe \t".contains(c));
        if flags.contains('e') {
            self.acts.push(Act::Unseen("sed runs its input as a command"));
        }
        if self.text.eat("w") { self.file(Act::Write) } else { self.end_of_command() }
    }

    fn delimiter(&mut self) -> Result<char, Trouble> {
        match self.text.next().ok_or(MALFORMED)? {
            // A digit may hide in a run of unknown digits. The rest depend on the locale or the flavor.
            c if c.is_ascii_digit() || !c.is_ascii() || matches!(c, '\\' | '\n' | '[') => {
                self.acts.push(Act::Unseen("a sed script with an ambiguous delimiter"));
                Ok(c)
            }
            c => Ok(c),
        }
    }

    fn pattern(&mut self, delimiter: char) -> Result<(), Trouble> {
        loop {
            match self.text.next().ok_or(MALFORMED)? {
                c if c == delimiter => return Ok(()),
                '\\' => _ = self.text.next(),
                '[' => self.bracket()?,
                '\n' => return Err(MALFORMED),
                _ => {}
            }
        }
    }

    fn replacement(&mut self, delimiter: char) -> Result<(), Trouble> {
        loop {
            match self.text.next().ok_or(MALFORMED)? {
                c if c == delimiter => return Ok(()),
                '\\' => _ = self.text.next(),
                '\n' => return Err(MALFORMED),
                _ => {}
            }
        }
    }

    /// Skips a bracket expression, inside which neither a delimiter nor a backslash is special.
    fn bracket(&mut self) -> Result<(), Trouble> {
        self.text.eat("^");
        self.text.eat("]");
        loop {
            match self.text.next().ok_or(MALFORMED)? {
                ']' => return Ok(()),
                '[' if self.flavor != Flavor::Busybox => self.class()?,
                '\n' if self.flavor != Flavor::Busybox => return Err(MALFORMED),
                _ => {}
            }
        }
    }

    /// Skips the rest of `[:alpha:]`, `[.-.]` or `[=a=]`, if one has begun.
    fn class(&mut self) -> Result<(), Trouble> {
        let Some(mark @ (':' | '.' | '=')) = self.text.peek() else { return Ok(()) };
        self.text.next();
        self.text.take_while(|c| c != mark && c != '\n');
        if self.text.next() == Some(mark) && self.text.eat("]") { Ok(()) } else { Err(MALFORMED) }
    }
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

#[cfg(test)]
mod tests;
