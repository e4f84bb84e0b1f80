//! The queue lock, as a pure state machine: first come, first served, with direct hand-off.
//!
//! Every bid names a *capacity*: how many holders it tolerates, itself included. That is 1 for an
//! exclusive lock, the number of permits for a semaphore, and no limit in shared mode. The head
//! of the queue is admitted when neither its capacity nor any holder's would be exceeded. Nobody
//! overtakes, so readers cannot starve a writer.
//!
//! A step looks only at the entries that it changes, so its cost does not grow with the crowd.
//!
//! `store/redis/fair.lua` is the same machine in Lua. A change here must be made there too.

mod entries;
mod format1;
mod operation;
mod record;

pub use self::entries::Queue;
use self::entries::{Entry, Grant, Index, Tombstone, Waiter};
pub use self::format1::Format1;
pub use self::operation::{Applied, Handoff, NamedOperation, Operation, Outcome};
pub(crate) use self::record::holder_of_record;
use crate::bid::{Attempt, Bid, Hint};
use crate::limits::{MOST_PERMITS, MOST_WAITERS};
use crate::status::Status;

/// A waiter that has not been heard from for this long loses its place.
pub const SILENCE_MS: u64 = 15_000;
/// The longest lease that is handed whole to a waiter, who may have died.
pub const LONGEST_HANDOFF_MS: u64 = 10_000;
/// In place of a longer lease, a waiter is handed this long in which to ask again and get it.
pub const OFFER_MS: u64 = 5_000;
/// A waiter is overdue once it has been silent for half its lease, but from this to [`OFFER_MS`].
pub const OVERDUE_MS: u64 = 500;
/// How long an owner that left is ignored, in case the network repeats one of its acquires.
pub const SHORT_TOMBSTONE_MS: u64 = 2_000;
/// The same, for an owner that left with an acquire unanswered.
pub const LONG_TOMBSTONE_MS: u64 = 30_000;
/// How long the last fence is kept. After that, the clock alone keeps fences rising.
pub const FENCE_MEMORY_MS: u64 = 5_000;
/// A release can raise the fence this far past the clock, and so never past 2^53.
pub const FARTHEST_FENCE_MS: u64 = 60_000;
/// How many at the head of the queue are told when the first lease ends.
pub const EXPIRY_WATCHERS: u32 = 3;
/// A waiter is told how many are ahead of it, up to this many.
pub const MOST_COUNTED_AHEAD: u32 = 1_000;

impl Queue {
    /// Applies an operation at `now_us`, the store's time in microseconds since the epoch.
    pub fn apply(&mut self, operation: &Operation, now_us: u64) -> Applied {
        let mut step = Step::begin(self, now_us);
        let outcome = match operation {
            Operation::Acquire(bid) => Outcome::Attempt(step.acquire(bid)),
            Operation::Renew {
                owner,
                fence,
                lease_ms,
            } => Outcome::Held(step.renew(owner, *fence, *lease_ms)),
            Operation::Transfer {
                owner,
                successor,
                fence,
                lease_ms,
            } => Outcome::Held(step.transfer(owner, successor, *fence, *lease_ms)),
            Operation::Release {
                owner,
                tombstone_ms,
                is_resend,
                used_fence,
            } => Outcome::Held(step.release(owner, *tombstone_ms, *is_resend, *used_fence)),
            Operation::Inspect => {
                step.admit();
                Outcome::Status(step.queue.status(step.now_ms))
            }
        };
        Applied {
            outcome,
            handoffs: step.handoffs,
            changed: step.changed,
        }
    }

    /// What an inspect would report, except that it hands a free lock to nobody.
    pub(crate) fn into_status(mut self, now_ms: u64) -> Status {
        Step::begin(&mut self, now_ms.saturating_mul(1000));
        self.status(now_ms)
    }

    /// The holders, by when their leases end.
    fn status(&self, now_ms: u64) -> Status {
        let holders = self.sorted(Index::Holders);
        let holders = holders.filter_map(|(_, owner)| self.get(owner)?.holder(now_ms));
        Status {
            holders: holders.collect(),
            waiting: Some(self.waiting()),
        }
    }
}

/// One operation in progress.
struct Step<'a> {
    queue: &'a mut Queue,
    now_us: u64,
    now_ms: u64,
    handoffs: Vec<Handoff>,
    changed: Vec<String>,
}

impl<'a> Step<'a> {
    /// Drops what has run out.
    fn begin(queue: &'a mut Queue, now_us: u64) -> Self {
        let mut step = Self {
            queue,
            now_us,
            now_ms: now_us / 1000,
            handoffs: Vec::new(),
            changed: Vec::new(),
        };
        while let Some((due_ms, owner)) = step.queue.first(Index::Due)
            && due_ms <= step.now_ms
        {
            if let Some(Entry::Grant(_)) = step.put(&owner, None) {
                step.queue.lapsed_at_ms = step.queue.lapsed_at_ms.max(due_ms);
            }
        }
        step
    }

    fn acquire(&mut self, bid: &Bid) -> Attempt {
        let owner = &*bid.owner;
        let heard = |label, ticket| Waiter {
            ticket,
            capacity: bid.capacity,
            lease_ms: bid.lease_ms,
            heard_at_ms: self.now_ms,
            label,
        };
        let newcomer = heard(bid.label.clone(), 0);
        match self.queue.get(owner) {
            Some(Entry::Waiter(waiter)) => {
                let waiter = heard(waiter.label.clone(), waiter.ticket);
                self.put(owner, Some(Entry::Waiter(waiter)));
            }
            None if bid.steal => {
                self.evict_holders();
                self.grant(owner, newcomer.clone(), bid.lease_ms);
            }
            _ => {}
        }
        self.admit();

        let mut is_full = false;
        if self.queue.get(owner).is_none() {
            if self.queue.waiting() == 0 && self.has_room(bid.capacity) {
                self.grant(owner, newcomer, bid.lease_ms);
            } else if self.queue.waiting() >= MOST_WAITERS {
                is_full = true;
            } else if bid.enqueue {
                self.queue.last_ticket += 1;
                let ticket = self.queue.last_ticket;
                self.put(owner, Some(Entry::Waiter(Waiter { ticket, ..newcomer })));
            }
        }
        match self.queue.get(owner) {
            Some(Entry::Grant(grant)) => {
                let fence = Some(grant.fence);
                let valid_ms = self.prolong(owner, grant.clone(), bid.lease_ms);
                self.handoffs.retain(|handoff| handoff.owner != owner);
                return Attempt::Granted { fence, valid_ms };
            }
            Some(Entry::Waiter(_)) if !bid.enqueue => {
                self.put(owner, None);
                self.admit();
            }
            _ => {}
        }
        Attempt::Wait(Hint {
            is_full,
            ..self.hint(owner)
        })
    }

    fn renew(&mut self, owner: &str, fence: u64, lease_ms: u64) -> bool {
        self.admit();
        let grant = self.grant_of(owner, fence);
        grant
            .map(|grant| self.prolong(owner, grant, lease_ms))
            .is_some()
    }

    fn transfer(&mut self, owner: &str, successor: &str, fence: u64, lease_ms: u64) -> bool {
        if self.queue.get(successor).is_none()
            && let Some(grant) = self.grant_of(owner, fence)
        {
            self.bury(owner, self.now_ms + LONG_TOMBSTONE_MS, false);
            self.put(successor, Some(Entry::Grant(grant)));
        }
        self.renew(successor, fence, lease_ms)
    }

    fn release(&mut self, owner: &str, tombstone_ms: u64, is_resend: bool, fence: u64) -> bool {
        let fence = fence.min(self.now_us + FARTHEST_FENCE_MS * 1000);
        self.queue.fence = self.queue.fence.max(fence);
        let (was_held, until_ms, was_robbed) = match self.queue.get(owner) {
            Some(Entry::Tombstone(stone)) => (false, stone.until_ms, stone.was_robbed),
            entry => (matches!(entry, Some(Entry::Grant(_))), 0, false),
        };
        self.bury(owner, until_ms.max(self.now_ms + tombstone_ms), was_robbed);
        self.admit();
        was_held || is_resend && !was_robbed
    }

    /// Hands the lock to as many from the head of the queue as fit.
    ///
    /// A waiter that was overdue when a lease lapsed, and has not been heard from since, may have
    /// died with that holder and is passed over. So any number of dead clients cost one lease.
    fn admit(&mut self) {
        while self.has_room(u32::MAX)
            && let Some((_, owner)) = self.queue.first(Index::Waiters)
            && let Some(Entry::Waiter(waiter)) = self.queue.get(&owner)
        {
            let overdue_at_ms =
                waiter.heard_at_ms + (waiter.lease_ms / 2).clamp(OVERDUE_MS, OFFER_MS);
            if overdue_at_ms <= self.queue.lapsed_at_ms {
                self.put(&owner, None);
                continue;
            }
            if !self.has_room(waiter.capacity) {
                return;
            }
            let lease_ms = match waiter.lease_ms {
                lease_ms @ ..=LONGEST_HANDOFF_MS => lease_ms,
                _ => OFFER_MS,
            };
            self.grant(&owner, waiter.clone(), lease_ms);
            self.handoffs.push(Handoff {
                owner,
                fence: self.queue.fence,
                expires_at_ms: self.now_ms + lease_ms,
            });
        }
    }

    fn has_room(&self, capacity: u32) -> bool {
        let (holders, tolerated) = self.queue.occupancy();
        holders < capacity.min(tolerated).min(MOST_PERMITS)
    }

    fn grant(&mut self, owner: &str, waiter: Waiter, lease_ms: u64) {
        self.queue.fence = self.now_us.max(self.queue.fence + 1);
        let grant = Grant {
            fence: self.queue.fence,
            capacity: waiter.capacity,
            since_ms: self.now_ms,
            expires_at_ms: self.now_ms + lease_ms,
            label: waiter.label,
        };
        self.put(owner, Some(Entry::Grant(grant)));
    }

    fn grant_of(&self, owner: &str, fence: u64) -> Option<Grant> {
        match self.queue.get(owner)? {
            Entry::Grant(grant) if grant.fence == fence => Some(grant.clone()),
            _ => None,
        }
    }

    /// Gives what is left of the lease. It never shortens, so a late duplicate undoes no extension.
    fn prolong(&mut self, owner: &str, mut grant: Grant, lease_ms: u64) -> u64 {
        let valid_ms = lease_ms.max(grant.expires_at_ms - self.now_ms);
        grant.expires_at_ms = self.now_ms + valid_ms;
        self.put(owner, Some(Entry::Grant(grant)));
        valid_ms
    }

    /// The tombstones outlast the leases, so that even a resent release learns of the theft.
    fn evict_holders(&mut self) {
        while let Some((expires_at_ms, victim)) = self.queue.first(Index::Holders) {
            self.bury(&victim, expires_at_ms + LONG_TOMBSTONE_MS, true);
        }
    }

    fn bury(&mut self, owner: &str, until_ms: u64, was_robbed: bool) {
        let stone = Entry::Tombstone(Tombstone {
            until_ms,
            was_robbed,
        });
        self.put(owner, (until_ms > self.now_ms).then_some(stone));
    }

    fn hint(&self, owner: &str) -> Hint {
        let waiters = self.queue.sorted(Index::Waiters);
        let waiters = waiters.take(MOST_COUNTED_AHEAD as usize);
        let ahead = waiters.take_while(|(_, other)| *other != owner).count() as u32;
        let first_holder = self.queue.first(Index::Holders);
        let watched = first_holder.filter(|_| ahead < EXPIRY_WATCHERS);
        Hint {
            ahead: Some(ahead),
            expires_in_ms: watched.map(|(expires_at_ms, _)| expires_at_ms - self.now_ms),
            store_now_ms: Some(self.now_ms),
            was_robbed: matches!(self.queue.get(owner), Some(Entry::Tombstone(it)) if it.was_robbed),
            ..Hint::default()
        }
    }

    fn put(&mut self, owner: &str, entry: Option<Entry>) -> Option<Entry> {
        let is_changed = self.queue.get(owner) != entry.as_ref();
        if is_changed && self.changed.last().is_none_or(|last| last != owner) {
            self.changed.push(owner.into());
        }
        self.queue.put(owner, entry)
    }
}
