//! Lost, late and repeated messages, dead and paused clients. A, B and C are clients.

use std::time::Duration;

use fencepost::ErrorKind::{Busy, Lost, OutcomeUnknown, Unavailable};
use fencepost::Lease;
use fencepost::sql::Statement;
use fencepost::store::Attempt;
use fencepost_tests::{Fault, Gate, Seen};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::link::is;
use crate::rig::{Kind, Scene, assert_fails, bid, brief, eventually, patient, seconds, try_once};
use crate::runner::{Case, cases};
use crate::runtimes;

const TOO_MANY_REQUESTS: Fault = Fault::Answer(429, "slow down");

pub const CASES: &[Case] = cases![
    a_waiter_that_hears_no_push_still_gets_its_turn if drops_pushes,
    a_handoff_to_a_cancelled_waiter_passes_on if has_queue,
    dead_waiters_cost_one_lease if has_queue,
    a_dead_waiter_does_not_cost_its_long_lease if has_queue,
    a_paused_holder_cannot_revive_its_lock,
    a_paused_holder_cannot_release_the_next,
    a_grant_on_the_deadline_is_kept_or_freed,
    a_lost_acquire_reply_needs_one_release if has_network,
    a_lost_release_reply_is_no_loss if has_network,
    a_lost_release_costs_one_lease if has_network,
    a_failed_release_can_be_repeated if has_network,
    a_refused_release_hides_no_loss if has_network,
    a_resent_release_hides_no_theft if has_network && has_queue,
    a_resume_outlasts_lost_replies if has_network,
    a_hung_store_is_given_up_near_the_deadline if has_network,
    a_try_outwaits_a_slow_store if has_network,
    several_names_are_renewed_in_one_request if has_network,
    requests_that_are_made_together_go_together_in_order if has_network && has_queue,
    a_cancelled_request_strands_none_that_it_carried if has_network && has_queue,
    a_late_duplicate_takes_nothing if has_network,
    a_cancel_overtakes_its_acquire if has_network,
    a_cancel_during_the_reply_leaks_no_renewal if has_network,
    a_holder_that_is_cut_off_is_told_first if has_network,
    a_failed_renewal_is_tried_again if has_network,
    a_waiter_outlasts_an_outage if has_network,
    an_unreachable_store_is_never_busy if has_network,
    a_clock_ahead_takes_no_live_lock if has_network,
    the_call_budget_ends_in_a_clean_busy if has_network,
];

pub const OF_ALL_NAMES: &[Case] = cases![a_failover_that_loses_the_data_is_a_loss if has_database,];

async fn a_waiter_that_hears_no_push_still_gets_its_turn(scene: Scene) {
    let a = scene.take(patient()).await;
    let b = scene.join_queue(patient()).await;
    eventually(|| scene.deaf_subscriptions() > 0).await;
    a.release().await.unwrap();
    b.await.unwrap().unwrap().release().await.unwrap();
}

async fn a_handoff_to_a_cancelled_waiter_passes_on(scene: Scene) {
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
    let a = scene.take(patient()).await;
    for number in 0..10 {
        let bid = bid(format!("dead-{number}"), 3_000);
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

async fn a_dead_waiter_does_not_cost_its_long_lease(scene: Scene) {
    let a = scene.take(patient()).await;
    let attempt = scene
        .store()
        .acquire(scene.name, &bid("dead", 600_000))
        .await;
    assert!(matches!(attempt, Ok(Attempt::Wait(_))));
    let live = scene.join_queue(patient()).await;
    a.release().await.unwrap();
    let _live = live.await.unwrap().unwrap();
    let status = scene.client().inspect(scene.name).await.unwrap();
    assert!(status.holders[0].expires_in_ms > Some(200_000));
}

async fn a_paused_holder_cannot_revive_its_lock(scene: Scene) {
    let paused = scene.client().with_runtime(runtimes::stopped_clock());
    let a = paused.acquire(scene.name, brief()).await.unwrap();
    let b = scene.take(patient()).await;
    assert_eq!(b.fence() > a.fence(), scene.kind.has_fences());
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
        let b = tokio::spawn(scene.tolerant_client().acquire(scene.name, wait));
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

async fn a_failed_release_can_be_repeated(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let a = locks.acquire(scene.name, patient()).await.unwrap();
    link.always(TOO_MANY_REQUESTS, "release");
    assert_fails(a.release().await, Unavailable);
    scene.assert_busy().await;
    link.heal();
    a.release().await.unwrap();
    scene.assert_free().await;
}

async fn a_refused_release_hides_no_loss(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let paused = locks.with_runtime(runtimes::stopped_clock());
    let a = paused.acquire(scene.name, brief()).await.unwrap();
    let _b = scene.take(patient()).await;
    link.once(TOO_MANY_REQUESTS, "release");
    assert_fails(a.release().await, Lost);
    link.assert_fault_happened();
}

async fn a_resent_release_hides_no_theft(scene: Scene) {
    for fault in [TOO_MANY_REQUESTS, Fault::DropRequest, Fault::DropReply] {
        let (locks, link) = scene.faulty_client();
        link.once(fault, "release");
        let victim = locks.acquire(scene.name, patient()).await.unwrap();
        let thief = scene.take(patient().steal(true)).await;
        thief.release().await.unwrap();
        assert_fails(victim.release().await, Lost);
        link.assert_fault_happened();
    }
}

async fn a_resume_outlasts_lost_replies(scene: Scene) {
    let lease = scene.take(patient()).await.detach();
    let (locks, link) = scene.faulty_client();
    link.always(Fault::DropReply, "transfer");
    assert_fails(locks.resume(&lease).await, OutcomeUnknown);
    link.heal();
    let resumed = locks.resume(&lease).await.unwrap();
    assert_fails(scene.client().resume(&lease).await, Lost);
    resumed.release().await.unwrap();
    scene.assert_free().await;
}

async fn a_hung_store_is_given_up_near_the_deadline(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let gate = Gate::default();
    for operation in ["acquire", "release"] {
        link.always(Fault::HoldReply(gate.clone()), operation);
    }
    // This clock moves only by the client's own pauses, however slow the machine.
    let clock = runtimes::stopped_clock();
    let (started_ms, wait) = (clock.now_ms(), Duration::from_millis(500));
    let refused = locks
        .with_runtime(clock.clone())
        .acquire(scene.name, patient().wait(wait));
    assert_fails(refused.await, Unavailable);
    assert_eq!(clock.now_ms() - started_ms, 1_000);
    gate.open();
    scene.assert_free().await;
}

async fn a_try_outwaits_a_slow_store(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    link.always(Fault::DelayReply(Duration::from_millis(1_200)), "acquire");
    assert!(
        locks
            .acquire(scene.name, try_once())
            .await
            .unwrap()
            .is_held()
    );
}

async fn several_names_are_renewed_in_one_request(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let names = Vec::from_iter((0..5).map(|number| format!("{}:{number}", scene.name)));
    let guard = locks.acquire(&names[..], patient()).await.unwrap();
    guard.extend(seconds(900)).await.unwrap();
    assert!(link.0.iter().all(|node| node.count(is("renew")) <= 1));
    for name in &names {
        let status = scene.client().inspect(name).await.unwrap();
        assert!(scene.kind == Kind::Redlock || status.holders[0].expires_in_ms > Some(600_000));
    }
}

async fn requests_that_are_made_together_go_together_in_order(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let requests = [(); 12].map(|()| locks.acquire(scene.name, patient().permits(12)));
    let guards = join_all(requests).await;
    assert!(guards.is_sorted_by_key(|guard| guard.as_ref().unwrap().fence()));
    assert_eq!(link.count("acquire"), 2);
}

async fn a_cancelled_request_strands_none_that_it_carried(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let gate = Gate::default();
    let together = |seen: &Seen| seen.body.matches("acquire").count() > 1;
    link.0[0].once(Fault::HoldReply(gate.clone()), together);
    let [first, second, third, mut last] =
        [(); 4].map(|()| locks.acquire(scene.name, patient().shared()));
    // The first goes alone, and the second carries the rest. All but the last are then dropped.
    let stopped = async move { drop(tokio::join!(biased; first, second, third)) };
    tokio::select! {
        biased;
        () = stopped => panic!("the reply was not held"),
        _ = &mut last => panic!("the reply was not held"),
        () = eventually(|| link.0[0].faults_injected() > 0) => {}
    }
    last.await.unwrap().release().await.unwrap();
    gate.open();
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
    let ((runtime, tasks), gate) = (runtimes::counting_tasks(), Gate::default());
    let locks = locks.with_runtime(runtime);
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
    assert_eq!(locks.query(), []);
    // A renewal is a task, which sleeps for longer than the test runs.
    eventually(|| tasks() == 0).await;
    let _held = locks.acquire(scene.name, patient()).await.unwrap();
    assert_eq!(tasks(), 1);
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
    let a = locks
        .acquire(scene.name, patient().lease(seconds(9)))
        .await
        .unwrap();
    sleep(seconds(10)).await;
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
    for result in join_all(requests).await {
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
    let refused = locks.acquire(scene.name, patient().call_budget(12)).await;
    assert!(assert_fails(refused, Busy).contains("budget"));
    assert!((2..=12).contains(&link.requests()), "{}", link.requests());
    a.release().await.unwrap();
    scene.assert_free().await;
}

/// A failover: the lock vanishes under its holder. It disturbs every name, so it runs alone.
async fn a_failover_that_loses_the_data_is_a_loss(Scene { rig, .. }: Scene) {
    let a = rig.client().acquire("failover", patient()).await.unwrap();
    sleep(Duration::from_millis(100)).await;
    rig.redis.iter().for_each(|node| node.restart());
    if let Some(sql) = &rig.sql {
        sql.query(Statement::write("DELETE FROM fencepost_locks"))
            .await
            .unwrap();
    }
    let b = rig.client().acquire("failover", patient()).await.unwrap();
    assert_eq!(b.fence() > a.fence(), rig.kind.has_fences());
    assert_fails(a.extend(seconds(60)).await, Lost);
    b.release().await.unwrap();
}
