//! Redirects, and the bodies of heredocs, which come after the end of the line.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Parser, Part, Redirect, RedirectKind, Word, is_name_char};

pub(super) struct PendingHeredoc {
    delimiter: String,
    is_quoted: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word>>,
}

type Operator = (&'static str, fn(Word) -> RedirectKind);

/// Longer operators come first.
const OPERATORS: [Operator; 10] = [
    ("<<<", RedirectKind::HereString),
    ("<>", RedirectKind::Both),
    ("<&", RedirectKind::CopyInput),
    ("<", RedirectKind::Input),
    (">>", RedirectKind::Output),
    (">|", RedirectKind::Output),
    (">&", RedirectKind::CopyOutput),
    (">", RedirectKind::Output),
    ("&>>", RedirectKind::AllOutput),
    ("&>", RedirectKind::AllOutput),
];

impl Parser<'_> {
    pub fn redirect(&mut self) -> Option<Redirect> {
        let start = self.at;
        let descriptor = self.descriptor();
        let is_operator = match self.peek() {
            Some('<' | '>') => !self.sees("<(") && !self.sees(">("),
            Some('&') => self.is_bash() && descriptor.is_none() && self.sees("&>"),
            _ => false,
        };
        if !is_operator {
            self.at = start;
            return None;
        }
        let appends = self.sees(">>");
        let kind = if !self.sees("<<<") && self.eat("<<") {
            self.heredoc()
        } else {
            let (_, kind) = OPERATORS.iter().find(|(operator, _)| self.eat(operator))?;
            kind(self.required_word())
        };
        Some(Redirect { descriptor, kind, appends, span: self.span_from(start) })
    }

    fn descriptor(&mut self) -> Option<String> {
        let start = self.at;
        let is_named = self.eat("{");
        let mut descriptor = String::new();
        while let Some(c) =
            self.peek().filter(|c| if is_named { is_name_char(*c) } else { c.is_ascii_digit() })
        {
            descriptor.push(c);
            self.at += 1;
        }
        if descriptor.is_empty() || (is_named && !self.eat("}")) {
            self.at = start;
            return None;
        }
        Some(descriptor)
    }

    fn heredoc(&mut self) -> RedirectKind {
        let strips_tabs = self.eat("-");
        let start = self.at;
        let (mut delimiter, mut is_quoted) = (String::new(), false);
        for part in self.required_word().parts {
            match part {
                Part::Bare(text) => delimiter.push_str(&text),
                Part::Quoted(text) => {
                    delimiter.push_str(&text);
                    is_quoted = true;
                }
                // Shells disagree on where such a heredoc ends.
                Part::Expansion { .. } => self.fail_from(start, "a heredoc's delimiter must be plain text"),
            }
        }
        self.had_heredoc = self.in_substitution;
        let body = Rc::default();
        self.heredocs.push(PendingHeredoc { delimiter, is_quoted, strips_tabs, body: Rc::clone(&body) });
        RedirectKind::Heredoc(body)
    }

    pub fn read_heredocs(&mut self) {
        for heredoc in std::mem::take(&mut self.heredocs) {
            let start = self.at;
            let (text, end) = self.heredoc_text(&heredoc);
            let body = match heredoc.is_quoted {
                true => Word { parts: vec![Part::Quoted(text)], span: self.span_from(start) },
                false => {
                    self.inner(&text, start..end, |parser| parser.within("a heredoc", Parser::expanding_text))
                }
            };
            heredoc.body.get_or_init(|| body);
        }
    }

    /// The body and where it ends. Like bash, it takes all that is left if the delimiter never comes.
    fn heredoc_text(&mut self, heredoc: &PendingHeredoc) -> (String, usize) {
        let mut text = String::new();
        while !self.rest().is_empty() {
            let (line_start, text_end) = (self.at, text.len());
            if heredoc.strips_tabs {
                self.take_until(|byte| byte != b'\t');
            }
            let content_start = self.at;
            self.heredoc_line(heredoc.is_quoted, &mut text);
            match text[text_end..].strip_prefix(&heredoc.delimiter) {
                Some("") => {}
                // Inside `$(…)`, bash also ends the body at a line that starts with the delimiter and has a `)`.
                Some(after) if self.in_substitution && after.contains(')') => {
                    self.at = content_start;
                    if !self.eat(&heredoc.delimiter) || !self.sees(")") {
                        self.fail_from(line_start, "it is unclear where the heredoc ends");
                    }
                }
                _ => {
                    text.push('\n');
                    continue;
                }
            }
            text.truncate(text_end);
            return (text, line_start);
        }
        (text, self.at)
    }

    fn heredoc_line(&mut self, is_quoted: bool, text: &mut String) {
        loop {
            let rest = self.rest();
            let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
            self.at += line.len();
            let has_next = self.take().is_some();
            let is_continued = has_next
                && !is_quoted
                && line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
            text.push_str(&line[..line.len() - usize::from(is_continued)]);
            if !is_continued {
                return;
            }
        }
    }
}
