//! The jobs that wait at a batcher.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use fencepost::platform::lock;
use fencepost::{Bell, Runtime};
use futures_channel::oneshot::{Receiver, Sender, channel};

use super::Parcel;
use crate::pipeline::{Report, Run, Verdict};
use crate::workload::Key;
use crate::{Code, Error, Result, Service, Settings, Tenant};

/// Bounds the memory of a batcher whose database is slower than its callers.
const MOST_WAITING: usize = 10_000;
const MOST_JOBS_A_BATCH: usize = 250;
const MOST_KEYS_A_BATCH: usize = 1000;
/// Nobody is answered before the last of a batch has done its work.
const MOST_WORK_A_BATCH_MS: u64 = 1000;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    arrivals: Bell,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiter>,
    /// The runtime of the task that drains the queue, while there is one.
    drainer: Option<Arc<dyn Runtime>>,
    is_in_batch: bool,
}

pub(super) struct Waiter {
    pub run: Run,
    /// The claim whose batcher comes after this one.
    pub next_claim: Option<Key>,
    pub reply: Sender<Report>,
    /// Whether it found a batch running. If not, it gets a try even with no time to wait.
    is_delayed: bool,
}

impl Waiter {
    pub fn finish(self) {
        drop(self.reply.send(self.run.into_report()));
    }

    fn is_late(&self, now_ms: u64) -> bool {
        self.is_delayed && now_ms > self.run.deadline_ms
    }
}

impl Queue {
    /// Adds the parcel's jobs. If nobody drains the queue, the caller must, on the service returned.
    pub fn join(
        &self,
        parcel: Parcel,
        connect: impl FnOnce(&Tenant, &Settings) -> Result<Service>,
    ) -> (Vec<Receiver<Report>>, Option<Service>) {
        let mut state = lock(&self.state);
        let mut idle = None;
        let runtime = match &state.drainer {
            Some(_) if state.waiting.len() >= MOST_WAITING => Err(Error::new(
                Code::Busy,
                format!("{MOST_WAITING} writes wait for this key already; nothing was written"),
            )),
            Some(runtime) => Ok(runtime.clone()),
            None => connect(&parcel.tenant, &parcel.settings).map(|service| {
                let runtime = idle.insert(service).runtime.clone();
                state.drainer.insert(runtime).clone()
            }),
        };
        let replies = state.enqueue(parcel, runtime.map(|runtime| runtime.now_ms()));
        drop(state);
        self.arrivals.ring();
        (replies, idle)
    }

    /// The right to take jobs, for the caller to whom [`join`](Self::join) gave a service.
    pub fn shift(self: &Arc<Self>) -> Shift {
        Shift {
            queue: self.clone(),
            has_ended: false,
        }
    }
}

impl State {
    fn enqueue(&mut self, parcel: Parcel, arrival_ms: Result<u64>) -> Vec<Receiver<Report>> {
        let mut replies = Vec::new();
        for job in parcel.jobs {
            let (reply, receiver) = channel();
            replies.push(receiver);
            match &arrival_ms {
                Ok(now_ms) => self.waiting.push_back(Waiter {
                    next_claim: job.claims.iter().find(|key| **key > parcel.key).cloned(),
                    run: Run::new(job, *now_ms),
                    reply,
                    is_delayed: self.is_in_batch,
                }),
                Err(error) => {
                    drop(reply.send(Report::unrun(&job, Verdict::Refused(error.clone()))))
                }
            }
        }
        replies
    }
}

/// The time during which one task drains the queue.
pub(super) struct Shift {
    queue: Arc<Queue>,
    has_ended: bool,
}

impl Shift {
    /// The next batch, in order of arrival. Those whose time has run out are told so.
    pub fn take(&self, now_ms: u64, work_ms: u64) -> Vec<Waiter> {
        let most_jobs = (MOST_WORK_A_BATCH_MS / work_ms.max(1)) as usize;
        let most_jobs = most_jobs.clamp(1, MOST_JOBS_A_BATCH);
        let mut state = lock(&self.queue.state);
        let (mut batch, mut keys) = (Vec::new(), 0);
        while let Some(waiter) = state.waiting.pop_front() {
            if waiter.is_late(now_ms) {
                waiter.finish();
                continue;
            }
            keys += waiter.run.keys.len();
            if batch.len() == most_jobs || (keys > MOST_KEYS_A_BATCH && !batch.is_empty()) {
                state.waiting.push_front(waiter);
                break;
            }
            batch.push(waiter);
        }
        state.is_in_batch = !batch.is_empty();
        batch
    }

    /// Tells those whose time has run out, who would otherwise wait for the batch that is running.
    pub fn dismiss_late(&self, now_ms: u64) {
        let mut state = lock(&self.queue.state);
        for waiter in std::mem::take(&mut state.waiting) {
            if waiter.is_late(now_ms) {
                waiter.finish();
            } else {
                state.waiting.push_back(waiter);
            }
        }
    }

    /// Waits until a job does.
    pub async fn arrival(&self) {
        let has_waiter = || lock(&self.queue.state).waiting.front().map(drop);
        self.queue.arrivals.until(has_waiter).await;
    }

    /// Ends the shift, unless a job waits.
    pub fn try_end(&mut self) -> bool {
        let mut state = lock(&self.queue.state);
        self.has_ended = state.waiting.is_empty();
        if self.has_ended {
            *state = State::default();
        }
        self.has_ended
    }
}

impl Drop for Shift {
    /// If the task was cancelled, those who wait get no report, and send their jobs again.
    fn drop(&mut self) {
        if !self.has_ended {
            *lock(&self.queue.state) = State::default();
        }
    }
}
