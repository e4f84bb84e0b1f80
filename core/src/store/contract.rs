//! What the client asks of a store.

use super::{Attempt, Bid, Status};
use crate::Result;
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};
use crate::queue::Handoff;

/// The atomic steps of a lock. Each must be safe to repeat, since a reply can be lost after the
/// store has acted, and only the store's clock may end a lease.
pub trait Store: MaybeSend + MaybeSync {
    /// What this store offers.
    fn capabilities(&self) -> Capabilities;

    /// Grants the lock, or says how to wait for it.
    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>>;

    /// Makes bids that have no patience, in order. A store with a queue sends them in one request.
    fn acquire_each<'a>(
        &'a self,
        name: &'a str,
        bids: &'a [Bid],
    ) -> BoxFuture<'a, Vec<Result<Attempt>>> {
        Box::pin(async move {
            let mut attempts = Vec::new();
            for bid in bids {
                attempts.push(self.acquire(name, bid).await);
            }
            attempts
        })
    }

    /// Renews grants together, and tells of each whether it still stood.
    fn renew<'a>(&'a self, renewals: &'a [Renewal]) -> BoxFuture<'a, Vec<Result<bool>>>;

    /// Renews a grant and makes it `successor`'s. False if it has ended, or gone to another.
    fn transfer<'a>(
        &'a self,
        grant: &'a Renewal,
        successor: &'a str,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Gives up the lock or the place in its queue. True if the owner held the lock.
    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        release: Release,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Reports who holds the lock and how many wait.
    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>>;

    /// The names with this prefix that are in use, sorted, if this store can tell.
    fn list<'a>(&'a self, _prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        None
    }

    /// News for one waiter, any of which may be lost. The client asks for the stream before its
    /// first acquire and polls it only after a miss, so it should connect when first polled.
    fn wakeups(&self, _name: &str, _owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        None
    }
}

/// What a [`Store`] offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether it keeps a queue. Fairness, shared mode, permits and steal need one.
    pub queue: bool,
    /// How a waiter learns that its turn has come.
    pub waking: Waking,
    /// How many servers each step is sent to.
    pub nodes: u32,
}

impl Capabilities {
    /// The most requests that one attempt takes. Where nodes can disagree, it may have to be undone.
    pub fn calls_per_attempt(self) -> u32 {
        match self.nodes {
            1 => 1,
            nodes => 2 * nodes,
        }
    }
}

/// How a waiter learns that its turn has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waking {
    /// By asking again.
    Poll,
    /// From [`Store::wakeups`], with slow polls as a safety net.
    Push,
    /// The store holds an acquire's reply back for up to [`Bid::patience_ms`].
    LongPoll,
}

/// A grant, and the least time that it is to have left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renewal {
    /// The lock's name.
    pub name: String,
    /// Who holds it.
    pub owner: String,
    /// The round of the bid that won.
    pub round: u32,
    /// The grant's fence.
    pub fence: Option<u64>,
    /// Counted from now.
    pub lease_ms: u64,
}

/// How an owner leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Release {
    /// For how long to ignore this owner's acquires, which may still be on their way.
    pub tombstone_ms: u64,
    /// An earlier send may have got through. To find no grant is then no loss, unless it was stolen.
    pub is_resend: bool,
    /// The fence that the holder worked under, if another of its names gave it a greater one.
    /// The next grant's must be greater still.
    pub used_fence: u64,
}

/// News for a waiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakeup {
    /// Pushes arrive from now on. Earlier ones may have been missed.
    Listening,
    /// Pushes no longer arrive.
    Deaf,
    /// The lock was released, and is there for whoever asks first.
    Freed,
    /// The lock was handed to this waiter.
    Granted {
        /// The grant's fence.
        fence: u64,
        /// When the grant ends, on the store's clock.
        expires_at_ms: u64,
    },
}

impl From<&Handoff> for Wakeup {
    fn from(handoff: &Handoff) -> Self {
        Self::Granted {
            fence: handoff.fence,
            expires_at_ms: handoff.expires_at_ms,
        }
    }
}
