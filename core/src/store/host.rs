use super::{Attempt, Bid, Capabilities, Status, Store, Wakeup, Waking};
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};
use crate::queue::{Operation, Outcome};
use crate::{Error, Result};

/// A place that runs the [queue](crate::queue) of each name. Every such place is a [`Store`].
pub trait QueueHost: MaybeSend + MaybeSync {
    /// How a waiter learns that its turn has come.
    fn waking(&self) -> Waking;

    /// Applies one operation atomically.
    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>>;

    /// Becomes [`Store::wakeups`].
    fn handoffs(&self, _owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        None
    }

    /// Becomes [`Store::close`].
    fn disconnect(&self) {}
}

impl<H: QueueHost> Store for H {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            queue: true,
            waking: self.waking(),
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        attempt(self.apply(name, Operation::Acquire(bid.clone())))
    }

    fn renew<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        fence: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>> {
        let operation = Operation::Renew {
            owner: bid.owner.clone(),
            fence: fence.unwrap_or_default(),
            lease_ms: bid.lease_ms,
        };
        held(self.apply(name, operation))
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        tombstone_ms: u64,
    ) -> BoxFuture<'a, Result<bool>> {
        let operation = Operation::Release {
            owner: bid.owner.clone(),
            tombstone_ms,
        };
        held(self.apply(name, operation))
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        status(self.apply(name, Operation::Inspect))
    }

    fn wakeups(&self, _name: &str, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        self.handoffs(owner)
    }

    fn close(&self) {
        self.disconnect();
    }
}

type Pending<'a, T> = BoxFuture<'a, Result<T>>;

fn attempt(outcome: Pending<Outcome>) -> Pending<Attempt> {
    Box::pin(async {
        match outcome.await? {
            Outcome::Attempt(attempt) => Ok(attempt),
            _ => Err(mismatch()),
        }
    })
}

fn held(outcome: Pending<Outcome>) -> Pending<bool> {
    Box::pin(async {
        match outcome.await? {
            Outcome::Held(held) => Ok(held),
            _ => Err(mismatch()),
        }
    })
}

fn status(outcome: Pending<Outcome>) -> Pending<Status> {
    Box::pin(async {
        match outcome.await? {
            Outcome::Status(status) => Ok(status),
            _ => Err(mismatch()),
        }
    })
}

fn mismatch() -> Error {
    Error::unreadable("it answers another operation")
}
