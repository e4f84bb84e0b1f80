//! A holder that goes silent, with its connection open.

use fencepost::sql::{Sql, Statement};

use crate::fixture::{Fixture, for_update, give, insert, pooled, select, set};
use crate::relay::{Cut, Relay};

/// One test for all, since each waits out the same limit.
#[tokio::test]
async fn the_server_frees_what_a_stalled_holder_has() {
    let (postgres, mysql) = (Fixture::postgres().await, Fixture::mysql().await);
    let cases = async |fixture| {
        tokio::join!(
            a_row_lock(fixture, "a", false),
            a_row_lock(fixture, "b", true),
            a_batch_whose_commit_is_held_up(fixture),
            a_named_lock(fixture),
        );
    };
    tokio::join!(cases(&postgres), cases(&mysql));
}

async fn a_row_lock(fixture: &Fixture, name: &str, is_pooled: bool) {
    let (holder, waiter) = match is_pooled {
        true => (fixture.pooled_session(), fixture.session()),
        false => (fixture.session(), fixture.session()),
    };
    give(&holder, 0);
    give(&waiter, 60_000);
    let (stalled, _) = holder.begin(&[for_update(name)]).await.unwrap();
    waiter.query(set(name, 1)).await.unwrap();
    assert!(stalled.commit(&[set(name, 2)]).await.is_err());
    assert_eq!(fixture.value(name).await, Some(1));
}

async fn a_batch_whose_commit_is_held_up(fixture: &Fixture) {
    let relay = Relay::start(fixture).await;
    let (holder, waiter) = (pooled(&relay.url), fixture.session());
    give(&holder, 0);
    give(&waiter, 60_000);
    relay.cut(Cut::Stall, fixture.pick("COMMIT\0", "\x03COMMIT"));
    let (stalled, rival) = tokio::join!(holder.query(insert("c", Some(2))), async {
        relay.until_cut().await;
        waiter.query(insert("c", Some(1))).await
    });
    assert!(stalled.is_err());
    rival.unwrap();
}

async fn a_named_lock(fixture: &Fixture) {
    let (holder, waiter) = (fixture.session(), fixture.session());
    if holder.server().named_lock_obstacle().is_some() {
        return;
    }
    give(&holder, 0);
    give(&waiter, 60_000);
    let stalled = holder.lock(&["x"]).await.unwrap();
    // The limit outlasts the transactions that run under the lock.
    stalled.query(set("none", 1)).await.unwrap();
    stalled.query(select("none")).await.unwrap();
    let granted = waiter.lock(&["x"]).await.unwrap();
    assert!(stalled.query(set("none", 1)).await.is_err());
    granted.release().await.unwrap();
}

on_both_servers!(a_connection_that_holds_nothing_may_idle);

async fn a_connection_that_holds_nothing_may_idle(fixture: Fixture) {
    let session = fixture.session();
    let limit = async || {
        let show = fixture.pick("SHOW idle_session_timeout", "SELECT @@wait_timeout");
        session.query(Statement::read(show)).await.unwrap()
    };
    let usual = limit().await;
    session.query(set("a", 1)).await.unwrap();
    assert_eq!(limit().await, usual);
    session.query(insert("a", None)).await.unwrap_err();
    assert_eq!(limit().await, usual);
    session.batch_on_row("a", &[set("a", 2)]).await.unwrap();
    assert_eq!(limit().await, usual);
    session.begin(&[]).await.unwrap().0.rollback().await;
    assert_eq!(limit().await, usual);
    session.lock(&["x"]).await.unwrap().release().await.unwrap();
    assert_eq!(limit().await, usual);
}
