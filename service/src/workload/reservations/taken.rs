//! The taken seats that a batch has loaded, as its commands leave them.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included};

use fencepost::sql::Row;

use super::usage::Span;
use super::windows::{Tally, Windows};
use super::{FOREVER, Slot};
use crate::value::{Id, Result, Time};
use crate::workload::UndoMap;

#[derive(Clone, Default)]
pub(super) struct Taken {
    /// By resource, end and start. A hold that has run out counts until its expiry is decided.
    pub seats: UndoMap<(Id, Time, Time), i64>,
    /// Those holds, by id.
    pub lapsed: UndoMap<Id, Slot>,
    /// What was asked for. Unless the load was cut short, no reservation in there is missing.
    pub windows: Windows,
    pub tally: Tally,
    /// A group comes once for each window that it overlaps.
    seen: BTreeSet<(Id, Time, Time, Option<Id>)>,
}

impl Taken {
    pub fn absorb(&mut self, row: &Row) -> Result<()> {
        let group = self.tally.read(row)?;
        let (resource, Span { start, end, seats }) = (group.resource, group.span);
        if (self.seen).insert((resource.clone(), start, end, group.lapsed.clone())) {
            let slot = Slot {
                resource,
                start,
                end,
            };
            self.add(&slot, seats);
            if let Some(id) = group.lapsed {
                self.lapsed.insert(id, slot);
            }
        }
        Ok(())
    }

    /// `seats` is negative to give some back.
    pub fn add(&mut self, slot: &Slot, seats: i64) {
        let key = (slot.resource.clone(), slot.end, slot.start);
        match self.seats.get(&key).unwrap_or(&0) + seats {
            // Below zero if the slot is outside the windows.
            ..=0 => self.seats.remove(key),
            total => self.seats.insert(key, total),
        }
    }

    /// In the order of their ends.
    pub fn overlapping(&self, resource: &Id, (from, to): (Time, Time)) -> Vec<Span> {
        let [first, last] = [from, FOREVER].map(|end| (resource.clone(), end, FOREVER));
        let later = self.seats.range((Excluded(first), Included(last)));
        let spans = later.map(|(&(_, end, start), &seats)| Span { start, end, seats });
        spans.filter(|span| span.start < to).collect()
    }

    /// Whether a hold that has run out still counts there.
    pub fn has_lapsed(&self, resource: &Id, (from, to): (Time, Time)) -> bool {
        let mut lapsed = self.lapsed.values();
        lapsed.any(|it| it.resource == *resource && it.start < to && from < it.end)
    }
}
