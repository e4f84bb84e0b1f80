//! `batched`: a lane gathers the writes that are waiting, whatever their keys, and commits them
//! together on one connection. Nobody is answered before that commit.
//!
//! A database's cost is in its commits far more than in its rows, so a lane is as good for a thousand
//! keys as for one. No lane waits for another, and none keeps anything that a restart could lose.
//! Lanes that share keys are kept right by the guard, like any two writers.

mod contention;
mod queue;
mod readers;

use std::pin::pin;
use std::sync::{Arc, Mutex};

use fencepost::Notify;
use fencepost::platform::lock;

use self::contention::Contention;
use self::queue::Queue;
pub(crate) use self::readers::Readers;
use crate::pipeline::{Pending, Pipeline};
use crate::settings::Tenant;
use crate::value::Result;

/// How often a slow batch looks whether those behind it have run out of time.
const DEADLINE_CHECK_MS: u64 = 100;

/// How long an idle connection is kept. Sandboxes are many, and would use up a server's.
fn linger_ms(tenant: &Tenant) -> u64 {
    if tenant.is_sandbox() { 50 } else { 5000 }
}

#[derive(Default)]
pub(crate) struct Lane {
    /// There is a queue as long as a task drains it.
    queue: Mutex<Option<Queue>>,
    arrivals: Notify,
}

impl Lane {
    /// If the lane is idle, `open` gives the pipeline to run on, and the most writes in a batch.
    pub fn submit(
        self: &Arc<Self>,
        write: Pending,
        open: impl FnOnce() -> Result<(Pipeline, usize)>,
    ) {
        let mut queue = lock(&self.queue);
        let is_idle = queue.is_none();
        match is_idle.then(open).transpose() {
            Err(error) => write.finish(Err(error.into())),
            Ok(opened) => {
                queue.get_or_insert_default().push(write);
                drop(queue);
                self.arrivals.notify_waiters();
                if let Some((pipeline, most_writes)) = opened {
                    let (drain, runtime) = (Drain(Some(self.clone())), pipeline.runtime.clone());
                    runtime.spawn(Box::pin(drain.run(pipeline, most_writes)));
                }
            }
        }
    }

    fn with_queue<T>(&self, act: impl FnOnce(&mut Queue) -> T) -> T {
        act(lock(&self.queue).get_or_insert_default())
    }

    async fn commit(&self, pipeline: &Pipeline, writes: Vec<Pending>, contention: &Contention) {
        let (runtime, mut running) = (&pipeline.runtime, pin!(pipeline.run(writes, contention)));
        while (runtime.timeout(DEADLINE_CHECK_MS, &mut running).await).is_none() {
            self.with_queue(|queue| queue.dismiss_late(runtime.now_ms()));
        }
    }
}

/// The task that runs a lane's batches, one at a time.
struct Drain(Option<Arc<Lane>>);

impl Drain {
    async fn run(mut self, pipeline: Pipeline, most_writes: usize) {
        let (runtime, contention) = (&pipeline.runtime, Contention::default());
        while let Some(lane) = self.0.clone() {
            let writes = lane.with_queue(|queue| queue.take(most_writes, runtime.now_ms()));
            if !writes.is_empty() {
                lane.commit(&pipeline, writes, &contention).await;
                continue;
            }
            if pipeline.database.session.is_some() {
                let has_write = || lane.with_queue(|queue| (!queue.is_empty()).then_some(()));
                let arrival = lane.arrivals.until(has_write);
                if (runtime.timeout(linger_ms(&pipeline.tenant), arrival).await).is_none() {
                    pipeline.database.close().await;
                }
            }
            if lock(&lane.queue)
                .take_if(|queue| queue.is_empty())
                .is_some()
            {
                self.0 = None;
            }
        }
    }
}

impl Drop for Drain {
    /// If the task was cancelled, those who wait get no outcome, and send their writes again.
    fn drop(&mut self) {
        if let Some(lane) = &self.0 {
            *lock(&lane.queue) = None;
        }
    }
}
