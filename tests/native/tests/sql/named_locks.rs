//! `GET_LOCK` and advisory locks.

use fencepost::sql::SqlErrorKind::{LockTimeout, Other, Unavailable, Unique};
use fencepost::sql::{Sql, Statement};
use futures_util::future::join_all;

use crate::fixture::{Fixture, fails, give, insert, select, set};

on_both_servers!(
    names_in_any_order_lose_no_update,
    names_differ_by_case_and_by_their_last_character,
    a_time_out_leaves_no_lock_behind,
    a_refused_batch_keeps_the_lock,
    nothing_is_written_once_the_lock_is_gone,
    a_release_that_freed_nothing_is_reported,
    a_pool_is_refused_with_the_reason,
);

async fn names_in_any_order_lose_no_update(fixture: Fixture) {
    let orders = [["x", "y", "x"], ["y", "x", "y"]];
    join_all(orders.iter().cycle().take(10).map(async |names| {
        let session = fixture.session();
        for _ in 0..10 {
            let locks = session.lock(names).await.unwrap();
            let n = locks.query(select("a")).await.unwrap()[0].int(0).unwrap();
            locks.query(set("a", n + 1)).await.unwrap();
            locks.release().await.unwrap();
        }
    }))
    .await;
    assert_eq!(fixture.value("a").await, Some(100));
}

async fn names_differ_by_case_and_by_their_last_character(fixture: Fixture) {
    let long = "'é".repeat(200);
    let (first, second) = (fixture.session(), fixture.session());
    let _held = first.lock(&[format!("{long}a")]).await.unwrap();
    let others = ["A", "a ", "b"].map(|end| format!("{long}{end}"));
    second.lock(&others).await.unwrap().release().await.unwrap();
    give(&second, 0);
    fails(second.lock(&[format!("{long}a")]).await, LockTimeout);
}

async fn a_time_out_leaves_no_lock_behind(fixture: Fixture) {
    let (holder, waiter, third) = (fixture.session(), fixture.session(), fixture.session());
    // In one of the two rounds the free name is taken first.
    for (busy, free) in [("x", "y"), ("y", "x")] {
        let held = holder.lock(&[busy]).await.unwrap();
        give(&waiter, 0);
        fails(waiter.lock(&[busy, free]).await, LockTimeout);
        give(&third, 30_000);
        third.lock(&[free]).await.unwrap().release().await.unwrap();
        drop(held);
    }
}

async fn a_refused_batch_keeps_the_lock(fixture: Fixture) {
    let session = fixture.session();
    let locks = session.lock(&["x"]).await.unwrap();
    fails(locks.query(insert("a", Some(1))).await, Unique);
    locks.query(set("a", 1)).await.unwrap();
    locks.release().await.unwrap();
}

async fn nothing_is_written_once_the_lock_is_gone(fixture: Fixture) {
    let session = fixture.session();
    let locks = session.lock(&["x"]).await.unwrap();
    fixture.kill_connections().await;
    for _ in 0..2 {
        fails(locks.query(set("a", 1)).await, Unavailable);
    }
    fails(locks.release().await, Unavailable);
    assert_eq!(fixture.value("a").await, Some(0));
}

async fn a_release_that_freed_nothing_is_reported(fixture: Fixture) {
    let session = fixture.session();
    let locks = session.lock(&["x"]).await.unwrap();
    let reset = fixture.pick(
        "SELECT pg_advisory_unlock_all()",
        "SELECT RELEASE_ALL_LOCKS()",
    );
    locks.query(Statement::read(reset)).await.unwrap();
    assert!(
        fails(locks.release().await, Unavailable)
            .message
            .contains("no longer held")
    );
}

async fn a_pool_is_refused_with_the_reason(fixture: Fixture) {
    let session = fixture.pooled_session();
    assert!(
        fails(session.lock(&["x"]).await, Other)
            .message
            .contains("pool")
    );
}
