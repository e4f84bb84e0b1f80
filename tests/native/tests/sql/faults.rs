//! Connections that are cut, killed or abandoned.

use std::sync::Arc;

use fencepost::sql::SqlErrorKind::{Other, OutcomeUnknown, Unavailable};
use fencepost::sql::{Pool, Sql, Statement};
use fencepost_tests::until;

use crate::fixture::{Fixture, fails, for_update, select, session, set};
use crate::relay::{Cut, Relay};

on_both_servers!(
    a_cut_before_the_commit_is_unavailable,
    a_cut_after_the_commit_is_an_unknown_outcome,
    a_transaction_that_fails_to_start_writes_nothing,
    a_killed_transaction_writes_nothing,
    an_idle_connection_that_died_is_replaced,
    a_connection_that_died_unseen_is_replaced_once,
    an_abandoned_reply_is_never_read_by_the_next_call,
);

async fn a_cut_before_the_commit_is_unavailable(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let session = session(&relay.url);
    relay.cut(Cut::Reply, "SELECT n");
    fails(session.query(select("a")).await, Unavailable);

    let (transaction, _) = session.begin(&[set("a", 1)]).await.unwrap();
    relay.cut(Cut::Reply, "UPDATE");
    fails(transaction.query(set("b", 1)).await, Unavailable);
    fails(transaction.commit(&[]).await, Unavailable);
    fixture.until_disconnected().await;
    assert_eq!(
        [fixture.value("a").await, fixture.value("b").await],
        [Some(0); 2]
    );
}

async fn a_cut_after_the_commit_is_an_unknown_outcome(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let session = session(&relay.url);
    for (cut, stored) in [(Cut::Request, 0), (Cut::Reply, 1)] {
        relay.cut(cut, fixture.pick("COMMIT\0", "\x03COMMIT"));
        fails(
            session.batch(&[set("a", 1), set("b", 1)]).await,
            OutcomeUnknown,
        );
        fixture.until_disconnected().await;
        assert_eq!(
            [fixture.value("a").await, fixture.value("b").await],
            [Some(stored); 2]
        );
    }
}

async fn a_transaction_that_fails_to_start_writes_nothing(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let writes = [set("a", 1), set("b", 1)];
    // The session logs in first, or that would be what fails.
    let refusing = async |texts| {
        relay.misspell(&[]);
        let session = session(&relay.url);
        session.query(Statement::read("SELECT 1")).await.unwrap();
        relay.misspell(texts);
        session
    };
    for texts in [&["BEGIN", "START"][..], &["BEGIN", "START", "SET NAMES"]] {
        fails(refusing(texts).await.batch(&writes).await, Other);
        fails(refusing(texts).await.begin(&writes).await, Other);
        assert_eq!(fixture.value("a").await, Some(0), "{texts:?}");
    }
    // MySQL is sent this batch's commit unseen, and says so.
    let session = refusing(&["BEGIN", "START"]).await;
    let (kind, stored) = fixture.pick((Other, 0), (OutcomeUnknown, 1));
    fails(session.batch_on_row("a", &writes).await, kind);
    assert_eq!(
        [fixture.value("a").await, fixture.value("b").await],
        [Some(stored); 2]
    );
}

async fn a_killed_transaction_writes_nothing(fixture: Fixture) {
    let session = fixture.session();
    let (transaction, _) = session.begin(&[set("a", 1)]).await.unwrap();
    fixture.kill_connections().await;
    fails(transaction.commit(&[set("b", 1)]).await, Unavailable);
    assert_eq!(
        [fixture.value("a").await, fixture.value("b").await],
        [Some(0); 2]
    );
}

async fn an_idle_connection_that_died_is_replaced(fixture: Fixture) {
    let session = fixture.session();
    session.query(select("a")).await.unwrap();
    fixture.kill_connections().await;
    session.query(set("a", 1)).await.unwrap();
    assert_eq!(fixture.value("a").await, Some(1));
}

async fn a_connection_that_died_unseen_is_replaced_once(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let pool = Arc::new(Pool::new(1));
    for session in [
        session(&relay.url),
        session(&relay.url).borrowing_from(pool),
    ] {
        // Every request has the empty text in it.
        let die = || relay.cut(Cut::Request, "");
        session.query(set("a", 0)).await.unwrap();
        die();
        assert_eq!(session.query(select("a")).await.unwrap()[0].int(0), Ok(0));
        die();
        let add = Statement::write("UPDATE counters SET n = n + 1 WHERE name = 'a'");
        session.query(add).await.unwrap();
        assert_eq!(fixture.value("a").await, Some(1));
        die();
        let (transaction, _) = session.begin(&[for_update("a")]).await.unwrap();
        transaction.rollback().await;
        if session.server().named_lock_obstacle().is_none() {
            die();
            let locks = session.lock(&["a", "b"]).await.unwrap();
            locks.release().await.unwrap();
        }

        // The new connection is no better: the server ends it too.
        let end = fixture.pick(
            "SELECT pg_terminate_backend(pg_backend_pid())",
            "KILL CONNECTION_ID()",
        );
        fails(session.query(Statement::read(end)).await, Unavailable);
    }
}

async fn an_abandoned_reply_is_never_read_by_the_next_call(fixture: Fixture) {
    let (holder, session) = (fixture.session(), fixture.session());
    let (held, _) = holder.begin(&[for_update("b")]).await.unwrap();
    let blocked = Statement::write("UPDATE counters AS blocked SET n = 1 WHERE name = 'b'");
    let statements = [set("a", 1), blocked];
    tokio::select! {
        outcome = session.batch(&statements) => panic!("it did not wait: {outcome:?}"),
        () = fixture.until_running("blocked") => {}
    }

    let echo = session.query(Statement::read("SELECT 42")).await.unwrap();
    assert_eq!(echo[0].int(0), Ok(42));
    held.rollback().await;
    until("the abandoned connection to end", async || {
        fixture.connections().await.len() == 2
    })
    .await;
    assert_eq!(fixture.value("a").await, fixture.value("b").await);
}
