//! Splits text into tokens. Strings, quoted names and comments are read here, by each database's own
//! rules, because a slip there hides a statement. The parser's tokenizer only sees what lies between.

use crate::Dialect::{self, Generic, Mysql, Postgres, Sqlite};
use crate::{MALFORMED, Trouble};
use sqlparser::dialect::{GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::tokenizer::{Token, Tokenizer};

const AMBIGUOUS: Trouble = "SQL that different databases read differently";

impl Dialect {
    pub(crate) fn grammar(self) -> &'static dyn sqlparser::dialect::Dialect {
        match self {
            Sqlite => &SQLiteDialect {},
            Postgres => &PostgreSqlDialect {},
            Mysql => &MySqlDialect {},
            Generic => &GenericDialect {},
        }
    }
}

pub struct Lexer {
    dialect: Dialect,
    pub tokens: Vec<Token>,
    /// Why the database might see other tokens than these. The reading goes on with the likeliest.
    pub doubt: Option<Trouble>,
}

impl Lexer {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, tokens: Vec::new(), doubt: None }
    }

    /// Reads the space, comment, quotation or run of code at the start of `text`, and gives what follows.
    /// It fails only if a quotation or comment never ends.
    pub fn step<'a>(&mut self, text: &'a str) -> Result<&'a str, Trouble> {
        let dialect = self.dialect;
        let (token, rest) = match text.as_bytes() {
            [b' ' | b'\t' | b'\n' | b'\r' | b'\x0c', ..] => return Ok(&text[1..]),
            _ if opens_line_comment(text, dialect) => return Ok(line_comment(text, dialect)),
            [b'/', b'*', ..] => return self.block_comment(&text[2..]),
            [b'\'', ..] => self.string(text)?,
            [b'"', ..] if dialect == Mysql => self.string(text)?,
            [b'e' | b'E', b'\'', ..] if dialect == Postgres => escaped(&text[1..])?,
            [b'x' | b'X' | b'b' | b'B' | b'n' | b'N', b'\'', ..] => {
                (Token::HexStringLiteral(String::new()), self.string(&text[1..])?.1)
            }
            [b'"', ..] => self.name(text)?,
            [b'`', ..] if dialect != Postgres => self.name(text)?,
            [b'[', ..] if dialect == Sqlite => {
                let (name, rest) = text[1..].split_once(']').ok_or(MALFORMED)?;
                (Token::make_word(name, Some('"')), rest)
            }
            [b'$', ..]
                if matches!(dialect, Postgres | Generic)
                    && let Some(tag) = dollar_tag(text) =>
            {
                let (value, rest) = text[tag.len()..].split_once(tag).ok_or(MALFORMED)?;
                (Token::SingleQuotedString(value.to_owned()), rest)
            }
            // psql quotes this variable's value itself, so it can only be a string.
            [b':', b'\'', ..] if dialect == Postgres => {
                (Token::Placeholder("$1".into()), self.string(&text[1..])?.1)
            }
            _ => {
                let (code, rest) = text.split_at(code_length(text, dialect));
                self.code(code, rest);
                return Ok(rest);
            }
        };
        // PostgreSQL continues a string on the next line, under the first part's rules for escapes.
        self.doubt_if(dialect == Postgres && is_string(&token) && self.tokens.last().is_some_and(is_string));
        self.tokens.push(token);
        Ok(rest)
    }

    fn doubt_if(&mut self, ambiguous: bool) {
        if ambiguous {
            self.doubt = Some(AMBIGUOUS);
        }
    }

    fn block_comment<'a>(&mut self, mut text: &'a str) -> Result<&'a str, Trouble> {
        let mut depth = 1_usize;
        while depth > 0 {
            text = &text[text.find(['*', '/']).ok_or(MALFORMED)?..];
            let (opens, closes) = (text.starts_with("/*"), text.starts_with("*/"));
            let nests = opens && self.dialect == Postgres;
            self.doubt_if(opens && self.dialect == Generic);
            self.doubt_if(self.dialect == Mysql && (text.starts_with("/*!") || text.starts_with("/*+")));
            depth = depth + usize::from(nests) - usize::from(closes);
            text = &text[if nests || closes { 2 } else { 1 }..];
        }
        Ok(text)
    }

    fn string<'a>(&mut self, text: &'a str) -> Result<(Token, &'a str), Trouble> {
        if self.dialect == Mysql {
            return escaped(text);
        }
        self.unescaped(text).map(|(value, rest)| (Token::SingleQuotedString(value), rest))
    }

    fn name<'a>(&mut self, text: &'a str) -> Result<(Token, &'a str), Trouble> {
        self.unescaped(text).map(|(value, rest)| (Token::make_word(&value, text.chars().next()), rest))
    }

    fn unescaped<'a>(&mut self, text: &'a str) -> Result<(String, &'a str), Trouble> {
        let (value, rest) = quoted(text, false)?;
        let source = &text[..text.len() - rest.len()];
        self.doubt_if(
            self.dialect == Generic && ["\\'", "\\\"", "\\`"].iter().any(|pair| source.contains(pair)),
        );
        Ok((value, rest))
    }

    fn code(&mut self, code: &str, rest: &str) {
        // SQLite reads `$name(…)` as one variable, quotes and all.
        let is_variable = |before: &str| {
            let head = before.trim_end_matches(is_word_part);
            head.ends_with(['@', ':', '#']) || before[head.len()..].starts_with('$')
        };
        self.doubt_if(self.dialect == Sqlite && code.rsplit('(').skip(1).any(is_variable));
        self.doubt_if(self.dialect == Generic && code.contains('#'));
        let Ok(run) = Tokenizer::new(self.dialect.grammar(), code).tokenize() else {
            self.doubt = Some(MALFORMED);
            return;
        };
        let mut run = run.into_iter().peekable();
        while let Some(token) = run.next() {
            let before_name = run.peek().map_or(rest.starts_with('"'), |next| matches!(next, Token::Word(_)));
            if self.dialect == Postgres && token == Token::Colon && before_name {
                self.doubt = Some("a psql variable, which may hold any SQL");
            }
            match token {
                // The parser's tokenizer found a space, comment or quotation where we found none.
                Token::Whitespace(_) | Token::DollarQuotedString(_) => self.doubt = Some(AMBIGUOUS),
                token => self.tokens.push(token),
            }
        }
    }
}

fn is_string(token: &Token) -> bool {
    matches!(token, Token::SingleQuotedString(_) | Token::EscapedStringLiteral(_))
}

fn is_word_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

fn opens_line_comment(text: &str, dialect: Dialect) -> bool {
    match text.as_bytes() {
        [b'-', b'-', next, ..] if dialect == Mysql => next.is_ascii_control() || *next == b' ',
        [b'-', b'-', ..] => true,
        [b'#', ..] => dialect == Mysql,
        _ => false,
    }
}

fn line_comment(text: &str, dialect: Dialect) -> &str {
    let ends = |c| c == '\n' || (c == '\r' && matches!(dialect, Postgres | Generic));
    text.find(ends).map_or("", |at| &text[at..])
}

/// Reads up to the closing quote, which is doubled to stand for itself.
/// With `escapes`, a backslash and the next character are kept as they are.
fn quoted(text: &str, escapes: bool) -> Result<(String, &str), Trouble> {
    let mut chars = text.chars();
    let quote = chars.next().ok_or(MALFORMED)?;
    let mut value = String::new();
    loop {
        match chars.next().ok_or(MALFORMED)? {
            '\\' if escapes => value.extend(['\\', chars.next().ok_or(MALFORMED)?]),
            c if c != quote => value.push(c),
            _ if chars.as_str().starts_with(quote) => value.extend(chars.next()),
            _ => return Ok((value, chars.as_str())),
        }
    }
}

/// A string with an escape in it gets a token of its own, so that it is never taken for a file's name.
fn escaped(text: &str) -> Result<(Token, &str), Trouble> {
    let (value, rest) = quoted(text, true)?;
    let token = if value.contains('\\') { Token::EscapedStringLiteral } else { Token::SingleQuotedString };
    Ok((token(value), rest))
}

/// The `$tag$` that opens a string.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|c| c == '$' || !is_word_part(c))?;
    let opens = text[end..].starts_with('$') && !text[1..].starts_with(|c: char| c.is_ascii_digit());
    opens.then(|| &text[..=end])
}

/// The length of the code before the next space, quotation, comment or terminator.
fn code_length(text: &str, dialect: Dialect) -> usize {
    // Inside a name, `e` and `$` open no string. After a number they do.
    let mut in_name = false;
    for (at, c) in text.char_indices() {
        let rest = &text[at..];
        let stops = match rest.as_bytes() {
            [b' ' | b'\t' | b'\n' | b'\r' | b'\x0c' | b';' | b'\\' | b'\'' | b'"' | b'`', ..] => true,
            [b'/', b'*', ..] | [b'*', b'/', ..] | [b':', b'\'', ..] => true,
            [b'[', ..] => dialect == Sqlite,
            [b'$', ..] => !in_name && matches!(dialect, Postgres | Generic),
            [b'e' | b'E' | b'x' | b'X' | b'b' | b'B' | b'n' | b'N', b'\'', ..] => !in_name,
            _ => opens_line_comment(rest, dialect),
        };
        if stops && at > 0 {
            return at;
        }
        in_name = is_word_part(c) && (in_name || !(c.is_ascii_digit() || c == '$'));
    }
    text.len()
}
