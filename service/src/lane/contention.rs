//! How a lane meets other writers of its keys. All of its keys wait while it does, so it waits little.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;

use crate::pipeline::{Attempt, Batch, Exclusion, Fault, versions};
use crate::strategy::sessions::under_row_locks;

/// How long a conflict, or a row that stayed locked, changes what the lane does.
const MEMORY_MS: u64 = 1000;
/// Longer than another lane's batch takes. MySQL rounds a commit's wait up to a second.
const LONGEST_LOCK_WAIT_MS: u64 = 500;
/// After this many, one contested key may be failing all the others.
const MOST_CONFLICTS: u32 = 4;

#[derive(Default)]
pub(super) struct Contention {
    /// Until then, it locks its rows before it loads. Left to race, two busy lanes would waste half
    /// their commits, and the one with longer batches would starve.
    locks_until_ms: AtomicU64,
    /// Until then, it first sends back the writes whose rows are locked, since their holder has stalled.
    skips_until_ms: AtomicU64,
}

impl Contention {
    async fn run(&self, batch: &mut Batch) -> Attempt {
        let (database, now_ms) = (batch.pipeline.database.clone(), batch.now_ms());
        let has_rows = |batch: &Batch| database.session.is_some() && !batch.keys.is_empty();
        if has_rows(batch) && now_ms < self.skips_until_ms.load(Relaxed) {
            // A server that is too old to tell has its batches split instead.
            let locked = versions::locked(&*database.sql, batch.pipeline.scope(), &batch.keys);
            if let Some(locked) = locked.await.ok().filter(|locked| !locked.is_empty()) {
                self.skips_until_ms.store(now_ms + MEMORY_MS, Relaxed);
                batch.send_round(&locked);
            }
        }
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        if has_rows(batch) && now_ms < self.locks_until_ms.load(Relaxed) {
            database.set_deadline(batch.now_ms() + LONGEST_LOCK_WAIT_MS);
            return under_row_locks(batch).await;
        }
        let commit = batch.decide(&*database.sql).await?;
        database.set_deadline(batch.now_ms() + LONGEST_LOCK_WAIT_MS);
        batch.commit(&*database.sql, commit).await
    }
}

impl Exclusion for Contention {
    fn attempt<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Attempt> {
        Box::pin(async move {
            let attempt = self.run(batch).await;
            let until_ms = match attempt {
                Err(Fault::Conflict | Fault::Deadlock(_)) => &self.locks_until_ms,
                Err(Fault::Locked) => &self.skips_until_ms,
                _ => return attempt,
            };
            until_ms.store(batch.now_ms() + MEMORY_MS, Relaxed);
            attempt
        })
    }

    fn longest_pause_ms(&self, conflicts: u32, _: u64) -> Option<u64> {
        (conflicts < MOST_CONFLICTS).then_some(0)
    }
}
