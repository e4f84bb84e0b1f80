use super::{Attempt, Bid, Capabilities, Release, Renewal, Status, Store, Wakeup, Waking};
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};
use crate::queue::{NamedOperation, Operation, Outcome};
use crate::{Error, Result};

/// A place that runs the [queue](crate::queue) of each name. Every such place is a [`Store`].
pub trait QueueHost: MaybeSend + MaybeSync {
    /// How a waiter learns that its turn has come.
    fn waking(&self) -> Waking;

    /// Applies one operation atomically.
    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>>;

    /// Applies operations that have no patience, those of one name in order. A host across a
    /// network sends them in one request.
    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(async move {
            let mut outcomes = Vec::new();
            for NamedOperation { name, operation } in batch {
                outcomes.push(self.apply(&name, operation).await);
            }
            outcomes
        })
    }

    /// Becomes [`Store::list`].
    fn names_in_use<'a>(&'a self, _prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        None
    }

    /// Becomes [`Store::wakeups`].
    fn handoffs(&self, _owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        None
    }
}

impl<H: QueueHost> Store for H {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            queue: true,
            waking: self.waking(),
            nodes: 1,
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        attempt(self.apply(name, Operation::Acquire(bid.clone())))
    }

    fn acquire_each<'a>(
        &'a self,
        name: &'a str,
        bids: &'a [Bid],
    ) -> BoxFuture<'a, Vec<Result<Attempt>>> {
        each(self.apply_each(acquires(name, bids)), as_attempt)
    }

    fn renew<'a>(&'a self, renewals: &'a [Renewal]) -> BoxFuture<'a, Vec<Result<bool>>> {
        each(
            self.apply_each(renewals.iter().map(renew).collect()),
            is_held,
        )
    }

    fn transfer<'a>(
        &'a self,
        grant: &'a Renewal,
        successor: &'a str,
    ) -> BoxFuture<'a, Result<bool>> {
        let operation = Operation::Transfer {
            owner: grant.owner.clone(),
            successor: successor.into(),
            fence: grant.fence.unwrap_or_default(),
            lease_ms: grant.lease_ms,
        };
        held(self.apply(&grant.name, operation))
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        release: Release,
    ) -> BoxFuture<'a, Result<bool>> {
        let operation = Operation::Release {
            owner: bid.owner.clone(),
            tombstone_ms: release.tombstone_ms,
            is_resend: release.is_resend,
            used_fence: release.used_fence,
        };
        held(self.apply(name, operation))
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        status(self.apply(name, Operation::Inspect))
    }

    fn list<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        self.names_in_use(prefix)
    }

    fn wakeups(&self, _name: &str, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        self.handoffs(owner)
    }
}

// These are not generic, so that their code exists once.
type Pending<'a, T> = BoxFuture<'a, Result<T>>;

fn acquires(name: &str, bids: &[Bid]) -> Vec<NamedOperation> {
    let acquire = |bid: &Bid| NamedOperation {
        name: name.into(),
        operation: Operation::Acquire(bid.clone()),
    };
    bids.iter().map(acquire).collect()
}

fn renew(renewal: &Renewal) -> NamedOperation {
    NamedOperation {
        name: renewal.name.clone(),
        operation: Operation::Renew {
            owner: renewal.owner.clone(),
            fence: renewal.fence.unwrap_or_default(),
            lease_ms: renewal.lease_ms,
        },
    }
}

fn attempt(outcome: Pending<Outcome>) -> Pending<Attempt> {
    Box::pin(async { as_attempt(outcome.await) })
}

fn held(outcome: Pending<Outcome>) -> Pending<bool> {
    Box::pin(async { is_held(outcome.await) })
}

fn each<'a, T: 'a>(
    outcomes: BoxFuture<'a, Vec<Result<Outcome>>>,
    read: fn(Result<Outcome>) -> Result<T>,
) -> BoxFuture<'a, Vec<Result<T>>> {
    Box::pin(async move { outcomes.await.into_iter().map(read).collect() })
}

fn as_attempt(outcome: Result<Outcome>) -> Result<Attempt> {
    match outcome? {
        Outcome::Attempt(attempt) => Ok(attempt),
        _ => Err(mismatch()),
    }
}

fn is_held(outcome: Result<Outcome>) -> Result<bool> {
    match outcome? {
        Outcome::Held(held) => Ok(held),
        _ => Err(mismatch()),
    }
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
