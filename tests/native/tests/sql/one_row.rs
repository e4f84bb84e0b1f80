//! What `Sql::batch_on_row` promises.

use fencepost::sql::SqlErrorKind::{LockTimeout, Other, OutcomeUnknown, Unique};
use fencepost::sql::{Sql, Statement};

use crate::fixture::{Fixture, fails, for_update, insert, select, session, set};
use crate::relay::{Cut, Relay};

on_both_servers!(
    no_lock_spans_a_round_trip_and_a_cut_is_an_unknown_outcome,
    an_error_says_whether_the_write_may_stand,
    a_locked_row_is_given_up_long_before_the_deadline,
);

async fn no_lock_spans_a_round_trip_and_a_cut_is_an_unknown_outcome(fixture: Fixture) {
    let relay = Relay::start(&fixture).await;
    let session = session(&relay.url);
    session.query(select("a")).await.unwrap();
    relay.round_trips();

    let batch = [set("a", 1), select("a")];
    let results = session.batch_on_row("a", &batch).await.unwrap();
    assert_eq!((results.len(), results[1][0].int(0)), (2, Ok(1)));
    // On PostgreSQL, the first is BEGIN alone.
    assert_eq!(relay.round_trips(), fixture.pick(2, 1));

    relay.cut(Cut::Request, "UPDATE");
    fails(session.batch_on_row("a", &batch).await, OutcomeUnknown);
}

async fn an_error_says_whether_the_write_may_stand(fixture: Fixture) {
    let pooled = fixture.pooled_session();
    let on_direct = fixture.pick((Other, 0), (OutcomeUnknown, 1));
    for (session, (kind, stored)) in [(pooled, (Other, 0)), (fixture.session(), on_direct)] {
        let refused_write = [insert("a", Some(1)), select("a")];
        fails(session.batch_on_row("a", &refused_write).await, Unique);
        let refused_read = [set("a", 1), Statement::read("SELECT n FROM absent")];
        fails(session.batch_on_row("a", &refused_read).await, kind);
        assert_eq!(fixture.value("a").await, Some(stored));
    }
}

async fn a_locked_row_is_given_up_long_before_the_deadline(fixture: Fixture) {
    let (holder, waiter) = (fixture.session(), fixture.session());
    let (_held, _) = holder.begin(&[for_update("a")]).await.unwrap();
    let batch = [set("a", 1)];
    let waiting = waiter.batch_on_row("a", &batch);
    // The session's own deadline is ten minutes away.
    let outcome = tokio::time::timeout(std::time::Duration::from_secs(60), waiting).await;
    fails(outcome.unwrap(), LockTimeout);
}

#[tokio::test]
async fn on_mysql_the_turn_is_held_for_the_batch_and_freed_even_by_a_refusal() {
    let fixture = Fixture::mysql().await;
    let session = fixture.session();
    let count_and_free = || Statement::read("SELECT RELEASE_ALL_LOCKS()");
    let during = session.batch_on_row("a", &[count_and_free()]).await;
    assert_eq!(during.unwrap()[0][0].int(0), Ok(1));

    for write in [set("a", 1), insert("a", Some(1))] {
        drop(session.batch_on_row("a", &[write]).await);
        let after = session.query(count_and_free()).await;
        assert_eq!(after.unwrap()[0].int(0), Ok(0));
    }
}

#[tokio::test]
async fn on_a_mysql_without_named_locks_it_goes_on_without_a_turn() {
    let fixture = Fixture::mysql().await;
    let relay = Relay::start(&fixture).await;
    let session = session(&relay.url);
    relay.misspell(&["_LOCK("]);
    let batch = [set("a", 1), select("a")];
    let results = session.batch_on_row("a", &batch).await.unwrap();
    assert_eq!((results.len(), results[1][0].int(0)), (2, Ok(1)));
    assert_eq!(fixture.value("a").await, Some(1));
    let refused_write = [insert("a", Some(2)), select("a")];
    fails(session.batch_on_row("a", &refused_write).await, Unique);

    // A server that grants the turn and refuses only its release is another matter.
    relay.misspell(&["RELEASE_LOCK("]);
    fails(session.batch_on_row("a", &batch).await, OutcomeUnknown);
}

#[tokio::test]
async fn on_mysql_a_second_batch_waits_for_the_turn_and_then_goes_on_without_it() {
    let fixture = Fixture::mysql().await;
    let (first, second, blocker) = (fixture.session(), fixture.session(), fixture.session());
    let gate = |function: &str| Statement::read(format!("SELECT {function}"));
    let closed = blocker.query(gate("GET_LOCK(DATABASE(), 0)")).await;
    assert_eq!(closed.unwrap()[0].int(0), Ok(1));

    let slow = [gate("GET_LOCK(DATABASE(), 600)")];
    let overtaking = async {
        fixture.until_running("DATABASE(), 600").await;
        let batch = [set("a", 1)];
        let waiting = fixture.until_running("GET_LOCK('fencepost:");
        tokio::join!(second.batch_on_row("a", &batch), waiting)
            .0
            .unwrap();
        assert_eq!(fixture.value("a").await, Some(1));
        blocker.close().await;
    };
    tokio::join!(first.batch_on_row("a", &slow), overtaking)
        .0
        .unwrap();
}
