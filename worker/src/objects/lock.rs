//! A Durable Object for each lock name: the `durable-object` strategy and `/v1/locks`.

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::queue::{OVERDUE_MS, Operation, Outcome, SILENCE_MS};
use fencepost::store::{Attempt, Bid, Keeper, QueueHost, Waking};
use fencepost::{Error, ErrorKind, Result, Runtime};
use serde::{Deserialize, Serialize};
use worker::{DurableObject, Env, ObjectNamespace, Request, Response, State, durable_object};

use super::shelf::StoredQueue;

/// An object keeps one queue, so its keeper needs no name for it.
const NAME: &str = "";

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// One step of the queue protocol.
    Step(Operation),
    /// A whole wait, which ends with the lock or out of its queue.
    Acquire { bid: Bid, wait_ms: u64 },
    /// Releases this very grant. It leaves no tombstone, so the owner may come again at once.
    Release { owner: String, fence: u64 },
}

/// The way to the lock objects.
#[derive(Clone)]
pub struct LockObjects(pub ObjectNamespace);

impl LockObjects {
    pub async fn send(&self, name: &str, message: &Message) -> Result<Outcome> {
        super::ask(&self.0, name, message)
            .await
            .map_err(|cause| Error::new(ErrorKind::OutcomeUnknown, cause))
    }
}

impl QueueHost for LockObjects {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async { self.send(name, &Message::Step(operation)).await })
    }
}

#[durable_object(alarm)]
pub struct LockObject {
    keeper: Keeper<StoredQueue>,
    stored: StoredQueue,
    runtime: Arc<dyn Runtime>,
}

impl DurableObject for LockObject {
    fn new(state: State, _env: Env) -> Self {
        let (stored, runtime) = (StoredQueue::new(&state), fencepost::runtime::system());
        let keeper = Keeper::with_shelf(stored.clone(), runtime.clone());
        Self {
            keeper,
            stored,
            runtime,
        }
    }

    async fn fetch(&self, request: Request) -> worker::Result<Response> {
        super::answer(request, async |message| {
            self.act(message).await.map_err(thrown)
        })
        .await
    }

    async fn alarm(&self) -> worker::Result<Response> {
        self.stored
            .forget_if_idle(self.runtime.now_ms())
            .map_err(thrown)?;
        Response::empty()
    }
}

impl LockObject {
    async fn act(&self, message: Message) -> Result<Outcome> {
        match message {
            Message::Step(operation) => self.keeper.apply(NAME, operation).await,
            Message::Acquire { bid, wait_ms } => self.acquire(bid, wait_ms).await,
            Message::Release { owner, fence } => self.release(owner, fence),
        }
    }

    async fn acquire(&self, bid: Bid, wait_ms: u64) -> Result<Outcome> {
        let received_ms = self.runtime.now_ms();
        let deadline_ms = received_ms + wait_ms;
        // Often enough to be neither overdue nor silent.
        let heartbeat_ms = (bid.lease_ms / 3).clamp(OVERDUE_MS / 2, SILENCE_MS / 3);
        while let left_ms @ 1.. = deadline_ms.saturating_sub(self.runtime.now_ms()) {
            let poll = Operation::Acquire(Bid {
                enqueue: true,
                patience_ms: left_ms.min(heartbeat_ms),
                ..bid.clone()
            });
            if let Outcome::Attempt(Attempt::Granted { .. }) = self.keeper.apply(NAME, poll).await?
            {
                break;
            }
        }
        // One last step either claims the grant or leaves the queue, so none can fall in between.
        let waited_ms = self.runtime.now_ms() - received_ms;
        let mut outcome = self.keeper.step(
            NAME,
            &Operation::Acquire(Bid {
                enqueue: false,
                ..bid
            }),
        )?;
        if let Outcome::Attempt(Attempt::Granted { valid_ms, .. }) = &mut outcome {
            // The sender counts from when it sent the bid.
            *valid_ms += waited_ms;
        }
        Ok(outcome)
    }

    /// Nothing is awaited here, so the check and the release are one step.
    fn release(&self, owner: String, fence: u64) -> Result<Outcome> {
        let check = Operation::Renew {
            owner: owner.clone(),
            fence,
            lease_ms: 0,
        };
        match self.keeper.step(NAME, &check)? {
            Outcome::Held(true) => self.keeper.step(
                NAME,
                &Operation::Release {
                    owner,
                    tombstone_ms: 0,
                },
            ),
            lost => Ok(lost),
        }
    }
}

fn thrown(error: Error) -> worker::Error {
    error.to_string().into()
}
