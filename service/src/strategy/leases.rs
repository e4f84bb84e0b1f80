//! Locks that are kept outside the database's transactions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fencepost::{ErrorKind, Guard, Lease, Options};

use super::{LockStore, Locking, lock_names};
use crate::observer::{Event, Step};
use crate::pipeline::Batch;
use crate::value::{Code, Error, Result};

impl Locking {
    pub async fn acquire(&self, batch: &Batch, store: LockStore) -> Result<Guard> {
        loop {
            if let Some(guard) = self.try_acquire(batch, store).await? {
                return Ok(guard);
            }
        }
    }

    /// `None` if one name's lease ran out during the wait for the next, and there is time to start over.
    async fn try_acquire(&self, batch: &Batch, store: LockStore) -> Result<Option<Guard>> {
        let start_ms = batch.now_ms();
        let wait = Duration::from_millis(batch.deadline_ms().saturating_sub(start_ms));
        let mut options = Options::new().wait(wait);
        if let Some(lease_ms) = self.settings.lease_ms {
            options = options.lease(Duration::from_millis(lease_ms));
        }
        let (locks, mut names) = (self.stores.locks(store)?, lock_names(batch));
        if let Some(budget) = self.settings.call_budget {
            let left = budget.saturating_sub(self.spent_calls.load(Relaxed));
            let affordable = (left / locks.calls_per_attempt()) as usize;
            if affordable == 0 && left < budget {
                return Err(spent_its_share());
            }
            // The versions guard the keys that go without a lock.
            names.truncate(affordable.max(1));
            options = options.call_budget(left);
        }
        let least_calls = names.len() as u32 * locks.calls_per_attempt();
        let guard = locks.acquire(names, options).await;
        batch.note(Event::Ended(Step::Wait, start_ms));
        let has_time = batch.now_ms() < batch.deadline_ms();
        guard.map(Some).or_else(|error| match error.kind() {
            ErrorKind::Busy if has_time => Err(spent_its_share()),
            ErrorKind::Lost if has_time => {
                self.spent_calls.fetch_add(least_calls, Relaxed);
                Ok(None)
            }
            _ => Err(error.into()),
        })
    }

    pub async fn release(&self, batch: &Batch, guard: Guard) {
        let (lease, start_ms) = (Lease::clone(&guard), batch.now_ms());
        // A lease that was lost changes nothing now: the commit has been judged by its versions.
        drop(guard.release().await);
        self.spent_calls.fetch_add(lease.store_calls(), Relaxed);
        batch.note(Event::Ended(Step::Release, start_ms));
        batch.note(Event::StoreCalls(lease.store_calls()));
    }
}

fn spent_its_share() -> Error {
    Error::new(
        Code::Busy,
        "other writes kept the same keys busy until waiting had spent its share of \
         SUBREQUEST_LIMIT; nothing was written",
    )
}
