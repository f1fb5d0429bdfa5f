//! Reads the statements that manage a connection or a database, such as PRAGMA, SET, COPY and ATTACH.
//! The parser knows few of their forms. They hold no expressions, so their tokens say enough.

use crate::Access::{self, Read, ReadFile, Schema, Shell, Unseen, Write, WriteFile};
use crate::tokens::{Tokens, is};
use crate::{Dialect, MALFORMED, Trouble, listed, statement, whole_database};
use sqlparser::tokenizer::Token;

const COMPUTED_FILE: Trouble = "SQL that computes the name of a file";

/// Pragmas that only report, whatever their argument.
pub const REPORTING_PRAGMAS: &str =
    "collation_list compile_options data_version database_list foreign_key_check
    foreign_key_list freelist_count function_list index_info index_list index_xinfo integrity_check
    module_list page_count pragma_list quick_check table_info table_list table_xinfo";
/// Settings that end with the connection.
const CONNECTION_PRAGMAS: &str = "analysis_limit automatic_index busy_timeout cache_size cache_spill
    case_sensitive_like defer_foreign_keys foreign_keys journal_size_limit locking_mode mmap_size query_only
    recursive_triggers secure_delete synchronous temp_store threads wal_autocheckpoint";
/// Settings that are stored in the database.
const STORED_PRAGMAS: &str =
    "application_id auto_vacuum encoding journal_mode max_page_count page_size user_version";
const SCHEMA_PRAGMAS: &str = "schema_version writable_schema";
/// Pragmas that act even without an argument.
const ACTING_PRAGMAS: &str = "incremental_vacuum optimize wal_checkpoint";

/// Settings that end with the connection, and change neither its rights nor how its text is read.
const PLAIN_SETTINGS: &str = "application_name autocommit client_min_messages constraints datestyle
    enable_bitmapscan enable_hashjoin enable_indexscan enable_mergejoin enable_nestloop enable_seqscan
    extra_float_digits foreign_key_checks idle_in_transaction_session_timeout intervalstyle jit lock_timeout
    maintenance_work_mem max_execution_time search_path statement_timeout time time_zone timezone transaction
    unique_checks work_mem";

/// Gives `None` if the statement is one for the parser.
pub fn read(mut tokens: Tokens, dialect: Dialect, found: &mut Vec<Access>) -> Option<Result<(), Trouble>> {
    if dialect == Dialect::Sqlite && tokens.eat_create("trigger") {
        return Some(trigger(tokens, found));
    }
    if dialect == Dialect::Sqlite && tokens.eat_create("virtual") {
        return Some(virtual_table(tokens, found));
    }
    let Token::Word(first) = tokens.next()? else { return None };
    let accesses = match first.value.to_ascii_lowercase().as_str() {
        "begin" | "start" | "commit" | "end" | "rollback" | "abort" if is_transaction(tokens) => Ok(vec![]),
        "savepoint" | "release" | "detach" | "use" if tokens.0.len() <= 2 => Ok(vec![]),
        "set" if is_plain_setting(tokens) => Ok(vec![]),
        "show" if tokens.is_inert() => Ok(vec![Read(whole_database())]),
        "pragma" => pragma(tokens, dialect),
        "attach" => attach(tokens),
        "vacuum" => vacuum(tokens),
        "analyze" | "analyse" | "reindex" | "checkpoint" => Ok(vec![Write(whole_database())]),
        "load" if tokens.eat("data xml") => return Some(load(tokens, dialect, found)),
        "copy" => return Some(copy(tokens, dialect, found)),
        "do" | "call" | "execute" => Err("SQL that runs a procedure"),
        _ => return None,
    };
    Some(accesses.map(|accesses| found.extend(accesses)))
}

fn is_transaction(mut tokens: Tokens) -> bool {
    const WORDS: &str =
        "transaction work deferred immediate exclusive isolation level serializable repeatable
        read committed uncommitted write only not deferrable and no chain with consistent snapshot";
    while tokens.eat(WORDS) || tokens.eat_token(&Token::Comma) {}
    tokens.is_empty() || (tokens.eat("to") && tokens.0.len() <= 2)
}

fn is_plain_setting(mut tokens: Tokens) -> bool {
    tokens.eat("session local");
    if tokens.eat("names") {
        // In some other encodings a quote or backslash can be half of a character.
        let encoding = tokens.name(Dialect::Mysql);
        return encoding.is_some_and(|name| listed("utf8 utf8mb4", &name)) && tokens.is_empty();
    }
    // In MySQL a comma begins another setting.
    let is_list = tokens.eat("search_path datestyle transaction");
    let known = is_list || (tokens.eat(PLAIN_SETTINGS) && !tokens.0.contains(&Token::Comma));
    known && tokens.is_inert()
}

fn pragma(mut tokens: Tokens, dialect: Dialect) -> Result<Vec<Access>, Trouble> {
    let name = tokens.name(dialect).ok_or(MALFORMED)?;
    let name = name.rsplit('.').next().unwrap_or_default();
    let is_setting =
        [CONNECTION_PRAGMAS, STORED_PRAGMAS, SCHEMA_PRAGMAS].iter().any(|list| listed(list, name));
    let access = if listed(REPORTING_PRAGMAS, name) || (is_setting && tokens.is_empty()) {
        Read
    } else if listed(CONNECTION_PRAGMAS, name) {
        return Ok(vec![]);
    } else if listed(SCHEMA_PRAGMAS, name) {
        Schema
    } else if is_setting || listed(ACTING_PRAGMAS, name) {
        Write
    } else {
        return Err("a pragma that is not known");
    };
    Ok(vec![access(whole_database())])
}

fn attach(mut tokens: Tokens) -> Result<Vec<Access>, Trouble> {
    tokens.eat("database");
    let file = tokens.string().ok_or(COMPUTED_FILE)?;
    if tokens.eat("as") && tokens.0.len() == 1 { Ok(database_file(file)) } else { Err(COMPUTED_FILE) }
}

/// What opening an SQLite database does. It is created if it is missing.
pub fn database_file(name: &str) -> Vec<Access> {
    let read_only = name.strip_prefix("file:").and_then(|uri| uri.strip_suffix("?mode=ro"));
    match read_only {
        Some(path) if !path.contains(['%', '?', '#']) && !path.starts_with("//") => {
            vec![ReadFile(path.to_owned())]
        }
        _ if name.is_empty() || name == ":memory:" => vec![],
        _ if name.starts_with("file:") => vec![Unseen("a database that is named by a URI")],
        _ => vec![ReadFile(name.to_owned()), WriteFile(name.to_owned())],
    }
}

fn vacuum(tokens: Tokens) -> Result<Vec<Access>, Trouble> {
    let Some(into) = tokens.0.iter().position(|token| is(token, "into")) else {
        return Ok(vec![Write(whole_database())]);
    };
    match &tokens.0[into + 1..] {
        [Token::SingleQuotedString(file)] if !file.starts_with("file:") => {
            Ok(vec![Read(whole_database()), WriteFile(file.clone())])
        }
        _ => Err(COMPUTED_FILE),
    }
}

fn load(mut tokens: Tokens, dialect: Dialect, found: &mut Vec<Access>) -> Result<(), Trouble> {
    tokens.skip("low_priority concurrent local infile");
    found.push(ReadFile(tokens.string().ok_or(COMPUTED_FILE)?.to_owned()));
    tokens.skip("replace ignore into");
    tokens.eat("table");
    found.push(Write(tokens.name(dialect).ok_or(MALFORMED)?));
    // `SET column = …` may call anything. `CHARACTER SET` is an option.
    let computes =
        tokens.0.windows(2).any(|pair| matches!(pair, [a, b] if is(b, "set") && !is(a, "character")));
    if computes || tokens.eat("set") { Err("SQL that computes columns as it loads them") } else { Ok(()) }
}

/// Reads what follows `COPY`, or psql's `\copy`.
pub fn copy(mut tokens: Tokens, dialect: Dialect, found: &mut Vec<Access>) -> Result<(), Trouble> {
    let (table, query) = match tokens.group() {
        Some(query) => (None, statement::parse(query, dialect, found)),
        None => (Some(tokens.name(dialect).ok_or(MALFORMED)?), Ok(())),
    };
    tokens.group();
    let exports = tokens.eat("to");
    if !exports && !tokens.eat("from") {
        return Err(MALFORMED);
    }
    found.extend(table.map(if exports { Read } else { Write }));
    if !tokens.eat("stdin stdout pstdin pstdout") {
        let file = if exports { WriteFile } else { ReadFile };
        let access = if tokens.eat("program") { Shell } else { file };
        found.push(access(tokens.string().ok_or(COMPUTED_FILE)?.to_owned()));
    }
    if tokens.0.iter().any(|token| is(token, "where")) {
        return Err("SQL that filters rows as it loads them");
    }
    query
}

/// A trigger's statements count as if they ran now. Those after the first arrive one by one.
fn trigger(mut tokens: Tokens, found: &mut Vec<Access>) -> Result<(), Trouble> {
    let dialect = Dialect::Sqlite;
    while !tokens.eat("on") {
        tokens.next().ok_or(MALFORMED)?;
    }
    found.push(Schema(tokens.name(dialect).ok_or(MALFORMED)?));
    tokens.skip("for each row");
    let begin = tokens.0.iter().position(|token| is(token, "begin")).ok_or(MALFORMED)?;
    if let [_when, condition @ ..] = &tokens.0[..begin] {
        statement::parse(&[&[Token::make_keyword("SELECT")], condition].concat(), dialect, found)?;
    }
    statement::parse(&tokens.0[begin + 1..], dialect, found)
}

fn virtual_table(mut tokens: Tokens, found: &mut Vec<Access>) -> Result<(), Trouble> {
    tokens.skip("table if not exists");
    found.push(Schema(tokens.name(Dialect::Sqlite).ok_or(MALFORMED)?));
    // Other modules, such as csv and zipfile, are backed by files.
    let known = tokens.eat("using") && tokens.eat("fts3 fts4 fts5 fts5vocab rtree dbstat");
    if known { Ok(()) } else { Err("a virtual table of a kind that is not known") }
}
