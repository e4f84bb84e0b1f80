//! Queues that run in this process: those of [`Memory`](super::Memory), and of a Durable Object.

use std::sync::{Arc, Mutex, MutexGuard};

use super::listeners::Listeners;
use super::{Attempt, Hint, QueueHost, Wakeup, Waking};
use crate::platform::{BoxFuture, MaybeSend, lock};
use crate::queue::{Operation, Outcome, Queue};
use crate::{Result, Runtime};

/// Synchronous storage for queues.
pub trait QueueStorage: MaybeSend {
    /// The queue of `name`, which is empty at first.
    fn open(&mut self, name: &str) -> Result<&mut Queue>;

    /// Keeps that queue's header and these owners' records, at least until [`Queue::idle_at_ms`].
    fn save(&mut self, name: &str, changed: &[String], now_ms: u64) -> Result<()>;

    /// The names that are in use, sorted, if it keeps them.
    fn names_in_use(&self, _now_ms: u64) -> Option<Vec<String>> {
        None
    }
}

/// Runs queues on the runtime's clock, and answers waiters by long polling.
pub struct LockTable<S> {
    storage: Mutex<S>,
    waiters: Arc<Listeners>,
    runtime: Arc<dyn Runtime>,
}

impl<S: QueueStorage> LockTable<S> {
    /// A table of the queues in `storage`.
    #[doc(hidden)]
    pub fn with_storage(storage: S, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            storage: Mutex::new(storage),
            waiters: Arc::default(),
            runtime,
        }
    }

    /// The storage, between two steps.
    #[doc(hidden)]
    pub fn storage(&self) -> MutexGuard<'_, S> {
        lock(&self.storage)
    }

    /// Applies an operation at once, whatever its patience.
    #[doc(hidden)]
    pub fn step(&self, name: &str, operation: &Operation) -> Result<Outcome> {
        let mut storage = self.storage();
        let now_ms = self.runtime.now_ms();
        let applied = storage.open(name)?.apply(operation, now_ms * 1000);
        storage.save(name, &applied.changed, now_ms)?;
        for handoff in &applied.handoffs {
            self.waiters
                .wake(&address(name, &handoff.owner), handoff.into());
        }
        Ok(applied.outcome)
    }

    async fn long_poll(&self, name: &str, operation: Operation) -> Result<Outcome> {
        let bid = match &operation {
            Operation::Acquire(bid) if bid.enqueue && bid.patience_ms > 0 => bid,
            _ => return self.step(name, &operation),
        };
        let listener = self.waiters.listen(address(name, &bid.owner));
        let received_ms = self.runtime.now_ms();
        let hint = match self.step(name, &operation)? {
            Outcome::Attempt(Attempt::Wait(hint)) if !hint.is_full && !hint.was_robbed => hint,
            outcome => return Ok(outcome),
        };
        // No timer ends a lease here: the waiter's next acquire finds that it has run out.
        let patience_ms = bid.patience_ms.min(hint.expires_in_ms.unwrap_or(u64::MAX));
        let wakeup = self.runtime.timeout(patience_ms, listener.next()).await;
        let Some(Wakeup::Granted {
            fence,
            expires_at_ms,
        }) = wakeup
        else {
            return Ok(Outcome::Attempt(Attempt::Wait(hint)));
        };
        let valid_ms = expires_at_ms.saturating_sub(received_ms);
        Ok(Outcome::Attempt(if valid_ms >= bid.lease_ms {
            let fence = Some(fence);
            Attempt::Granted { fence, valid_ms }
        } else {
            // It is only an offer. The waiter may have died during this poll, so it must ask itself.
            Attempt::Wait(Hint {
                ahead: Some(0),
                expires_in_ms: Some(0),
                ..hint
            })
        }))
    }
}

fn address(name: &str, owner: &str) -> String {
    format!("{name}\n{owner}")
}

impl<S: QueueStorage> QueueHost for LockTable<S> {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.long_poll(name, operation))
    }

    fn names_in_use<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        let mut names = self.storage().names_in_use(self.runtime.now_ms())?;
        names.retain(|name| name.starts_with(prefix));
        Some(Box::pin(std::future::ready(Ok(names))))
    }
}
