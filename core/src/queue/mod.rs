//! The queue lock, as a pure state machine: first come, first served, with direct hand-off.
//!
//! Every bid names a *capacity*: how many holders it tolerates, itself included. That is 1 for an
//! exclusive lock, the number of permits for a semaphore, and no limit in shared mode. The head
//! of the queue is admitted when neither its capacity nor any holder's would be exceeded. Nobody
//! overtakes, so readers cannot starve a writer.
//!
//! `store/redis/fair.lua` is the same machine in Lua. A change here must be made there too.

mod operation;

use serde::{Deserialize, Serialize};

pub use self::operation::{Handoff, Operation, Outcome};
use crate::Mode;
use crate::store::{Attempt, Bid, Hint, Holder, Status};

/// A waiter that has not been heard from for this long loses its place.
pub const SILENCE_MS: u64 = 15_000;
/// A waiter is overdue once it has been silent for half its lease, and for at least this long.
pub const OVERDUE_MS: u64 = 500;
/// How long an owner that left is ignored, in case the network repeats one of its acquires.
pub const SHORT_TOMBSTONE_MS: u64 = 2_000;
/// The same, for an owner that left with an acquire unanswered.
pub const LONG_TOMBSTONE_MS: u64 = 30_000;
/// How long the last fence is kept. After that, the clock alone keeps fences rising.
pub const FENCE_MEMORY_MS: u64 = 5_000;
/// Bids beyond this many get no place, and ask again later.
pub const MOST_WAITERS: usize = 1_000;
/// Beyond this many, the tombstone that would end first is forgotten.
pub const MOST_TOMBSTONES: usize = 64;

/// The whole state of one name. Its serialised form is stored, so it must stay readable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    fence: u64,
    grants: Vec<Grant>,
    waiters: Vec<Waiter>,
    tombstones: Vec<Tombstone>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Grant {
    owner: String,
    capacity: u32,
    fence: u64,
    expires_at_ms: u64,
    /// When the grant was made, until its owner shows a sign of life.
    unclaimed_since_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Waiter {
    owner: String,
    capacity: u32,
    lease_ms: u64,
    heard_at_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Tombstone {
    owner: String,
    until_ms: u64,
}

impl Queue {
    /// Applies an operation at `now_us`, the store's time in microseconds since the epoch.
    pub fn apply(&mut self, operation: &Operation, now_us: u64) -> (Outcome, Vec<Handoff>) {
        let mut step = Step {
            queue: self,
            now_us,
            now_ms: now_us / 1000,
            handoffs: Vec::new(),
        };
        let outcome = match operation {
            Operation::Acquire(bid) => Outcome::Attempt(step.acquire(bid)),
            Operation::Renew {
                owner,
                fence,
                lease_ms,
            } => Outcome::Held(step.renew(owner, *fence, *lease_ms)),
            Operation::Release {
                owner,
                tombstone_ms,
            } => Outcome::Held(step.release(owner, *tombstone_ms)),
            Operation::Inspect => Outcome::Status(step.inspect()),
        };
        (outcome, step.handoffs)
    }

    /// From this time on the state is as good as empty, and may be deleted.
    pub fn idle_at_ms(&self) -> u64 {
        let tombstones = self.tombstones.iter().map(|stone| stone.until_ms);
        let fence_ms = self.fence / 1000 + FENCE_MEMORY_MS;
        tombstones.fold(self.in_use_until_ms().max(fence_ms), u64::max)
    }

    /// Until when somebody holds the lock or waits for it, if nothing more is heard.
    pub(crate) fn in_use_until_ms(&self) -> u64 {
        let grants = self.grants.iter().map(|grant| grant.expires_at_ms);
        let waiters = self.waiters.iter().map(|w| w.heard_at_ms + SILENCE_MS);
        grants.chain(waiters).max().unwrap_or(0)
    }

    pub(crate) fn raise_fence_to(&mut self, other: &Self) {
        self.fence = self.fence.max(other.fence);
    }

    fn grant_to(&mut self, owner: &str) -> Option<&mut Grant> {
        self.grants.iter_mut().find(|grant| grant.owner == owner)
    }

    fn place_of(&self, owner: &str) -> Option<usize> {
        self.waiters.iter().position(|waiter| waiter.owner == owner)
    }
}

impl Grant {
    /// Never shortens, so a late duplicate cannot undo an extension.
    fn claim(&mut self, until_ms: u64) {
        self.unclaimed_since_ms = None;
        self.expires_at_ms = self.expires_at_ms.max(until_ms);
    }
}

/// One operation in progress.
struct Step<'a> {
    queue: &'a mut Queue,
    now_us: u64,
    now_ms: u64,
    handoffs: Vec<Handoff>,
}

impl Step<'_> {
    fn acquire(&mut self, bid: &Bid) -> Attempt {
        let now_ms = self.now_ms;
        if let Some(place) = self.queue.place_of(&bid.owner)
            && self.queue.waiters[place].heard_at_ms + SILENCE_MS > now_ms
        {
            self.queue.waiters[place].heard_at_ms = now_ms;
        }
        self.expire();
        self.enter(bid);
        self.admit();
        if let Some(grant) = self.queue.grant_to(&bid.owner) {
            grant.claim(now_ms + bid.lease_ms);
            self.handoffs.retain(|handoff| handoff.owner != bid.owner);
            return Attempt::Granted {
                fence: Some(grant.fence),
                valid_ms: grant.expires_at_ms - now_ms,
            };
        }
        let ahead = self.queue.place_of(&bid.owner);
        let ahead = ahead.unwrap_or(self.queue.waiters.len());
        if !bid.enqueue {
            self.dequeue(&bid.owner);
        }
        let expiries = self.queue.grants.iter().map(|grant| grant.expires_at_ms);
        Attempt::Wait(Hint {
            ahead: Some(ahead as u32),
            expires_in_ms: expiries.min().map(|at_ms| at_ms - now_ms),
            store_now_ms: Some(now_ms),
        })
    }

    fn renew(&mut self, owner: &str, fence: u64, lease_ms: u64) -> bool {
        self.expire();
        self.admit();
        let grant = self.queue.grant_to(owner);
        let grant = grant.filter(|grant| grant.fence == fence);
        grant
            .map(|grant| grant.claim(self.now_ms + lease_ms))
            .is_some()
    }

    fn release(&mut self, owner: &str, tombstone_ms: u64) -> bool {
        self.expire();
        let held = self.queue.grant_to(owner).is_some();
        self.queue.grants.retain(|grant| grant.owner != owner);
        self.bury(owner, tombstone_ms);
        self.dequeue(owner);
        held
    }

    fn inspect(&mut self) -> Status {
        self.expire();
        self.admit();
        let holders = self.queue.grants.iter().map(|grant| Holder {
            mode: Mode::from_capacity(grant.capacity),
            fence: Some(grant.fence),
            expires_in_ms: Some(grant.expires_at_ms - self.now_ms),
        });
        Status {
            holders: holders.collect(),
            waiting: Some(self.queue.waiters.len() as u32),
        }
    }

    /// Drops what has run out. A grant that runs out takes with it the waiters that were overdue by
    /// then, which may have died with its holder. One that was never claimed takes every waiter not
    /// heard from since it was made. So any number of dead clients cost one lease.
    fn expire(&mut self) {
        let now_ms = self.now_ms;
        let mut silent_until_ms = now_ms.saturating_sub(SILENCE_MS);
        let mut ran_out_at_ms = 0;
        self.queue.grants.retain(|grant| {
            let live = grant.expires_at_ms > now_ms;
            if !live {
                silent_until_ms = silent_until_ms.max(grant.unclaimed_since_ms.unwrap_or(0));
                ran_out_at_ms = ran_out_at_ms.max(grant.expires_at_ms);
            }
            live
        });
        self.queue.waiters.retain(|waiter| {
            let overdue_at_ms = waiter.heard_at_ms + OVERDUE_MS.max(waiter.lease_ms / 2);
            waiter.heard_at_ms > silent_until_ms && overdue_at_ms > ran_out_at_ms
        });
        self.queue
            .tombstones
            .retain(|stone| stone.until_ms > now_ms);
    }

    /// Gives a newcomer its place: at the back, or for a thief at the front of an emptied lock.
    fn enter(&mut self, bid: &Bid) {
        let known = self.queue.grant_to(&bid.owner).is_some()
            || self.queue.place_of(&bid.owner).is_some()
            || self.queue.tombstones.iter().any(|s| s.owner == bid.owner);
        if known {
            return;
        }
        let waiter = Waiter {
            owner: bid.owner.clone(),
            capacity: bid.capacity,
            lease_ms: bid.lease_ms,
            heard_at_ms: self.now_ms,
        };
        if bid.steal {
            for victim in std::mem::take(&mut self.queue.grants) {
                self.bury(&victim.owner, SHORT_TOMBSTONE_MS);
            }
            self.queue.waiters.insert(0, waiter);
        } else if self.queue.waiters.len() < MOST_WAITERS {
            self.queue.waiters.push(waiter);
        }
    }

    fn dequeue(&mut self, owner: &str) {
        self.queue.waiters.retain(|waiter| waiter.owner != owner);
        self.admit();
    }

    /// Hands the lock to as many from the head of the queue as fit.
    fn admit(&mut self) {
        let queue = &mut *self.queue;
        let capacities = queue.grants.iter().map(|grant| grant.capacity);
        let mut capacity = capacities.min().unwrap_or(u32::MAX);
        while let Some(head) = queue.waiters.first() {
            capacity = capacity.min(head.capacity);
            if queue.grants.len() >= capacity as usize {
                break;
            }
            let waiter = queue.waiters.remove(0);
            queue.fence = self.now_us.max(queue.fence + 1);
            let expires_at_ms = self.now_ms + waiter.lease_ms;
            self.handoffs.push(Handoff {
                owner: waiter.owner.clone(),
                fence: queue.fence,
                expires_at_ms,
            });
            queue.grants.push(Grant {
                owner: waiter.owner,
                capacity: waiter.capacity,
                fence: queue.fence,
                expires_at_ms,
                unclaimed_since_ms: Some(self.now_ms),
            });
        }
    }

    fn bury(&mut self, owner: &str, tombstone_ms: u64) {
        let tombstones = &mut self.queue.tombstones;
        let until_ms = self.now_ms + tombstone_ms;
        if let Some(stone) = tombstones.iter_mut().find(|stone| stone.owner == owner) {
            stone.until_ms = stone.until_ms.max(until_ms);
        } else if tombstone_ms > 0 {
            let owner = owner.into();
            tombstones.push(Tombstone { owner, until_ms });
        }
        if tombstones.len() > MOST_TOMBSTONES {
            let soonest = (0..tombstones.len()).min_by_key(|&at| tombstones[at].until_ms);
            tombstones.remove(soonest.unwrap_or(0));
        }
    }
}
