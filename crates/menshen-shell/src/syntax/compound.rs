//! Compound commands: groups, conditions, loops and tests.

use super::cursor::is_delimiter;
use super::{Chain, Form, List, Parser, Pipeline, When, Word, is_name};

impl Parser<'_> {
    /// `None` if a simple command starts here.
    pub fn compound(&mut self) -> Option<Form> {
        Some(match self.peek()? {
            '(' => match self.is_bash().then(|| self.arithmetic_in("((")).flatten() {
                Some(expression) => Form::Arithmetic(expression),
                None => {
                    self.eat("(");
                    let body = self.body();
                    self.expect(")");
                    Form::Subshell(body)
                }
            },
            '{' if self.eat_keyword("{") => Form::Group(self.body_until("}")),
            '[' if self.is_bash() && self.eat_keyword("[[") => Form::Test(self.test()),
            'i' if self.eat_keyword("if") => self.branches(),
            'w' if self.eat_keyword("while") => self.conditional_loop(false),
            'u' if self.eat_keyword("until") => self.conditional_loop(true),
            'f' if self.eat_keyword("for") => self.for_loop(),
            's' if self.eat_keyword("select") => self.for_loop(),
            'c' if self.eat_keyword("case") => self.case(),
            'c' if self.eat_keyword("coproc") => self.coprocess(),
            'f' if self.eat_keyword("function") => {
                let name = self.required_word().bare().unwrap_or_default().to_owned();
                self.function(name)
            }
            _ => return None,
        })
    }

    fn body_until(&mut self, keyword: &str) -> List {
        let body = self.body();
        self.expect_keyword(keyword);
        body
    }

    pub fn required_word(&mut self) -> Word {
        self.skip_blanks();
        self.word().unwrap_or_else(|| {
            self.fail_unexpected();
            Word::default()
        })
    }

    fn branches(&mut self) -> Form {
        let mut branches = vec![(self.body_until("then"), self.body())];
        while self.eat_keyword("elif") {
            branches.push((self.body_until("then"), self.body()));
        }
        let otherwise = if self.eat_keyword("else") { self.body() } else { List::new() };
        self.expect_keyword("fi");
        Form::If { branches, otherwise }
    }

    fn conditional_loop(&mut self, until: bool) -> Form {
        Form::While { condition: self.body_until("do"), until, body: self.body_until("done") }
    }

    fn for_loop(&mut self) -> Form {
        self.skip_blanks();
        if let Some(header) = self.arithmetic_in("((") {
            return Form::Counting { header, body: self.loop_body() };
        }
        let start = self.at;
        if self.sees("((") {
            self.fail("a loop's `((` is not closed");
        }
        let name = self.required_word().bare().unwrap_or_default().to_owned();
        if !is_name(&name) {
            self.fail_from(start, "a loop needs a variable's name");
        }
        self.skip_lines();
        let words = self.eat_keyword("in").then(|| {
            let next = || {
                self.skip_blanks();
                self.word()
            };
            std::iter::from_fn(next).collect()
        });
        Form::For { name, words, body: self.loop_body() }
    }

    fn loop_body(&mut self) -> List {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        if self.eat_keyword("{") {
            return self.body_until("}");
        }
        self.expect_keyword("do");
        self.body_until("done")
    }

    fn case(&mut self) -> Form {
        let subject = self.required_word();
        self.skip_lines();
        self.expect_keyword("in");
        let mut arms = Vec::new();
        loop {
            self.skip_lines();
            if self.peek().is_none() || self.sees_keyword("esac") {
                break;
            }
            self.eat("(");
            let mut patterns = Vec::new();
            while patterns.is_empty() || self.eat("|") {
                patterns.push(self.required_word());
                self.skip_blanks();
            }
            self.expect(")");
            arms.push((patterns, self.nested(Self::list)));
            if ![";;&", ";;", ";&"].iter().any(|end| self.eat(end)) {
                break;
            }
        }
        self.expect_keyword("esac");
        Form::Case { subject, arms }
    }

    /// A command in the background. A first word is its name if a compound command follows.
    fn coprocess(&mut self) -> Form {
        self.skip_blanks();
        let start = self.at;
        if !self.sees_compound() {
            self.take_until(|byte| is_delimiter(char::from(byte)) || b"\\'\"$`=".contains(&byte));
            let is_apart = self.peek().is_some_and(is_delimiter);
            self.skip_blanks();
            if !is_apart || !self.sees_compound() {
                self.at = start;
            }
        }
        let commands = self.nested(|parser| vec![parser.command()]);
        let links = vec![(When::Always, Pipeline { negated: false, commands })];
        Form::Group(vec![Chain { links, in_background: true }])
    }

    fn sees_compound(&mut self) -> bool {
        let keywords = ["{", "[[", "if", "while", "until", "for", "select", "case"];
        self.sees("(") || keywords.iter().any(|keyword| self.sees_keyword(keyword))
    }

    fn test(&mut self) -> Vec<Word> {
        let mut words: Vec<Word> = Vec::new();
        loop {
            self.skip_lines();
            if self.eat_keyword("]]") {
                return words;
            }
            let is_regex = words.last().and_then(Word::bare) == Some("=~");
            match if is_regex { self.regex() } else { self.word() } {
                Some(word) => words.push(word),
                None if ["&&", "||", "(", ")", "<", ">"].iter().any(|operator| self.eat(operator)) => {}
                None => {
                    self.fail("`]]` is missing");
                    return words;
                }
            }
        }
    }
}
