use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Attempt, QueueHost, Waking};
use crate::mail::Mail;
use crate::platform::{BoxFuture, MaybeSend, lock};
use crate::queue::{Handoff, Operation, Outcome, Queue};
use crate::{Result, Runtime, runtime};

/// Synchronous storage for queues, such as a Durable Object's.
pub trait Shelf: MaybeSend {
    /// The queue that was last saved under `name`, or an empty one.
    fn load(&mut self, name: &str) -> Result<Queue>;

    /// Keeps `queue` at least until [`Queue::idle_at_ms`].
    fn save(&mut self, name: &str, queue: Queue, now_ms: u64) -> Result<()>;
}

/// Runs queues in this process, on the runtime's clock, and answers waiters by long polling.
pub struct Keeper<S> {
    shelf: Mutex<S>,
    handoffs: Arc<Mail<Handoff>>,
    runtime: Arc<dyn Runtime>,
}

impl<S: Shelf> Keeper<S> {
    /// A keeper of the queues on `shelf`.
    pub fn with_shelf(shelf: S, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            shelf: Mutex::new(shelf),
            handoffs: Arc::default(),
            runtime,
        }
    }

    /// Applies an operation at once, whatever its patience.
    pub fn step(&self, name: &str, operation: &Operation) -> Result<Outcome> {
        let mut shelf = lock(&self.shelf);
        let now_ms = self.runtime.now_ms();
        let before = shelf.load(name)?;
        let mut queue = before.clone();
        let (outcome, handoffs) = queue.apply(operation, now_ms * 1000);
        if queue != before {
            shelf.save(name, queue, now_ms)?;
        }
        for handoff in handoffs {
            self.handoffs.send(&address(name, &handoff.owner), &handoff);
        }
        Ok(outcome)
    }

    async fn long_poll(&self, name: &str, operation: Operation) -> Result<Outcome> {
        let bid = match &operation {
            Operation::Acquire(bid) if bid.enqueue && bid.patience_ms > 0 => bid,
            _ => return self.step(name, &operation),
        };
        let inbox = self.handoffs.open(&address(name, &bid.owner));
        let received_ms = self.runtime.now_ms();
        let outcome = self.step(name, &operation)?;
        let Outcome::Attempt(Attempt::Wait(hint)) = outcome else {
            return Ok(outcome);
        };
        // No timer ends a lease here: the waiter's next acquire finds that it has run out.
        let patience_ms = bid.patience_ms.min(hint.expires_in_ms.unwrap_or(u64::MAX));
        Ok(
            match self.runtime.timeout(patience_ms, inbox.next()).await {
                Some(handoff) => Outcome::Attempt(Attempt::Granted {
                    fence: Some(handoff.fence),
                    valid_ms: handoff.expires_at_ms.saturating_sub(received_ms),
                }),
                None => outcome,
            },
        )
    }
}

fn address(name: &str, owner: &str) -> String {
    format!("{name}\n{owner}")
}

impl<S: Shelf> QueueHost for Keeper<S> {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.long_poll(name, operation))
    }
}

/// Locks that exclude within one process only: for tests, and for programs with one instance.
pub type Memory = Keeper<MemoryShelf>;

impl Memory {
    /// An empty store.
    pub fn new() -> Self {
        Self::with_shelf(MemoryShelf::default(), runtime::system())
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

/// The storage of [`Memory`]. It keeps only names that are in use.
#[derive(Default)]
pub struct MemoryShelf {
    queues: BTreeMap<String, Queue>,
    /// What is left of the queues that were dropped: the greatest of their fences.
    blank: Queue,
    sweep_at_len: usize,
}

impl Shelf for MemoryShelf {
    fn load(&mut self, name: &str) -> Result<Queue> {
        Ok(self.queues.get(name).unwrap_or(&self.blank).clone())
    }

    fn save(&mut self, name: &str, queue: Queue, now_ms: u64) -> Result<()> {
        self.queues.insert(name.into(), queue);
        if self.queues.len() >= self.sweep_at_len {
            // Tombstones can go too: within a process, no request arrives late.
            self.queues.retain(|_, queue| {
                self.blank.raise_fence_to(queue);
                queue.in_use_until_ms() > now_ms
            });
            self.sweep_at_len = self.queues.len() * 2 + 64;
        }
        Ok(())
    }
}
