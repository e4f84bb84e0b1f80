//! `Locks::transaction` on a `Session`. The JavaScript tests have more cases for the same SQL.

use fencepost::sql::{SqlError, SqlErrorKind};
use fencepost::store::Memory;
use fencepost::{Batch, Error, ErrorKind, Locks, Options, Result};
use futures_util::future::try_join_all;

use crate::fixture::{Fixture, insert, select, session, set};
use crate::relay::{Cut, Relay};

on_both_servers!(
    racing_clients_make_the_table_and_lose_no_update,
    a_holder_that_is_overtaken_commits_nothing,
    a_refused_write_is_the_databases_error,
    a_commit_without_a_reply_is_in_doubt,
);

/// A client of a store of its own, which is how a store that lost its data looks.
fn wiped() -> Locks {
    Locks::new(Memory::new())
}

async fn increment(batch: &mut Batch<'_>, name: &str) -> Result<()> {
    let n = batch.read(select(name)).await?[0].int(0)?;
    batch.add(set(name, n + 1));
    Ok(())
}

async fn racing_clients_make_the_table_and_lose_no_update(fixture: Fixture) {
    let locks = wiped();
    let client = |name| {
        let (locks, session) = (locks.clone(), fixture.session());
        tokio::spawn(async move {
            let work = async |batch: &mut Batch<'_>, _| increment(batch, name).await;
            let outcome = locks.transaction(name, &session, Options::new(), work);
            outcome.await.unwrap();
        })
    };
    try_join_all(["a", "b"].repeat(4).into_iter().map(client))
        .await
        .unwrap();
    assert_eq!(fixture.value("a").await, Some(4));
    assert_eq!(fixture.value("b").await, Some(4));
}

async fn a_holder_that_is_overtaken_commits_nothing(fixture: Fixture) {
    let (session, locks) = (fixture.session(), wiped());
    let late = locks.transaction(["a", "b"], &session, Options::new(), async |batch, _| {
        increment(batch, "a").await?;
        increment(batch, "b").await?;
        let next = async |batch: &mut Batch<'_>, _| increment(batch, "b").await;
        wiped()
            .transaction("b", &session, Options::new(), next)
            .await
    });
    assert_eq!(late.await.unwrap_err().kind(), ErrorKind::Lost);
    assert_eq!(fixture.value("a").await, Some(0));
    assert_eq!(fixture.value("b").await, Some(1));
    assert!(locks.query().is_empty());
}

async fn a_refused_write_is_the_databases_error(fixture: Fixture) {
    let (session, locks) = (fixture.session(), wiped());
    let outcome = locks.transaction("a", &session, Options::new(), async |batch, _| {
        let refusal = batch.read(set("a", 7)).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Invalid);
        increment(batch, "a").await?;
        batch.add(insert("c", None));
        Ok::<_, Box<dyn std::error::Error>>(())
    });
    let error = outcome.await.unwrap_err().downcast::<SqlError>().unwrap();
    assert_eq!(error.kind, SqlErrorKind::NotNull);
    assert_eq!(fixture.value("a").await, Some(0));
}

async fn a_commit_without_a_reply_is_in_doubt(fixture: Fixture) {
    let (relay, locks) = (Relay::start(&fixture).await, wiped());
    let session = session(&relay.url);
    let outcome = locks.transaction("a", &session, Options::new(), async |batch, _| {
        increment(batch, "a").await?;
        relay.cut(Cut::Reply, fixture.pick("COMMIT\0", "\x03COMMIT"));
        Ok::<_, Error>(())
    });
    assert_eq!(outcome.await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    fixture.until_disconnected().await;
    assert_eq!(fixture.value("a").await, Some(1));
}
