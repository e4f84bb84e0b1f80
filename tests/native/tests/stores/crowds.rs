//! Many holders of one name. `scripts/bench crowds` has the full size.

use fencepost::ErrorKind::Busy;
use fencepost::sql::Statement;
use fencepost::{Guard, Locks};
use futures_util::future::{join_all, try_join_all};

use crate::rig::{Rig, Scene, assert_fails, try_once};
use crate::runner::{Case, cases};

/// Enough for the clients of a SQL store to keep replicas of the row, and to fold it several times.
const PERMITS: usize = 90;

/// They keep the machine busy, so they run alone.
pub const CASES: &[Case] = cases![a_crowd_holds_its_permits_and_no_more if has_queue,];

async fn a_crowd_holds_its_permits_and_no_more(Scene { rig, .. }: Scene) {
    let (clients, permit) = (
        [(); 3].map(|()| rig.client()),
        try_once().permits(PERMITS as u32),
    );
    let take = |turn: usize| clients[turn % 3].acquire("crowd", permit);
    let tries = join_all((0..PERMITS + 6).map(take)).await;
    let (held, refused): (Vec<_>, Vec<_>) = tries.into_iter().partition(Result::is_ok);
    assert_eq!(held.len(), PERMITS);
    refused
        .into_iter()
        .for_each(|it| drop(assert_fails(it, Busy)));

    let mut held = Vec::from_iter(held.into_iter().flatten());
    lose_the_last_write(&rig, &clients[0], held.pop().unwrap()).await;
    try_join_all(held.iter().map(Guard::release)).await.unwrap();
    let status = clients[1].inspect("crowd").await.unwrap();
    assert_eq!(status.holders.len(), usize::from(rig.sql.is_some()));
}

/// After a failover a release is undone, and a client must not go on from what it remembers.
async fn lose_the_last_write(rig: &Rig, locks: &Locks, guard: Guard) {
    let Some(sql) = &rig.sql else {
        return guard.release().await.unwrap();
    };
    let select = "SELECT epoch, snapshot, journal FROM fencepost_locks WHERE name = 'crowd'";
    let before = sql.query(Statement::read(select)).await.unwrap();
    guard.release().await.unwrap();
    assert_fails(locks.acquire("crowd", try_once()).await, Busy);

    let update =
        "UPDATE fencepost_locks SET epoch = ?, snapshot = ?, journal = ? WHERE name = 'crowd'";
    let restore = Statement::write(update).bind_all(before.first().unwrap().0.clone());
    sql.query(restore).await.unwrap();
    let permit = try_once().permits(PERMITS as u32);
    assert_fails(locks.acquire("crowd", permit).await, Busy);
}
