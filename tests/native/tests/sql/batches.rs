//! What `Sql::batch` promises.

use std::collections::BTreeSet;

use fencepost::runtime;
use fencepost::sql::SqlErrorKind::{NotNull, Other, Unique};
use fencepost::sql::{Row, Sql, Statement, Value};
use proptest::strategy::{Strategy, ValueTree};
use proptest::string::string_regex;
use proptest::test_runner::TestRunner;

use crate::fixture::{Fixture, fails, insert, select, session, set};
use crate::relay::Relay;

on_both_servers!(
    values_come_back_as_they_went,
    any_text_stays_text_and_stays_distinct,
    a_refusal_undoes_the_whole_batch,
    a_statement_that_cannot_be_sent_undoes_the_whole_batch,
    reads_share_one_snapshot,
    writes_are_counted_and_seen,
    the_dialect_helpers_are_valid_sql,
    a_batch_is_pipelined,
);

async fn values_come_back_as_they_went(fixture: Fixture) {
    let values = vec![
        i64::MIN.into(),
        i64::MAX.into(),
        "".into(),
        "007".into(),
        Value::Null,
    ];
    let echo = Statement::read("SELECT ?, ?, ?, ?, ?").bind_all(values.clone());
    assert_eq!(
        fixture.observer.query(echo).await.unwrap().rows,
        [Row(values)]
    );

    for sum in [0, -7, 10_000, 500_000_000, i64::MAX, i64::MIN] {
        let select_sum = Statement::read("SELECT SUM(n), COUNT(*) FROM counters");
        let results = fixture
            .observer
            .batch(&[set("a", sum), select_sum])
            .await
            .unwrap();
        assert_eq!(results[1].rows, [Row(vec![sum.into(), 2.into()])]);
    }
}

async fn any_text_stays_text_and_stays_distinct(fixture: Fixture) {
    let name = string_regex(r#"x([\\'"?$%_; aAéÉ-]|\PC){0,12}"#).unwrap();
    let mut runner = TestRunner::deterministic();
    let mut names: BTreeSet<_> = (0..300)
        .map(|_| name.new_tree(&mut runner).unwrap().current())
        .collect();
    names.extend(
        [
            "x",
            "x ",
            "X",
            "x\\",
            "x\\'; DROP TABLE counters; -- ",
            "$1",
            "?",
        ]
        .map(String::from),
    );
    fixture.execute("DELETE FROM counters").await;

    let inserts = names.iter().zip(0..).map(|(name, n)| insert(name, Some(n)));
    fixture
        .observer
        .batch(&inserts.collect::<Vec<_>>())
        .await
        .unwrap();

    let selects: Vec<_> = names.iter().map(|name| select(name)).collect();
    for (rows, n) in fixture
        .observer
        .batch(&selects)
        .await
        .unwrap()
        .iter()
        .zip(0..)
    {
        assert_eq!(rows.rows, [Row(vec![Value::Int(n)])]);
    }
    let stored = fixture
        .observer
        .query(Statement::read("SELECT name FROM counters"))
        .await
        .unwrap();
    let stored: BTreeSet<_> = stored
        .iter()
        .map(|row| row.text(0).unwrap().to_owned())
        .collect();
    assert_eq!(stored, names);
}

/// MySQL splits a packet at 16 MB.
#[tokio::test]
async fn a_packet_of_17_mb_goes_both_ways() {
    let fixture = Fixture::mysql().await;
    let text = "z".repeat(17 << 20);
    let echo = Statement::read("SELECT ?").bind(&text);
    let results = fixture.observer.batch(&[echo.clone(), echo]).await.unwrap();
    assert!(results.iter().all(|rows| rows[0].text(0).unwrap() == text));
}

async fn a_refusal_undoes_the_whole_batch(fixture: Fixture) {
    for session in [fixture.session(), fixture.pooled_session()] {
        for (refused, kind, code) in [
            (insert("b", Some(1)), Unique, fixture.pick("23505", "1062")),
            (insert("c", None), NotNull, fixture.pick("23502", "1048")),
            (
                Statement::write("DELETE FROM absent"),
                Other,
                fixture.pick("42P01", "1146"),
            ),
        ] {
            let error = fails(
                session.batch(&[set("a", 1), refused, set("b", 1)]).await,
                kind,
            );
            assert_eq!(error.code.as_deref(), Some(code));
            // The next transaction must not commit what this one left.
            session.query(set("none", 1)).await.unwrap();
            assert_eq!(
                [fixture.value("a").await, fixture.value("b").await],
                [Some(0); 2]
            );
        }
    }
}

async fn a_statement_that_cannot_be_sent_undoes_the_whole_batch(fixture: Fixture) {
    let session = fixture.session();
    for bad in ["SELECT ?", "SELECT \0 1", "SELECT 1; SELECT 2"] {
        fails(
            session.batch(&[set("a", 1), Statement::read(bad)]).await,
            Other,
        );
        session.query(set("b", 1)).await.unwrap();
        assert_eq!(fixture.value("a").await, Some(0));
    }
}

async fn reads_share_one_snapshot(fixture: Fixture) {
    let (reader, writer) = (fixture.session(), fixture.session());
    let (hold, pause) = fixture.pick(
        (
            "SELECT pg_advisory_xact_lock(1)",
            "SELECT pg_advisory_xact_lock(1) AS pause",
        ),
        (
            "SELECT GET_LOCK('snapshot', 0)",
            "SELECT GET_LOCK('snapshot', 60) AS pause",
        ),
    );
    let (holding, _) = writer.begin(&[Statement::read(hold)]).await.unwrap();
    let reads = [select("a"), Statement::read(pause), select("b")];
    let (results, ()) = tokio::join!(reader.batch(&reads), async {
        fixture.until_running("pause").await;
        holding.commit(&[set("a", 1), set("b", 1)]).await.unwrap();
        writer.close().await;
    });
    let results = results.unwrap();
    assert_eq!((results[0][0].int(0), results[2][0].int(0)), (Ok(0), Ok(0)));
}

async fn writes_are_counted_and_seen(fixture: Fixture) {
    let batch = [set("a", 5), set("b", 0), set("none", 5), select("a")];
    let results = fixture.observer.batch(&batch).await.unwrap();
    assert_eq!(
        results.iter().map(|rows| rows.changed).collect::<Vec<_>>(),
        [1, 1, 0, 0]
    );
    assert_eq!(results[3][0].int(0), Ok(5));
}

async fn the_dialect_helpers_are_valid_sql(fixture: Fixture) {
    let dialect = fixture.dialect;
    let upsert = |clause| {
        Statement::write(format!(
            "INSERT INTO counters (name, n) VALUES ('a', 4) {clause}"
        ))
    };
    let add = dialect.on_conflict(
        "name",
        &format!("n = counters.n + {}", dialect.inserted("n")),
    );
    let joined = dialect.concat(&["?", "?"]);
    let batch = [
        upsert(add.clone()),
        upsert(add),
        upsert(dialect.on_conflict_ignore("n")),
        Statement::read(format!("SELECT {}, {joined}", dialect.now_ms())).bind_all(["é", "\\"]),
    ];
    let before_ms = runtime::system().now_ms() as i64;
    let results = fixture.observer.batch(&batch).await.unwrap();
    let after_ms = runtime::system().now_ms() as i64;
    assert_eq!(fixture.value("a").await, Some(8));
    assert!((before_ms - 50..after_ms + 50).contains(&results[3][0].int(0).unwrap()));
    assert_eq!(results[3][0].text(1), Ok("é\\"));
}

async fn a_batch_is_pipelined(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let session = session(&relay.url);
    assert!(fixture.connections().await.is_empty(), "it connects late");
    session.query(select("a")).await.unwrap();
    relay.round_trips();

    session.batch(&[select("a"), select("b")]).await.unwrap();
    assert_eq!(relay.round_trips(), 1);
    session.batch(&[set("a", 1), set("b", 1)]).await.unwrap();
    // PostgreSQL's BEGIN is awaited, and MySQL's COMMIT waits for the other replies.
    assert_eq!(relay.round_trips(), 2);

    session.close().await;
    fixture.until_disconnected().await;
}
