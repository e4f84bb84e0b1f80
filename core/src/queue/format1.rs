//! Format 1 of a stored queue, which is read and never written: one JSON document, and in SQL a
//! journal of operations after it.
//!
//! Holders count on what the journal meant when it was written. So it is replayed here by the rules
//! of format 1, with their own numbers, and not by those of the queue today.

use serde::Deserialize;

use super::entries::{Entry, Grant, Tombstone, Waiter};
use super::{Operation, Queue};
use crate::bid::Bid;

const SILENCE_MS: u64 = 15_000;
const OVERDUE_MS: u64 = 500;
const VICTIM_TOMBSTONE_MS: u64 = 2_000;
const MOST_WAITERS: usize = 1_000;
const MOST_TOMBSTONES: usize = 64;

/// A queue in format 1. Every field's name is stored.
#[derive(Default, Deserialize)]
pub struct Format1 {
    fence: u64,
    grants: Vec<Format1Grant>,
    waiters: Vec<Format1Waiter>,
    tombstones: Vec<Format1Tombstone>,
}

#[derive(Deserialize)]
struct Format1Grant {
    owner: String,
    capacity: u32,
    fence: u64,
    expires_at_ms: u64,
    unclaimed_since_ms: Option<u64>,
}

#[derive(Deserialize)]
struct Format1Waiter {
    owner: String,
    capacity: u32,
    lease_ms: u64,
    heard_at_ms: u64,
}

#[derive(Deserialize)]
struct Format1Tombstone {
    owner: String,
    until_ms: u64,
}

impl From<Format1> for Queue {
    fn from(old: Format1) -> Self {
        let mut queue = Self::default();
        queue.fence = old.fence;
        for stone in old.tombstones {
            let entry = Entry::Tombstone(Tombstone {
                until_ms: stone.until_ms,
                was_robbed: false,
            });
            queue.put(&stone.owner, Some(entry));
        }
        for grant in old.grants {
            let entry = Entry::Grant(Grant {
                fence: grant.fence,
                capacity: grant.capacity,
                // A fence is the time of its grant, in microseconds.
                since_ms: grant.fence / 1000,
                expires_at_ms: grant.expires_at_ms,
                label: String::new(),
            });
            queue.put(&grant.owner, Some(entry));
        }
        for waiter in old.waiters {
            queue.last_ticket += 1;
            let entry = Entry::Waiter(Waiter {
                ticket: queue.last_ticket,
                capacity: waiter.capacity,
                lease_ms: waiter.lease_ms,
                heard_at_ms: waiter.heard_at_ms,
                label: String::new(),
            });
            queue.put(&waiter.owner, Some(entry));
        }
        queue
    }
}

impl Format1 {
    /// Applies one entry of a journal.
    pub(crate) fn replay(&mut self, operation: &Operation, now_ms: u64) {
        if let Operation::Acquire(bid) = operation
            && let Some(waiter) = self.waiters.iter_mut().find(|it| it.owner == bid.owner)
            && waiter.heard_at_ms + SILENCE_MS > now_ms
        {
            waiter.heard_at_ms = now_ms;
        }
        self.expire(now_ms);
        match operation {
            Operation::Acquire(bid) => {
                self.enter(bid, now_ms);
                self.admit(now_ms);
                self.prolong(&bid.owner, None, now_ms + bid.lease_ms);
                self.waiters
                    .retain(|waiter| bid.enqueue || waiter.owner != bid.owner);
            }
            Operation::Renew {
                owner,
                fence,
                lease_ms,
            } => {
                self.admit(now_ms);
                self.prolong(owner, Some(*fence), now_ms + lease_ms);
            }
            Operation::Release {
                owner,
                tombstone_ms,
                ..
            } => {
                self.grants.retain(|grant| grant.owner != *owner);
                self.waiters.retain(|waiter| waiter.owner != *owner);
                self.bury(owner, *tombstone_ms, now_ms);
            }
            _ => {}
        }
        self.admit(now_ms);
    }

    fn expire(&mut self, now_ms: u64) {
        let (mut silent_until_ms, mut ran_out_at_ms) = (now_ms.saturating_sub(SILENCE_MS), 0);
        for grant in self.grants.iter().filter(|it| it.expires_at_ms <= now_ms) {
            silent_until_ms = silent_until_ms.max(grant.unclaimed_since_ms.unwrap_or(0));
            ran_out_at_ms = ran_out_at_ms.max(grant.expires_at_ms);
        }
        self.grants.retain(|grant| grant.expires_at_ms > now_ms);
        self.waiters.retain(|waiter| {
            let overdue_at_ms = waiter.heard_at_ms + OVERDUE_MS.max(waiter.lease_ms / 2);
            waiter.heard_at_ms > silent_until_ms && overdue_at_ms > ran_out_at_ms
        });
        self.tombstones.retain(|stone| stone.until_ms > now_ms);
    }

    fn enter(&mut self, bid: &Bid, now_ms: u64) {
        if self.grants.iter().any(|it| it.owner == bid.owner)
            || self.waiters.iter().any(|it| it.owner == bid.owner)
            || self.tombstones.iter().any(|it| it.owner == bid.owner)
        {
            return;
        }
        let waiter = Format1Waiter {
            owner: bid.owner.clone(),
            capacity: bid.capacity,
            lease_ms: bid.lease_ms,
            heard_at_ms: now_ms,
        };
        if bid.steal {
            for victim in std::mem::take(&mut self.grants) {
                self.bury(&victim.owner, VICTIM_TOMBSTONE_MS, now_ms);
            }
            self.waiters.insert(0, waiter);
        } else if self.waiters.len() < MOST_WAITERS {
            self.waiters.push(waiter);
        }
    }

    fn admit(&mut self, now_ms: u64) {
        while let Some(head) = self.waiters.first() {
            let capacities = self.grants.iter().map(|grant| grant.capacity);
            if self.grants.len() >= capacities.fold(head.capacity, u32::min) as usize {
                return;
            }
            let waiter = self.waiters.remove(0);
            self.fence = (now_ms * 1000).max(self.fence + 1);
            self.grants.push(Format1Grant {
                owner: waiter.owner,
                capacity: waiter.capacity,
                fence: self.fence,
                expires_at_ms: now_ms + waiter.lease_ms,
                unclaimed_since_ms: Some(now_ms),
            });
        }
    }

    fn prolong(&mut self, owner: &str, fence: Option<u64>, until_ms: u64) {
        for grant in &mut self.grants {
            if grant.owner == owner && fence.is_none_or(|fence| fence == grant.fence) {
                grant.unclaimed_since_ms = None;
                grant.expires_at_ms = grant.expires_at_ms.max(until_ms);
            }
        }
    }

    fn bury(&mut self, owner: &str, tombstone_ms: u64, now_ms: u64) {
        let (stones, until_ms) = (&mut self.tombstones, now_ms + tombstone_ms);
        if let Some(stone) = stones.iter_mut().find(|stone| stone.owner == owner) {
            stone.until_ms = stone.until_ms.max(until_ms);
        } else if tombstone_ms > 0 {
            let owner = owner.into();
            stones.push(Format1Tombstone { owner, until_ms });
        }
        if stones.len() > MOST_TOMBSTONES {
            let soonest = (0..stones.len()).min_by_key(|&at| stones[at].until_ms);
            stones.remove(soonest.unwrap_or(0));
        }
    }
}
