//! A Durable Object for each lock name: the `durable-object` strategy and `/v1/locks`.

use std::collections::BTreeMap;

use fencepost::platform::BoxFuture;
use fencepost::queue::{NamedOperation, Operation, Outcome};
use fencepost::store::{LockTable, QueueHost, Waking};
use fencepost::{Error, ErrorKind, Result, runtime};
use fencepost_api::LockQueues;
use fencepost_service::LockHome;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use worker::{DurableObject, Env, ObjectNamespace, Request, Response, State, durable_object};

use super::stored_queue::StoredQueue;

/// An object keeps one queue, so its table needs no name for it.
const NAME: &str = "";

#[derive(Serialize, Deserialize)]
enum Message {
    /// One step of the queue protocol.
    Step(Operation),
    /// Several, none of which is held back.
    Steps(Vec<Operation>),
    /// Releases this very grant. It leaves no tombstone, so its key can be used again at once.
    Release { owner: String, fence: u64 },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    One(Outcome),
    Each(Vec<Outcome>),
}

/// The way to the lock objects.
pub struct LockObjects(pub ObjectNamespace);

impl LockObjects {
    async fn send<T: DeserializeOwned>(&self, name: &str, message: &Message) -> Result<T> {
        super::ask(&self.0, name, message)
            .await
            .map_err(|cause| Error::new(ErrorKind::OutcomeUnknown, cause))
    }

    /// Sends one message to each object, all at once.
    async fn send_each(&self, batch: Vec<NamedOperation>) -> Vec<Result<Outcome>> {
        let mut by_name = BTreeMap::<&str, Vec<Operation>>::new();
        for NamedOperation { name, operation } in &batch {
            by_name.entry(name).or_default().push(operation.clone());
        }
        let replies = by_name.into_iter().map(|(name, operations)| async move {
            let reply = self.send(name, &Message::Steps(operations)).await;
            (name, reply.map(Vec::into_iter))
        });
        let mut replies = BTreeMap::from_iter(join_all(replies).await);
        let outcome = |named: &NamedOperation| match replies.get_mut(&*named.name) {
            Some(Err(error)) => Some(Err(error.clone())),
            reply => reply?.as_mut().ok()?.next().map(Ok),
        };
        batch.iter().map_while(outcome).collect()
    }
}

impl QueueHost for LockObjects {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async { self.send(name, &Message::Step(operation)).await })
    }

    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(self.send_each(batch))
    }
}

impl LockQueues for LockObjects {
    fn home(&self) -> LockHome {
        LockHome::Objects
    }

    fn release_grant<'a>(
        &'a self,
        name: &'a str,
        owner: String,
        fence: u64,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move { self.send(name, &Message::Release { owner, fence }).await })
    }
}

#[durable_object(alarm)]
pub struct LockObject {
    table: LockTable<StoredQueue>,
}

impl DurableObject for LockObject {
    fn new(state: State, _env: Env) -> Self {
        let table = LockTable::with_storage(StoredQueue::new(&state), runtime::system());
        Self { table }
    }

    async fn fetch(&self, request: Request) -> worker::Result<Response> {
        super::answer(request, async |message| {
            self.act(message).await.map_err(thrown)
        })
        .await
    }

    async fn alarm(&self) -> worker::Result<Response> {
        let now_ms = runtime::system().now_ms();
        (self.table.storage().forget_if_idle(now_ms)).map_err(thrown)?;
        Response::empty()
    }
}

impl LockObject {
    async fn act(&self, message: Message) -> Result<Answer> {
        Ok(match message {
            Message::Step(operation) => Answer::One(self.table.apply(NAME, operation).await?),
            Message::Release { owner, fence } => Answer::One(self.release(owner, fence)?),
            Message::Steps(operations) => {
                let step = |operation| self.table.step(NAME, operation);
                Answer::Each(operations.iter().map(step).collect::<Result<_>>()?)
            }
        })
    }

    /// Nothing is awaited here, so the check and the release are one step.
    fn release(&self, owner: String, fence: u64) -> Result<Outcome> {
        let check = Operation::Renew {
            owner: owner.clone(),
            fence,
            lease_ms: 0,
        };
        match self.table.step(NAME, &check)? {
            Outcome::Held(true) => self.table.step(NAME, &Operation::release(owner, 0)),
            lost => Ok(lost),
        }
    }
}

fn thrown(error: Error) -> worker::Error {
    error.to_string().into()
}
