//! The task that runs a batcher's jobs, one batch at a time.

use std::collections::BTreeMap;
use std::pin::pin;

use super::queue::{Shift, Waiter};
use crate::pipeline::{Snapshot, settle};
use crate::workload::Key;
use crate::{Database, Service};

/// How long an idle batcher keeps its connection. Longer, and a shop's many keys use them all up.
const LINGER_MS: u64 = 50;
/// How often a slow batch looks whether those behind it have run out of time.
const DEADLINE_CHECK_MS: u64 = 100;

pub(super) async fn drain(mut shift: Shift, service: Service) {
    loop {
        // State is reused only between batches that follow at once. A lone write always loads, so
        // it never pays for a stale guess.
        let mut reusable = None;
        loop {
            let batch = shift.take(service.now_ms(), service.settings.work_ms);
            if batch.is_empty() {
                break;
            }
            let mut serving = pin!(serve(&service, batch, reusable));
            reusable = loop {
                let served = service.runtime.timeout(DEADLINE_CHECK_MS, &mut serving);
                match served.await {
                    Some(state) => break state,
                    None => shift.dismiss_late(service.now_ms()),
                }
            };
        }
        if let Database::Server(session) = &service.database {
            let arrival = service.runtime.timeout(LINGER_MS, shift.arrival());
            if arrival.await.is_none() {
                session.close().await;
            }
        }
        if shift.try_end() {
            return;
        }
    }
}

async fn serve(
    service: &Service,
    batch: Vec<Waiter>,
    reusable: Option<Snapshot>,
) -> Option<Snapshot> {
    let (mut own, mut onward) = (Vec::new(), BTreeMap::<Key, Vec<Waiter>>::new());
    for mut waiter in batch {
        match waiter.next_claim.take() {
            None => own.push(waiter),
            Some(key) => onward.entry(key).or_default().push(waiter),
        }
    }
    let runs = Vec::from_iter(own.iter_mut().map(|waiter| &mut waiter.run));
    let mut reusable = settle(service, runs, reusable).await;
    own.into_iter().for_each(Waiter::finish);
    for (key, waiters) in onward {
        reusable = None;
        pass_on(service, key, waiters).await;
    }
    reusable
}

async fn pass_on(service: &Service, key: Key, waiters: Vec<Waiter>) {
    let (mut jobs, mut replies) = (Vec::new(), Vec::new());
    for Waiter { mut run, reply, .. } in waiters {
        run.job.wait_ms = run.deadline_ms.saturating_sub(service.now_ms());
        jobs.push(run.job);
        replies.push(reply);
    }
    let reports = super::send(service, key, jobs).await;
    for (reply, report) in replies.into_iter().zip(reports) {
        drop(reply.send(report));
    }
}
