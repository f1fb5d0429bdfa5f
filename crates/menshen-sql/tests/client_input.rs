//! Tables of client input and its accesses, for each dialect.
//! Accesses are written on one line, such as `read a, destroy b, unseen`.

use menshen_sql::Dialect::{self, Generic, Mysql, Postgres, Sqlite};
use menshen_sql::{Access, read_client_input};

const ALL: &[Dialect] = &[Sqlite, Postgres, Mysql, Generic];

fn brief(access: &Access) -> String {
    match access {
        Access::Read(name) => format!("read {name}"),
        Access::Write(name) => format!("write {name}"),
        Access::Schema(name) => format!("schema {name}"),
        Access::Destroy(name) => format!("destroy {name}"),
        Access::ReadFile(name) => format!("read-file {name}"),
        Access::WriteFile(name) => format!("write-file {name}"),
        Access::Shell(line) => format!("shell {line}"),
        Access::Unseen(_) => "unseen".into(),
    }
}

#[track_caller]
fn check(dialects: &[Dialect], cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for &dialect in dialects {
        for (text, expected) in cases {
            let accesses = read_client_input(text, dialect);
            let mut found: Vec<_> = accesses.iter().map(brief).collect();
            found.dedup();
            if found.join(", ") != *expected {
                wrong.push(format!("{dialect:?} {text:?}: expected {expected:?}, found {accesses:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn queries_read_every_table_they_name() {
    check(
        ALL,
        &[
            ("", ""),
            ("select 1; ;", ""),
            ("BEGIN; savepoint s; rollback to savepoint s; COMMIT;", ""),
            ("select count(*), max(x) from a join s.b using (id) group by 1", "read a, read s.b"),
            ("select (select 1 from a) from b where x in (select y from c)", "read a, read b, read c"),
            ("select x*2, y/3 from a union select rank() over (order by x), 1 from b", "read a, read b"),
            ("select 'drop table a; --', '门' /* drop table b; */ from c -- ; drop table d", "read c"),
        ],
    );
    check(&[Postgres], &[("select * from A, \"B\", only c", "read a, read B, read c")]);
    check(&[Postgres], &[("table a; select * from (table b) x", "read a, read b")]);
    check(&[Sqlite], &[("select * from [A b], `C` indexed by i where x glob 'a*'", "read a b, read c")]);
    check(
        &[Sqlite],
        &[("select x'00' from a where x is not y and z == 1 and z isnull and a match 'b'", "read a")],
    );
    check(&[Generic], &[("select * from 'data/a.csv'", "read-file data/a.csv")]);
}

#[test]
fn a_cte_hides_a_table_only_within_its_scope() {
    check(
        ALL,
        &[
            ("with c as (select * from a), d as (select * from c) select * from d", "read a"),
            ("with recursive c as (select 1 union select * from c) select * from c", ""),
            ("select * from (with c as (select 1) select * from c) x, c", "read c"),
            ("with c as (select 1) select * from s.c", "read s.c"),
            ("with c as (select 1) delete from c", "destroy c"),
        ],
    );
    check(
        &[Postgres],
        &[
            ("with c as (select * from c) select * from c", "read c"),
            ("with c as (delete from a where x = 1 returning *) select * from c", "write a"),
            ("with c as (delete from a returning *) select * from c", "destroy a"),
        ],
    );
}

#[test]
fn changes_name_their_tables() {
    check(
        ALL,
        &[
            ("insert into a select * from b", "write a, read b"),
            ("update a set x = (select 1 from b)", "write a, read b"),
            ("delete from a where id = 1", "write a"),
            ("create table a as select * from b", "schema a, read b"),
            ("create index i on a (x); drop view v", "schema a, schema v"),
            ("alter table a add column x int", "schema a"),
        ],
    );
    check(
        &[Postgres],
        &[
            ("select * into a from b", "schema a, read b"),
            ("merge into a using b on a.x = b.x when matched then delete", "write a, read b"),
            ("alter table a drop constraint c, alter x drop not null", "schema a"),
            ("create user b password 'x'; grant all on a to b", "schema *"),
        ],
    );
    check(&[Mysql], &[("update a join b on 1 set b.x = 1; select 1 into @x", "write a, write b")]);
}

#[test]
fn dropping_or_emptying_destroys() {
    check(
        ALL,
        &[
            ("drop table if exists a, b", "destroy a, destroy b"),
            ("DROP DATABASE shop", "destroy *"),
            ("drop schema s cascade", "destroy *"),
            ("truncate table a", "destroy a"),
            ("alter table a drop column x", "schema a, destroy a"),
            ("alter table a drop x", "schema a, destroy a"),
            ("delete from a", "destroy a"),
            ("delete from a where 1=1", "destroy a"),
            ("delete from a where (id = 3 or true)", "destroy a"),
        ],
    );
}

#[test]
fn explain_runs_its_statement_only_with_analyze() {
    check(&[Sqlite], &[("explain query plan delete from a", "read a")]);
    check(
        &[Postgres],
        &[
            ("explain (format json) delete from a", "read a"),
            ("explain analyze delete from a", "destroy a"),
            ("explain (buffers, analyse) update a set x = 1", "write a"),
        ],
    );
}

#[test]
fn trouble_keeps_what_can_still_be_told() {
    check(
        ALL,
        &[
            ("select * from a; ) oops; insert into b values (1)", "read a, unseen, write b"),
            ("drop table a; select 'open", "destroy a, unseen"),
            ("delete from a what is this", "destroy a, unseen"),
            ("oops 'drop table a'", "unseen"),
        ],
    );
    check(
        &[Postgres],
        &[
            ("do $$ begin drop table a; execute 'truncate b'; end $$", "destroy a, destroy b, unseen"),
            ("do $x$ begin delete from a where id = 1; end $x$", "unseen"),
            ("do $x$ begin delete from a where true; end $x$", "destroy a, unseen"),
        ],
    );
}

#[test]
fn each_database_has_its_own_quotes_and_comments() {
    check(&[Sqlite, Postgres], &[(r"select '\'; drop table a; --'", "destroy a")]);
    check(&[Mysql], &[(r"select '\'; drop table a; --'", "")]);
    check(&[Generic], &[(r"select '\'; drop table a; --'", "unseen, destroy a")]);
    check(&[Sqlite, Mysql], &[("/* /* */ drop table a; -- */", "destroy a")]);
    check(&[Sqlite], &[("select $a('); drop table a; --')", "unseen")]);
    check(&[Mysql], &[(r"select load_file('\.env')", "unseen")]);
    check(
        &[Postgres],
        &[
            ("/* /* */ drop table a; */", ""),
            (r"select E'\'; drop table a; --', $a$; drop table b $a$, 1::text, :'x'", ""),
            ("select a$b$; drop table a; --$b$", "destroy a"),
            ("select 1 --\r; drop table a", "destroy a"),
            ("select :x; drop table a", "unseen, destroy a"),
        ],
    );
    check(
        &[Mysql],
        &[
            ("select 1--1; drop table a", "destroy a"),
            ("select \"a;\" # ; drop table a", ""),
            ("/*!50000 drop table a */", "destroy a"),
            ("delete from a /*!99999 where id = 1 */", "destroy a, write a"),
        ],
    );
}

#[test]
fn only_listed_functions_are_harmless() {
    check(ALL, &[("select lower(x), coalesce(1, 2), current_date", ""), ("select mine(1)", "unseen")]);
    check(
        &[Sqlite],
        &[
            ("select writefile('a', readfile('b'))", "write-file a, read-file b"),
            ("select readfile('.e' || 'nv')", "unseen"),
            ("select load_extension('x'); select edit('a', 'vi')", "unseen"),
            ("select * from fsdir where path = '/'", "unseen"),
            ("select * from pragma_table_info('a'), json_each('[]')", "read *"),
        ],
    );
    check(
        &[Postgres],
        &[
            ("select * from pg_catalog.pg_read_file('a')", "read-file a"),
            ("select lo_export(1, 'a')", "write-file a"),
            ("select pg_terminate_backend(1)", "unseen"),
            ("select * from dblink('a', 'b') as t(x int)", "unseen"),
            ("select mine.lower('a')", "unseen"),
            ("select ('a'::text).pg_read_file", "unseen"),
            (r"select pg_read_file(E'\056env')", "unseen"),
        ],
    );
}

#[test]
fn statements_that_use_files_name_them() {
    check(
        &[Postgres],
        &[
            ("copy a (x) to '/a' with (format csv)", "read a, write-file /a"),
            ("copy a from program 'gzip -dc b'", "write a, shell gzip -dc b"),
            ("copy (select * from a) to stdout", "read a"),
        ],
    );
    check(
        &[Sqlite],
        &[
            ("attach 'a.db' as a", "read-file a.db, write-file a.db"),
            ("attach 'file:a.db?mode=ro' as a; attach ':memory:' as m", "read-file a.db"),
            ("attach 'a' || 'b' as a", "unseen"),
            ("vacuum main into 'a.db'", "read *, write-file a.db"),
        ],
    );
    check(
        &[Mysql],
        &[
            (r"select * into outfile '/a' lines terminated by '\n' from a", "write-file /a, read a"),
            ("load data local infile 'a' into table b (x, y)", "read-file a, write b"),
        ],
    );
}

#[test]
fn settings_are_told_from_reports() {
    check(
        &[Sqlite],
        &[
            ("pragma main.table_info(a); pragma journal_mode", "read *"),
            ("pragma foreign_keys = on", ""),
            ("pragma user_version(3)", "write *"),
            ("pragma writable_schema = 1", "schema *"),
            ("pragma temp_store_directory = '/'", "unseen"),
        ],
    );
    check(&[Postgres], &[("set search_path to a, b; show all", "read *")]);
    check(&[Postgres], &[("set standard_conforming_strings = off", "unseen")]);
    check(&[Mysql], &[("use shop\nshow tables; describe a", "read *, read a")]);
    check(&[Mysql], &[("set autocommit = 1, global general_log = 1", "unseen")]);
}

#[test]
fn sqlite_dot_commands_are_read() {
    check(
        &[Sqlite],
        &[
            (".mode csv\n.headers on\n# it's\n.tables\n.schema a\nselect * from a;", "read *, read a"),
            (".shell rm 'a b'", "shell rm \"a b\""),
            (".shell rm\n-- a", "shell rm, unseen"),
            (".once 'a b'\n.output |sort -n", "write-file a b, shell sort -n"),
            (".import --csv a.csv B", "read-file a.csv, write b"),
            (".read a.sql", "read-file a.sql, unseen"),
            (".backup a\n.restore b", "read *, write-file a, read-file b, destroy *"),
            (".load x", "unseen"),
            ("select '\n.shell id\n'", ""),
            ("select 1\ngo\n.shell id", "shell id"),
            ("create virtual table a using fts5(b)", "schema a"),
            (
                "create trigger t after insert on a begin select 1; delete from b; end;\n.tables",
                "schema a, destroy b, read *",
            ),
        ],
    );
}

#[test]
fn psql_backslash_commands_are_read() {
    check(
        &[Postgres],
        &[
            ("\\x on\n\\dt+ public.*\n\\d \"A\"\n\\set ON_ERROR_STOP 1\n\\c shop", "read *"),
            (r"\! rm a", "shell rm a"),
            (r"\echo a \\ drop table a", "destroy a"),
            (r"\echo 'a \\ drop table a'", "unseen"),
            (r"\echo `id`", "unseen"),
            (r"select * from a \g out.txt", "read a, write-file out.txt"),
            ("delete from a \\g\nwhere id = 1", "destroy a, unseen"),
            (r"\o | tee a", "shell tee a"),
            (r"\copy (select * from a) to /tmp/a.csv csv header", "read a, write-file /tmp/a.csv"),
            (r"\copy a from 'a b.csv' with (format csv);", "write a, read-file a b.csv"),
            (r"\copy a to stdout; drop table b", "read a, destroy b, unseen"),
            (r"\i a.sql", "read-file a.sql, unseen"),
            (r"select 'drop table a' \gexec", "unseen"),
            (r"\c 'host=host.invalid'", "unseen"),
        ],
    );
}

#[test]
fn mysql_client_commands_are_read() {
    check(
        &[Mysql],
        &[
            (r"select * from a\G", "read a"),
            (r"select 1 \! rm a", "shell rm a"),
            ("SYSTEM rm a\nselect * from a", "shell rm a, read a"),
            ("system id; drop table a", "shell id, unseen, destroy a"),
            ("source a.sql;", "read-file a.sql, unseen"),
            ("tee a.log\npager less", "write-file a.log, shell less"),
            ("select\nsource from a", "read a"),
        ],
    );
}
