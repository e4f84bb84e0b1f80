//! `once` and `lead`, on every store.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fencepost::ErrorKind::{Busy, Invalid, Unavailable};
use fencepost::{Error, Lease, Options};
use fencepost_tests::{Fault, Seen};
use futures_util::future::join_all;
use tokio::sync::mpsc;

use crate::rig::{Scene, assert_fails, brief, eventually, patient, seconds};
use crate::runner::{Case, cases};
use crate::runtimes;

pub const CASES: &[Case] = cases![
    a_job_runs_once_whatever_the_clocks,
    a_job_is_done_only_for_the_time_that_it_is_kept,
    a_waiter_takes_over_a_job_that_failed,
    a_job_whose_runner_died_is_run_again,
    a_job_is_done_though_its_client_was_closed,
    a_job_is_marked_done_through_an_outage if has_network,
    a_job_that_is_kept_for_less_than_a_round_trip_ends if has_network,
    a_leader_stands_again_after_a_loss,
    a_candidate_outlasts_an_outage if has_network,
];

const YEAR: Duration = Duration::from_secs(366 * 86_400);

fn unwaiting() -> Options {
    Options::new().lease(seconds(300))
}

async fn succeed(_: Lease) -> Result<(), Error> {
    Ok(())
}

async fn a_job_runs_once_whatever_the_clocks(scene: Scene) {
    let ahead = scene.client().with_runtime(runtimes::an_hour_ahead());
    let clients = [scene.client(), scene.client(), ahead];
    let mut runs = 0;
    for options in [patient(), unwaiting()] {
        let once = clients
            .iter()
            .map(|it| it.once(scene.name, seconds(600), options, succeed));
        runs += join_all(once)
            .await
            .into_iter()
            .filter_map(Result::unwrap)
            .count();
    }
    assert_eq!(runs, 1);
    scene.assert_free().await;
    for (keep, options) in [(YEAR * 2, patient()), (YEAR, patient().shared())] {
        assert_fails(
            clients[0].once(scene.name, keep, options, succeed).await,
            Invalid,
        );
    }
}

async fn a_job_is_done_only_for_the_time_that_it_is_kept(scene: Scene) {
    let locks = scene.client();
    let once = || locks.once(scene.name, seconds(4), patient(), succeed);
    let started = Instant::now();
    assert!(once().await.unwrap().is_some());
    while once().await.unwrap().is_none() {
        tokio::time::sleep(seconds(1)).await;
    }
    assert!(started.elapsed() >= seconds(4));
}

async fn a_waiter_takes_over_a_job_that_failed(scene: Scene) {
    let (locks, other, name) = (scene.client(), scene.client(), scene.name);
    let (hasty, briefly) = (
        scene.tolerant_client(),
        patient().wait(Duration::from_millis(100)),
    );
    let mut waiter = None;
    let started = &mut waiter;
    let fail = |_| async move {
        assert_eq!(other.once(name, YEAR, unwaiting(), succeed).await?, None);
        assert_fails(hasty.once(name, YEAR, briefly, succeed).await, Busy);
        *started = Some(tokio::spawn(async move {
            other.once(name, YEAR, patient(), succeed).await
        }));
        Err::<(), _>(Error::outage("the job failed"))
    };
    assert_fails(locks.once(name, YEAR, unwaiting(), fail).await, Unavailable);
    assert!(waiter.unwrap().await.unwrap().unwrap().is_some());
    assert!(
        locks
            .once(name, YEAR, patient(), succeed)
            .await
            .unwrap()
            .is_none()
    );
}

async fn a_job_whose_runner_died_is_run_again(scene: Scene) {
    let locks = scene.client();
    let runner = locks.acquire_unless_done(scene.name, YEAR, brief()).await;
    drop(runner.unwrap().unwrap().detach());
    assert!(
        locks
            .once(scene.name, YEAR, patient(), succeed)
            .await
            .unwrap()
            .is_some()
    );
}

async fn a_job_is_done_though_its_client_was_closed(scene: Scene) {
    let locks = scene.client();
    let close = |lease| {
        locks.close();
        succeed(lease)
    };
    assert!(
        locks
            .once(scene.name, YEAR, patient(), close)
            .await
            .is_err()
    );
    assert!(
        scene
            .client()
            .once(scene.name, YEAR, patient(), succeed)
            .await
            .unwrap()
            .is_none()
    );
}

async fn a_job_is_marked_done_through_an_outage(scene: Scene) {
    let (locks, link) = scene.faulty_client();
    let lose_replies = |lease| {
        let is_marker = |seen: &Seen| {
            [&seen.path, &seen.body]
                .iter()
                .any(|it| it.contains("-done"))
        };
        link.0
            .iter()
            .for_each(|node| node.times(4, Fault::DropReply, is_marker));
        succeed(lease)
    };
    assert!(
        locks
            .once(scene.name, YEAR, patient(), lose_replies)
            .await
            .unwrap()
            .is_some()
    );
    link.assert_fault_happened();
    assert!(
        scene
            .client()
            .once(scene.name, YEAR, patient(), succeed)
            .await
            .unwrap()
            .is_none()
    );
}

async fn a_job_that_is_kept_for_less_than_a_round_trip_ends(scene: Scene) {
    let ((locks, link), keep) = (scene.faulty_client(), Duration::from_millis(10));
    link.always(Fault::DelayReply(keep * 10), "acquire");
    assert!(
        locks
            .once(scene.name, keep, patient(), succeed)
            .await
            .unwrap()
            .is_some()
    );
    scene.assert_free().await;
}

async fn a_leader_stands_again_after_a_loss(scene: Scene) {
    let (locks, terms) = (scene.client(), &AtomicU32::new(0));
    let term = |lease: Lease| async move {
        match terms.fetch_add(1, SeqCst) {
            0 => drop(lease.lost().await),
            _ => lease.extend(seconds(300)).await.unwrap(),
        }
        terms.load(SeqCst)
    };
    assert_eq!(locks.lead(scene.name, brief(), term).await.unwrap(), 2);
    scene.assert_free().await;
}

async fn a_candidate_outlasts_an_outage(scene: Scene) {
    let ((locks, link), name) = (scene.faulty_client(), scene.name);
    link.cut_off();
    let (elected, mut news) = mpsc::unbounded_channel();
    let term = move |lease: Lease| {
        elected.send(()).unwrap();
        async move { lease.lost().await }
    };
    let candidate = tokio::spawn(async move { locks.lead(name, patient(), term).await });
    eventually(|| link.count("acquire") > 4).await;
    link.heal();
    news.recv().await.unwrap();
    scene.assert_busy().await;
    candidate.abort();
    scene.assert_free().await;
}
