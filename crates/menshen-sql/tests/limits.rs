//! No input overflows the stack, panics or takes long. What is beyond a limit is unseen.
//! Every reading here starts on a small stack, since the caller's must not matter.

use menshen_sql::Dialect::{self, Generic, Mysql, Postgres, Sqlite};
use menshen_sql::{Access, MAX_CHAIN, MAX_INPUT_BYTES, MAX_NESTING, read_client_input};
use std::time::{Duration, Instant};

const ALL: [Dialect; 4] = [Sqlite, Postgres, Mysql, Generic];

#[cfg(test)]
fn read(text: &str, dialect: Dialect) -> Vec<Access> {
    let start = Instant::now();
    let found = std::thread::scope(|scope| {
        let small = std::thread::Builder::new().stack_size(128 << 10);
        small.spawn_scoped(scope, || read_client_input(text, dialect)).unwrap().join().unwrap()
    });
    let sample: String = text.chars().take(80).collect();
    assert!(!found.contains(&Access::Unseen("the SQL parser failed")), "{dialect:?} panics on {sample:?}");
    assert!(start.elapsed() < Duration::from_secs(10), "{dialect:?} is slow on {sample:?}");
    found
}

fn is_unseen(found: &[Access]) -> bool {
    found.iter().any(|access| matches!(access, Access::Unseen(_)))
}

#[test]
fn chains_are_read_up_to_the_limit_and_unseen_beyond_it() {
    for link in [" + 1", " or x", " union select 1, 2"] {
        let chain = |length| format!("select 1{} from t", link.repeat(length));
        assert_eq!(read(&chain(MAX_CHAIN - 10), Postgres), [Access::Read("t".into())]);
        assert!(is_unseen(&read(&chain(MAX_CHAIN + 10), Postgres)));
    }
}

#[test]
fn nesting_is_read_up_to_the_limit_and_unseen_beyond_it() {
    let nested = |depth| format!("select {}1{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(read(&nested(MAX_NESTING - 5), Sqlite), []);
    assert!(is_unseen(&read(&nested(MAX_NESTING + 1), Sqlite)));
}

#[test]
fn long_lists_are_not_deep() {
    let insert = format!("insert into t values (0, 'a'){}", ", (-1, 'b')".repeat(10_000));
    assert_eq!(read(&insert, Sqlite), [Access::Write("t".into())]);
}

#[test]
fn oversized_input_is_unseen() {
    assert!(is_unseen(&read(&" ".repeat(MAX_INPUT_BYTES + 1), Sqlite)));
    let found = read(&format!("delete from t where 1 in (1{})", ", 1".repeat(100_000)), Sqlite);
    assert!(is_unseen(&found) && found.contains(&Access::Destroy("t".into())));
}

#[test]
fn no_repetition_overflows_or_takes_long() {
    #[rustfmt::skip]
    let shapes = [
        ("select 1", "::int", ""), ("select 1::int", "[]", ""), ("select ", "not ", ""), ("select ", "interval ", ""),
        ("select ", "case when ", " then 1 end"), ("select a", ".a", ""), ("select 1::", "array<", ">"),
        ("select 1::", "struct<a int, b ", ">"), ("select * from a", " join a", " on 1"), ("", "explain ", ""),
        ("", "prepare a as ", ""), ("", "if 1 then ", ""), ("delete from a where 1", " or 1", ""),
        ("select ", "ceil(", ", a, a)"), ("select ", "position(", ")"), ("select ", "cast(", ")"),
        ("select ", "a in ((select ", "), 1)"), ("select * from ", "((select * from ", ") a join b)"),
        ("select * from ", "(", " join b)"), ("", "delete from ", ""), ("", "/*", ""), ("", "$a", ""),
        ("", "\\d ", ""), ("", "use a;", ""), ("select ", "a,", ""), ("", "with a as (select 1) ", ""),
    ];
    for (start, open, close) in shapes {
        for count in [10, 15, 22, 45, 330, 495, 990, 20_000] {
            let text = format!("{start}{} a{}", open.repeat(count), close.repeat(count));
            ALL.into_iter().for_each(|dialect| _ = read(&text, dialect));
        }
    }
}

#[test]
fn no_text_makes_the_reader_panic() {
    #[rustfmt::skip]
    let pieces = [
        "select ", "drop ", "table ", "copy ", "\\copy ", " to ", "do ", "create trigger ", " on ", " begin ", ".shell ",
        ".", "\\", "\\g", "system ", "'", "\"", "`", "$", "$$", "e", "x", "[", "]", "(", ")", ";", ":", "/*", "/*!", "*/",
        "--", "#", "\n", "\r", " ", "门", "é", "\0", "1", "a",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        ALL.into_iter().for_each(|dialect| _ = read(&text, dialect));
    }
}
