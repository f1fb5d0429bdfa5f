//! Keeps the parser's recursion within its stack.
//! It limits its own nesting, but builds `a + b + …` in a loop, as a tree that is as deep as it is long.

use crate::Trouble;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;
use std::thread;

/// Longer input is not read.
pub const MAX_INPUT_BYTES: usize = 4 << 20;
/// A longer statement is not parsed.
pub const MAX_STATEMENT_TOKENS: usize = 100_000;
/// How deep parentheses, subqueries and expressions may nest.
pub const MAX_NESTING: usize = 48;
/// How many operators and keywords may lie on one path through a statement. A comma starts a new path.
pub const MAX_CHAIN: usize = 1000;

/// Reserved, not used: only the pages that a statement needs are touched. The deepest input within the
/// limits needs between 8 and 32 MiB in a debug build, which is more than a caller's thread has.
const STACK_BYTES: usize = 128 << 20;

/// Gives `None` if no thread can be started, or if the parser panics.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

/// An upper bound on the depth of the tree for one pair of brackets.
#[derive(Default)]
struct Group {
    /// Keywords whose chain runs across commas, as in `a, b UNION …` and `STRUCT<a, STRUCT<…`.
    spanning: usize,
    deepest_item: usize,
    /// The operators, and the deepest inner group, since the last comma.
    operators: usize,
    deepest_inner: usize,
}

impl Group {
    fn end_item(&mut self) {
        self.deepest_item = self.deepest_item.max(self.operators + self.deepest_inner);
        (self.operators, self.deepest_inner) = (0, 0);
    }

    fn depth(mut self) -> usize {
        self.end_item();
        self.spanning + self.deepest_item
    }
}

/// Checks, before any tree is built, that a statement is within the limits.
pub fn check(tokens: &[Token]) -> Result<(), Trouble> {
    if tokens.len() > MAX_STATEMENT_TOKENS {
        return Err("a statement that is longer than the limit");
    }
    let (mut group, mut outer) = (Group::default(), Vec::new());
    for token in tokens {
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                group.operators += 1;
                outer.push(std::mem::take(&mut group));
                if outer.len() > MAX_NESTING {
                    return Err(TOO_DEEP);
                }
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let inner = std::mem::replace(&mut group, outer.pop().ok_or(crate::MALFORMED)?);
                group.deepest_inner = group.deepest_inner.max(inner.depth());
            }
            Token::Comma => group.end_item(),
            Token::Word(word) if CROSS_COMMAS.contains(&word.keyword) => group.spanning += 1,
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => group.operators += 1,
        }
    }
    if !outer.is_empty() {
        return Err(crate::MALFORMED);
    }
    if group.depth() > MAX_CHAIN { Err(TOO_DEEP) } else { Ok(()) }
}

pub const TOO_DEEP: Trouble = "a statement that is deeper than the limit";

const CROSS_COMMAS: &[Keyword] =
    &[Keyword::UNION, Keyword::EXCEPT, Keyword::INTERSECT, Keyword::MINUS, Keyword::STRUCT, Keyword::MAP];
