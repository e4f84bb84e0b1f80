//! Row locks, their deadlines, and deadlocks.

use fencepost::sql::SqlErrorKind::{Deadlock, LockTimeout, Unavailable, Unique};
use fencepost::sql::{Sql, Statement};
use futures_util::future::join_all;

use crate::fixture::{Fixture, fails, for_update, give, insert, select, set};

on_both_servers!(
    a_row_lock_loses_no_update,
    waits_for_a_row_end_at_the_deadline,
    rolling_back_or_dropping_writes_nothing,
    nothing_can_be_committed_after_a_failure,
    a_deadlocked_batch_writes_nothing,
);

async fn a_row_lock_loses_no_update(fixture: Fixture) {
    join_all((0..10).map(async |_| {
        let session = fixture.session();
        for _ in 0..10 {
            let (transaction, _) = session.begin(&[for_update("a")]).await.unwrap();
            let n = transaction.query(select("a")).await.unwrap()[0]
                .int(0)
                .unwrap();
            transaction.commit(&[set("a", n + 1)]).await.unwrap();
        }
    }))
    .await;
    assert_eq!(fixture.value("a").await, Some(100));
}

async fn waits_for_a_row_end_at_the_deadline(fixture: Fixture) {
    let (holder, waiter) = (fixture.session(), fixture.session());
    let (held, _) = holder.begin(&[for_update("a")]).await.unwrap();

    give(&waiter, 0);
    let error = fails(waiter.begin(&[for_update("a")]).await, LockTimeout);
    // Not 1205, which would have come only after a whole second.
    assert_ne!(error.code.as_deref(), Some("1205"));
    fails(waiter.batch(&[set("b", 1), set("a", 1)]).await, LockTimeout);

    held.rollback().await;
    give(&waiter, 60_000);
    waiter.query(set("a", 2)).await.unwrap();
    assert_eq!(fixture.value("b").await, Some(0));
}

async fn rolling_back_or_dropping_writes_nothing(fixture: Fixture) {
    let session = fixture.session();
    session
        .begin(&[set("a", 1)])
        .await
        .unwrap()
        .0
        .rollback()
        .await;
    drop(session.begin(&[set("a", 2)]).await.unwrap());
    session.query(set("b", 3)).await.unwrap();

    let (_transaction, found) = fixture.observer.begin(&[for_update("a")]).await.unwrap();
    assert_eq!(found[0][0].int(0), Ok(0));
}

async fn nothing_can_be_committed_after_a_failure(fixture: Fixture) {
    let session = fixture.session();
    let (transaction, _) = session.begin(&[set("a", 1)]).await.unwrap();
    fails(transaction.query(insert("b", Some(1))).await, Unique);
    fails(transaction.commit(&[set("b", 1)]).await, Unavailable);
    assert_eq!(
        [fixture.value("a").await, fixture.value("b").await],
        [Some(0); 2]
    );
}

async fn a_deadlocked_batch_writes_nothing(fixture: Fixture) {
    let (first, second) = (fixture.session(), fixture.session());
    // MySQL sacrifices the transaction that has written less, which makes it the batch.
    let mut weight: Vec<_> = (0..20)
        .map(|n| insert(&format!("weight {n}"), Some(n)))
        .collect();
    weight.push(set("b", 1));
    let (transaction, _) = first.begin(&weight).await.unwrap();

    let blocked = Statement::write("UPDATE counters AS blocked SET n = 2 WHERE name = 'b'");
    let statements = [set("a", 2), blocked, insert("after", Some(2))];
    let (batch, rival) = tokio::join!(second.batch(&statements), async {
        fixture.until_running("blocked").await;
        transaction.commit(&[set("a", 1)]).await
    });

    assert_ne!(batch.is_ok(), rival.is_ok());
    let winner = if batch.is_ok() { 2 } else { 1 };
    assert_eq!(fixture.value("after").await.is_some(), batch.is_ok());
    assert_eq!(
        [fixture.value("a").await, fixture.value("b").await],
        [Some(winner); 2]
    );
    let error = fails(batch.and(rival), Deadlock);
    assert_eq!(error.code.as_deref(), Some(fixture.pick("40P01", "1213")));
    assert!(error.message.to_lowercase().contains("deadlock"));
}
