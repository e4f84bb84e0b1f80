//! Lost, late and repeated messages, dead and paused clients. A, B and C are clients.

use std::time::Duration;

use fencepost::ErrorKind::{Busy, Lost, OutcomeUnknown, Unavailable};
use fencepost::Lease;
use fencepost::sql::Statement;
use fencepost::store::{Attempt, Bid};
use fencepost_tests::{Fault, Gate};
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::rig::{
    Case, Kind, Rig, Scene, assert_fails, brief, cases, eventually, patient, seconds, try_once,
};
use crate::runtimes;

const OF_CLIENTS: &[Case] = cases![
    a_handoff_to_a_cancelled_waiter_passes_on,
    dead_waiters_cost_one_lease,
    a_paused_holder_cannot_revive_its_lock,
    a_paused_holder_cannot_release_the_next,
    a_grant_on_the_deadline_is_kept_or_freed,
];

const OF_THE_NETWORK: &[Case] = cases![
    a_lost_acquire_reply_needs_one_release,
    a_lost_release_reply_is_no_loss,
    a_lost_release_costs_one_lease,
    a_late_duplicate_takes_nothing,
    a_cancel_overtakes_its_acquire,
    a_cancel_during_the_reply_leaks_no_renewal,
    a_holder_that_is_cut_off_is_told_first,
    a_failed_renewal_is_tried_again,
    a_waiter_outlasts_an_outage,
    an_unreachable_store_is_never_busy,
    a_clock_ahead_takes_no_live_lock,
    the_call_budget_ends_in_a_clean_busy,
];

pub fn cases_for(rig: &Rig) -> Vec<Case> {
    match rig.kind {
        Kind::Memory => OF_CLIENTS.into(),
        _ => [OF_CLIENTS, OF_THE_NETWORK].concat(),
    }
}

async fn a_handoff_to_a_cancelled_waiter_passes_on(scene: Scene) {
    if !scene.has_queue() {
        return;
    }
    let a = scene.take(patient()).await;
    let mut b = scene.client().acquire(scene.name, patient());
    tokio::select! {
        _ = &mut b => panic!("B got a lock that A holds"),
        () = scene.until_waiting(1) => {}
    }
    let c = scene.join_queue(patient()).await;
    a.release().await.unwrap();
    scene.until_waiting(1).await;
    drop(b);
    c.await.unwrap().unwrap().release().await.unwrap();
}

async fn dead_waiters_cost_one_lease(scene: Scene) {
    if !scene.has_queue() {
        return;
    }
    let a = scene.take(patient()).await;
    for number in 0..10 {
        let bid = Bid {
            owner: format!("dead-{number}"),
            round: 1,
            lease_ms: 3_000,
            capacity: 1,
            steal: false,
            enqueue: true,
            patience_ms: 0,
        };
        let attempt = scene.store().acquire(scene.name, &bid).await;
        assert!(matches!(attempt, Ok(Attempt::Wait(_))));
    }
    let live = scene.join_queue(patient()).await;
    a.release().await.unwrap();
    let handed_over = scene.client().inspect(scene.name).await.unwrap().holders[0].fence;
    let live = live.await.unwrap().unwrap();
    // Fences are the store's time in microseconds.
    let leases_waited = (live.fence().unwrap() - handed_over.unwrap()) / 3_000_000;
    assert!(leases_waited < 3, "{leases_waited} leases");
}

async fn a_paused_holder_cannot_revive_its_lock(scene: Scene) {
    let paused = scene.client().with_runtime(runtimes::stopped_clock());
    let a = paused.acquire(scene.name, brief()).await.unwrap();
    let b = scene.take(patient()).await;
    assert_eq!(b.fence() > a.fence(), scene.has_fences());
    b.release().await.unwrap();
    assert!(a.is_held());
    assert_fails(a.extend(seconds(300)).await, Lost);
    assert!(!a.is_held());
    scene.assert_free().await;
}

async fn a_paused_holder_cannot_release_the_next(scene: Scene) {
    let paused = scene.client().with_runtime(runtimes::stopped_clock());
    let a = paused.acquire(scene.name, brief()).await.unwrap();
    let b = scene.take(patient()).await;
    assert_fails(a.release().await, Lost);
    scene.assert_busy().await;
    b.release().await.unwrap();
}

async fn a_grant_on_the_deadline_is_kept_or_freed(scene: Scene) {
    for release_ms in [90, 96, 99, 100, 102] {
        let a = scene.take(patient()).await;
        let wait = patient().wait(Duration::from_millis(100));
        let b = tokio::spawn(scene.client().acquire(scene.name, wait));
        sleep(Duration::from_millis(release_ms)).await;
        a.release().await.unwrap();
        match b.await.unwrap() {
            Ok(b) => b.release().await.unwrap(),
            refused => drop(assert_fails(refused, Busy)),
        }
    }
    scene.assert_free().await;
}

async fn a_lost_acquire_reply_needs_one_release(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    link.once(Fault::DropReply, "acquire");
    let a = locks.acquire(scene.name, patient()).await.unwrap();
    link.assert_fault_happened();
    scene.assert_busy().await;
    a.release().await.unwrap();
    scene.assert_free().await;
}

async fn a_lost_release_reply_is_no_loss(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let a = locks.acquire(scene.name, patient()).await.unwrap();
    link.once(Fault::DropReply, "release");
    a.release().await.unwrap();
    link.assert_fault_happened();
    scene.assert_free().await;
}

async fn a_lost_release_costs_one_lease(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    link.always(Fault::DropRequest, "release");
    let a = locks
        .acquire(scene.name, patient().lease(seconds(4)))
        .await
        .unwrap();
    assert_fails(a.release().await, OutcomeUnknown);
    scene.assert_free().await;
}

async fn a_late_duplicate_takes_nothing(scene: Scene) {
    // The tombstone after an ordinary release is short, so a round that took too long is void.
    for round in 0.. {
        let name = format!("{}:{round}", scene.name);
        let (locks, link) = scene.faulty_client();
        let a = locks.acquire(&name, patient()).await.unwrap();
        eventually(|| link.0.iter().all(|node| !node.seen().is_empty())).await;
        let started = std::time::Instant::now();
        a.release().await.unwrap();
        link.replay("acquire").await;
        if started.elapsed() < Duration::from_millis(fencepost::queue::SHORT_TOMBSTONE_MS) {
            drop(scene.client().acquire(name, patient()).await.unwrap());
            return;
        }
    }
}

async fn a_cancel_overtakes_its_acquire(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let gate = Gate::default();
    link.once(Fault::HoldRequest(gate.clone()), "acquire");
    let a = tokio::spawn(locks.acquire(scene.name, patient()));
    eventually(|| link.0.iter().all(|node| node.faults_injected() > 0)).await;
    a.abort();
    eventually(|| link.count("release") > 0).await;
    sleep(seconds(3)).await;
    gate.open();
    link.replay("acquire").await;
    scene.assert_free().await;
}

async fn a_cancel_during_the_reply_leaks_no_renewal(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let gate = Gate::default();
    link.always(Fault::HoldReply(gate.clone()), "acquire");
    let a = tokio::spawn(locks.acquire(scene.name, patient()));
    let observer = scene.client();
    while observer
        .inspect(scene.name)
        .await
        .unwrap()
        .holders
        .is_empty()
    {}
    a.abort();
    assert!(a.await.unwrap_err().is_cancelled());
    gate.open();
    scene.assert_free().await;
    assert_eq!((link.count("renew"), locks.query().len()), (0, 0));
}

async fn a_holder_that_is_cut_off_is_told_first(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let a = locks
        .acquire(scene.name, patient().lease(seconds(2)))
        .await
        .unwrap();
    let lease = Lease::clone(&a);
    let told = tokio::spawn(async move { lease.lost().await });
    link.cut_off();
    let _b = scene.take(patient()).await;
    assert!(a.lost().now_or_never().is_some());
    assert_eq!(told.await.unwrap().kind(), Lost);
}

async fn a_failed_renewal_is_tried_again(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    link.once(Fault::DropRequest, "renew");
    // By now the other cases have ended, and leave the machine to this short lease.
    sleep(seconds(3)).await;
    let a = locks
        .acquire(scene.name, patient().lease(seconds(3)))
        .await
        .unwrap();
    sleep(seconds(9)).await;
    link.assert_fault_happened();
    scene.assert_busy().await;
    a.release().await.unwrap();
}

async fn a_waiter_outlasts_an_outage(scene: Scene) {
    let a = scene.take(patient()).await;
    let (locks, link) = scene.faulty_client();
    let b = tokio::spawn(locks.acquire(scene.name, patient()));
    eventually(|| link.count("acquire") > 1).await;
    link.cut_off();
    a.release().await.unwrap();
    sleep(seconds(2)).await;
    link.heal();
    b.await.unwrap().unwrap().release().await.unwrap();
}

async fn an_unreachable_store_is_never_busy(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    link.cut_off();
    let requests = [patient(), try_once(), try_once()].map(|o| locks.acquire(scene.name, o));
    for result in futures_util::future::join_all(requests).await {
        assert_fails(result, Unavailable);
    }
}

async fn a_clock_ahead_takes_no_live_lock(scene: Scene) {
    let a = scene.take(patient()).await;
    let skewed = scene.client().with_runtime(runtimes::an_hour_ahead());
    assert_fails(skewed.acquire(scene.name, try_once()).await, Busy);
    let b = tokio::spawn(skewed.acquire(scene.name, patient()));
    a.release().await.unwrap();
    b.await.unwrap().unwrap().release().await.unwrap();
}

async fn the_call_budget_ends_in_a_clean_busy(scene: Scene) {
    let a = scene.take(patient()).await;
    let (locks, link) = scene.faulty_client();
    let refused = locks.acquire(scene.name, patient().call_budget(6)).await;
    assert!(assert_fails(refused, Busy).contains("budget"));
    assert!(link.count("acquire") <= 6);
    a.release().await.unwrap();
    scene.assert_free().await;
}

/// A failover: the lock vanishes under its holder. It disturbs every name, so it runs alone.
pub async fn lose_the_data(rig: &Rig) {
    if rig.redis.is_empty() && rig.sql.is_none() {
        return;
    }
    let a = rig.client().acquire("failover", patient()).await.unwrap();
    sleep(Duration::from_millis(100)).await;
    rig.redis.iter().for_each(|node| node.restart());
    if let Some(sql) = &rig.sql {
        sql.query(Statement::write("DELETE FROM fencepost_locks"))
            .await
            .unwrap();
    }
    let b = rig.client().acquire("failover", patient()).await.unwrap();
    assert_eq!(b.fence() > a.fence(), rig.has_fences());
    assert_fails(a.extend(seconds(60)).await, Lost);
    b.release().await.unwrap();
}
