//! The state of one name: an entry for each owner, and the indexes that find them.

use super::{FENCE_MEMORY_MS, SILENCE_MS};
use crate::Mode;
use crate::sorted_map::SortedMap;
use crate::status::Holder;

/// The whole state of one name.
#[derive(Default)]
pub struct Queue {
    /// The greatest fence so far.
    pub(crate) fence: u64,
    pub(super) last_ticket: u64,
    /// When a lease last ran out without a release.
    pub(super) lapsed_at_ms: u64,
    pub(super) by_owner: SortedMap<String, Entry>,
    indexes: SortedMap<(Index, u64, String), ()>,
    /// The capacity of each holder, in no order, with how many have it.
    capacities: Vec<(u32, u32)>,
    waiting: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Entry {
    Waiter(Waiter),
    Grant(Grant),
    Tombstone(Tombstone),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Waiter {
    /// Its place in the order of arrival.
    pub ticket: u64,
    pub capacity: u32,
    pub lease_ms: u64,
    pub heard_at_ms: u64,
    pub label: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Grant {
    pub fence: u64,
    pub capacity: u32,
    pub since_ms: u64,
    pub expires_at_ms: u64,
    pub label: String,
}

/// An owner that has left, and whose acquires are ignored.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Tombstone {
    pub until_ms: u64,
    pub was_robbed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Index {
    /// Grants, by when they end.
    Holders,
    /// Waiters, by ticket.
    Waiters,
    /// Every entry, by when it runs out.
    Due,
}

impl Entry {
    fn due_ms(&self) -> u64 {
        match self {
            Self::Waiter(waiter) => waiter.heard_at_ms + SILENCE_MS,
            Self::Grant(grant) => grant.expires_at_ms,
            Self::Tombstone(stone) => stone.until_ms,
        }
    }

    pub fn holder(&self, now_ms: u64) -> Option<Holder> {
        let Self::Grant(grant) = self else {
            return None;
        };
        Some(Holder {
            mode: Mode::from_capacity(grant.capacity),
            fence: Some(grant.fence),
            expires_in_ms: Some(grant.expires_at_ms.saturating_sub(now_ms)),
            held_for_ms: Some(now_ms.saturating_sub(grant.since_ms)),
            label: Some(grant.label.clone()).filter(|label| !label.is_empty()),
        })
    }
}

impl Queue {
    /// From this time on the state is as good as empty, and may be deleted.
    pub fn idle_at_ms(&self) -> u64 {
        (self.fence / 1000 + FENCE_MEMORY_MS).max(self.last_due_ms())
    }

    /// When the last entry runs out, if nothing more is heard.
    pub(crate) fn last_due_ms(&self) -> u64 {
        self.indexes
            .last()
            .map_or(0, |&((_, due_ms, _), ())| due_ms)
    }

    /// Whether anyone holds the lock or waits for it.
    pub(crate) fn is_in_use(&self, now_ms: u64) -> bool {
        let mut entries = self.by_owner.iter().map(|(_, entry)| entry);
        entries.any(|entry| !matches!(entry, Entry::Tombstone(_)) && entry.due_ms() > now_ms)
    }

    /// Removes this owner's entry if it is a tombstone.
    pub(crate) fn forget_tombstone(&mut self, owner: &str) {
        if let Some(Entry::Tombstone(_)) = self.get(owner) {
            self.put(owner, None);
        }
    }

    pub(super) fn get(&self, owner: &str) -> Option<&Entry> {
        self.by_owner.get(owner)
    }

    pub(super) fn waiting(&self) -> u32 {
        self.waiting
    }

    /// How many hold the lock, and the least of their capacities.
    pub(super) fn occupancy(&self) -> (u32, u32) {
        let add = |(holders, least): (u32, u32), &(capacity, count): &(u32, u32)| {
            (holders + count, least.min(capacity))
        };
        self.capacities.iter().fold((0, u32::MAX), add)
    }

    /// The owners in an index, each with the number by which it is sorted.
    pub(super) fn sorted(&self, index: Index) -> impl Iterator<Item = (u64, &str)> {
        let keys = self.indexes.iter_from(&(index, 0, String::new()));
        keys.map_while(move |((of, number, owner), ())| {
            (*of == index).then_some((*number, &**owner))
        })
    }

    pub(super) fn first(&self, index: Index) -> Option<(u64, String)> {
        let (number, owner) = self.sorted(index).next()?;
        Some((number, owner.into()))
    }

    /// Sets or removes an owner's entry, and gives the one that it had.
    pub(super) fn put(&mut self, owner: &str, entry: Option<Entry>) -> Option<Entry> {
        let old = self.by_owner.remove(owner);
        if let Some(old) = &old {
            self.account_for(owner, old, -1);
        }
        if let Some(entry) = entry {
            self.account_for(owner, &entry, 1);
            self.by_owner.get_or_insert(owner.into(), entry);
        }
        old
    }

    /// Adds an entry to the indexes and counts, or with a `change` of -1 takes it out.
    fn account_for(&mut self, owner: &str, entry: &Entry, change: i32) {
        let mut index = |index, number| {
            let key = (index, number, owner.to_owned());
            if change == 1 {
                self.indexes.get_or_insert(key, ());
            } else {
                self.indexes.remove(&key);
            }
        };
        index(Index::Due, entry.due_ms());
        match entry {
            Entry::Waiter(waiter) => {
                index(Index::Waiters, waiter.ticket);
                self.waiting = self.waiting.saturating_add_signed(change);
            }
            Entry::Grant(grant) => {
                index(Index::Holders, grant.expires_at_ms);
                let mut counts = self.capacities.iter_mut();
                match counts.find(|(capacity, _)| *capacity == grant.capacity) {
                    Some((_, count)) => *count = count.saturating_add_signed(change),
                    None => self.capacities.push((grant.capacity, 1)),
                }
                self.capacities.retain(|&(_, count)| count > 0);
            }
            Entry::Tombstone(_) => {}
        }
    }
}
