//! `batched`: each key has one batcher, which decides the commands that are waiting in order and
//! commits them together. Nobody is answered before that commit.
//!
//! A job visits the batchers of its claims in sorted order. Each but the last passes it on and
//! commits nothing until it is answered, so the batchers act as locks that cannot deadlock.

mod drain;
mod queue;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::queue::Queue;
use crate::pipeline::{Job, Report, Verdict};
use crate::workload::Key;
use crate::{Result, Service, Settings, Span, Step, Tenant};

/// How long past a job's deadline its batch may still be running.
const REPLY_GRACE_MS: u64 = 20_000;

/// Jobs for the batcher of one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    tenant: Tenant,
    settings: Settings,
    key: Key,
    jobs: Vec<Job>,
}

/// What came of each job of a [`Parcel`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt(Vec<Report>);

impl Parcel {
    /// The name of the batcher that it is for.
    pub fn address(&self) -> String {
        self.key.of(&self.tenant)
    }
}

/// The batcher of one [`Parcel::address`]. It keeps nothing that a restart could lose.
#[derive(Default)]
pub struct Batcher {
    queue: Arc<Queue>,
}

impl Batcher {
    /// Runs the parcel's jobs with the others that are waiting. If the batcher was idle, `connect`
    /// gives the service to run them on, whose session the batcher closes when it is idle again.
    pub async fn submit(
        &self,
        parcel: Parcel,
        connect: impl FnOnce(&Tenant, &Settings) -> Result<Service>,
    ) -> Receipt {
        let (replies, idle) = self.queue.join(parcel, connect);
        if let Some(service) = idle {
            let runtime = service.runtime.clone();
            runtime.spawn(Box::pin(drain::drain(self.queue.shift(), service)));
        }
        let mut reports = Vec::new();
        for reply in replies {
            reports.extend(reply.await.ok());
        }
        Receipt(reports)
    }
}

/// Runs `job` through the batcher of its first claim.
pub(crate) async fn ask(service: &Service, job: Job) -> Report {
    let start_ms = service.now_ms();
    let key = job.claims.first().cloned().expect("the job has a claim");
    let mut report = send(service, key, vec![job]).await.swap_remove(0);
    let trace = &mut report.trace;
    let served_ms = trace.spans.first().map(|span| span.start_ms);
    let wait = Span {
        name: Step::Wait,
        start_ms,
        // The batcher may be on another machine, with another clock.
        end_ms: served_ms.unwrap_or_else(|| service.now_ms()).max(start_ms),
    };
    trace.spans.insert(0, wait);
    report
}

/// One report for each of `jobs`.
async fn send(service: &Service, key: Key, jobs: Vec<Job>) -> Vec<Report> {
    let limit_ms = jobs.iter().map(|job| job.wait_ms).max().unwrap_or(0) + REPLY_GRACE_MS;
    let parcel = Parcel {
        tenant: service.tenant.clone(),
        settings: service.settings,
        key,
        jobs,
    };
    let sent = service.backends.send(&parcel);
    let receipt = service.runtime.timeout(limit_ms, sent).await;
    let unanswered = |cause: &str| {
        let report = |job| Report::unrun(job, Verdict::Unanswered(cause.into()));
        parcel.jobs.iter().map(report).collect()
    };
    let mut reports: Vec<Report> = match receipt {
        Some(Ok(Receipt(reports))) if reports.len() == parcel.jobs.len() => reports,
        Some(Ok(_)) => unanswered("the batcher stopped"),
        Some(Err(cause)) => unanswered(&cause),
        None => unanswered("the batcher did not answer in time"),
    };
    for report in &mut reports {
        report.trace.store_calls += 1;
    }
    reports
}
