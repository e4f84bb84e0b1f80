//! What the drivers do differently behind a pool, and what they make of a pool's own errors.

use fencepost::sql::SqlErrorKind::{LockTimeout, Other, Unavailable};
use fencepost::sql::{Sql, Statement};

use crate::fixture::{Fixture, fails, for_update, give, set};

on_both_servers!(
    a_query_of_any_shape_calls_the_clock_and_keeps_its_result,
    a_wait_for_a_row_ends_at_the_deadline,
    only_a_statements_own_fault_is_blamed_on_it,
);

async fn a_query_of_any_shape_calls_the_clock_and_keeps_its_result(fixture: Fixture) {
    let session = fixture.pooled_session();
    let own_text = fixture.pick(
        "current_query()",
        "(SELECT info FROM information_schema.processlist WHERE id = CONNECTION_ID())",
    );
    for shape in [
        "SELECT 7, TEXT",
        "\n select 7, TEXT FROM counters ORDER BY 1 LIMIT 1",
        "/* a comment */ -- and another\nSELECT 7, TEXT",
        "(SELECT 7, TEXT) UNION ALL (SELECT 8, '')",
        "WITH recursive_name AS (SELECT 7 AS n) SELECT n, TEXT FROM recursive_name",
        "WITH RECURSIVE up(n) AS (SELECT 7 UNION ALL SELECT n + 1 FROM up WHERE n < 7) \
         SELECT n, TEXT FROM up",
    ] {
        let select = Statement::read(shape.replace("TEXT", own_text));
        let rows = session.query(select).await.unwrap();
        assert_eq!((rows[0].0.len(), rows[0].int(0)), (2, Ok(7)), "{shape}");
        assert!(rows[0].text(1).unwrap().contains("NOW()"), "{shape}");
    }
}

async fn a_wait_for_a_row_ends_at_the_deadline(fixture: Fixture) {
    let (holder, waiter) = (fixture.pooled_session(), fixture.pooled_session());
    let (_held, _) = holder.begin(&[for_update("a")]).await.unwrap();
    give(&waiter, 0);
    let error = fails(waiter.begin(&[for_update("a")]).await, LockTimeout);
    assert_ne!(error.code.as_deref(), Some("1205"));
}

async fn only_a_statements_own_fault_is_blamed_on_it(fixture: Fixture) {
    let session = fixture.pooled_session();
    for (state, number, kind) in [
        ("58000", 9001, Unavailable),
        ("XX000", 2013, Unavailable),
        ("HY000", 1105, Unavailable),
        ("25006", 1792, Unavailable),
        ("22001", 1406, Other),
        ("42000", 1064, Other),
    ] {
        let raise = Statement::write(fixture.pick(
            format!("DO $$ BEGIN RAISE 'the cause' USING ERRCODE = '{state}'; END $$"),
            format!(
                "SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {number}, MESSAGE_TEXT = 'the cause'"
            ),
        ));
        let error = fails(session.batch(&[set("a", 1), raise]).await, kind);
        assert_eq!(error.message, "the cause");
    }
    assert_eq!(fixture.value("a").await, Some(0));
}
