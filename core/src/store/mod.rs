//! Where locks are kept. A store does single atomic steps; waiting, renewal and loss are the
//! client's, and are the same over every store.

mod host;
mod keeper;
mod redis;
mod redlock;
mod remote;
mod sql_lease;

use serde::{Deserialize, Serialize};

pub use self::host::QueueHost;
pub use self::keeper::{Keeper, Memory, MemoryShelf, Shelf};
pub use self::redis::{Fair, SingleKey};
pub use self::redlock::Redlock;
pub use self::remote::Remote;
pub use self::sql_lease::SqlLease;
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};
use crate::{Mode, Result};

/// The atomic steps of a lock. Each must be safe to repeat, since a reply can be lost after the
/// store has acted, and only the store's clock may end a lease.
pub trait Store: MaybeSend + MaybeSync {
    /// What this store offers.
    fn capabilities(&self) -> Capabilities;

    /// Grants the lock, or says how to wait for it.
    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>>;

    /// Makes the grant that `bid` won last at least `bid.lease_ms` from now. False if it has ended.
    fn renew<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        fence: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Gives up the lock or the place in its queue, and ignores this owner's acquires for
    /// `tombstone_ms`. True if the owner held the lock.
    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        tombstone_ms: u64,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Reports who holds the lock and how many wait.
    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>>;

    /// News for one waiter, any of which may be lost. The client asks for the stream before its
    /// first acquire and polls it only after a miss, so it should connect when first polled.
    fn wakeups(&self, _name: &str, _owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        None
    }

    /// Closes connections that the store keeps open between calls.
    fn close(&self) {}
}

/// What a [`Store`] offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether it keeps a queue. Fairness, shared mode, permits and steal need one.
    pub queue: bool,
    /// How a waiter learns that its turn has come.
    pub waking: Waking,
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

/// A request for a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bid {
    /// Made before the first send, so that a resend finds what the first send did.
    pub owner: String,
    /// Counts this owner's attempts.
    pub round: u32,
    /// For how long the lock is to be granted.
    pub lease_ms: u64,
    /// How many holders this bid tolerates, itself included: see [`Mode::capacity`].
    pub capacity: u32,
    /// Whether to take the lock from its holders.
    pub steal: bool,
    /// Whether to keep a place in the queue after a miss.
    pub enqueue: bool,
    /// For how long a long-polling store may hold the reply back.
    pub patience_ms: u64,
}

/// The answer to a [`Bid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt {
    /// The bidder holds the lock.
    Granted {
        /// Greater than the fence of every earlier grant of this name.
        fence: Option<u64>,
        /// How long the grant lasts, from when the store received the bid.
        valid_ms: u64,
    },
    /// Someone else holds the lock.
    Wait(Hint),
}

/// What a store can tell a waiter, so that it asks again at a good time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    /// How many wait in front.
    pub ahead: Option<u32>,
    /// When the first lease ends, unless it is renewed.
    pub expires_in_ms: Option<u64>,
    /// The store's clock, by which the waiter can read the expiry of a pushed grant.
    pub store_now_ms: Option<u64>,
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

/// The store's view of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Who holds the lock. Empty if it is free.
    pub holders: Vec<Holder>,
    /// How many wait, on stores with a queue.
    pub waiting: Option<u32>,
}

/// One holder of a lock. Its owner id is left out, since that is enough to release the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// How it holds the lock.
    pub mode: Mode,
    /// Its fence, on stores with a queue.
    pub fence: Option<u64>,
    /// What is left of its lease. `None` for another program's key that never expires.
    pub expires_in_ms: Option<u64>,
}
