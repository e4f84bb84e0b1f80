//! The taken slots that have been loaded, and the stretches of time in which there are no others.
//!
//! The taken slots of one resource never overlap, so they are in the same order by start and by end.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};

use super::Slot;
use crate::value::{Id, Time};
use crate::workload::UndoMap;

#[derive(Clone, Default)]
pub(super) struct Slots {
    /// By resource and end.
    pub taken: UndoMap<(Id, Time), Taken>,
    /// For each resource, stretches of which every stored slot has been loaded.
    known: BTreeMap<Id, BTreeSet<(Time, Time)>>,
}

#[derive(Clone)]
pub(super) struct Taken {
    /// The reservation that has it.
    pub id: Id,
    pub start: Time,
    pub held_until: Option<Time>,
    pub metadata_bytes: usize,
}

impl Taken {
    pub fn has_lapsed(&self, now: Time) -> bool {
        self.held_until.is_some_and(|until| until <= now)
    }
}

impl Slots {
    /// Each with its end, in order.
    pub fn overlapping(&self, wanted: &Slot) -> impl Iterator<Item = (Time, &Taken)> {
        let later = self.ending_after(&wanted.resource, wanted.start);
        later.take_while(|(_, taken)| taken.start < wanted.end)
    }

    /// Notes that the first `count` slots to end after each of `starts` have been loaded.
    pub fn learn(&mut self, starts: BTreeSet<(Id, Time)>, count: usize) {
        for (resource, start) in starts {
            let last = self.ending_after(&resource, start).nth(count - 1);
            let until = last.map_or(Time::from_ms(i64::MAX), |(end, _)| end);
            (self.known.entry(resource).or_default()).insert((start, until));
        }
    }

    /// Whether no stored slot that overlaps `wanted` can be missing.
    pub fn knows_all_of(&self, wanted: &Slot) -> bool {
        let stretches = self.known.get(&wanted.resource).into_iter().flatten();
        let reach = |reached: Time, &(from, until): &(Time, Time)| match from <= reached {
            true => reached.max(until),
            false => reached,
        };
        stretches.fold(wanted.start, reach) >= wanted.end
    }

    fn ending_after(&self, resource: &Id, time: Time) -> impl Iterator<Item = (Time, &Taken)> {
        let [from, to] = [time, Time::from_ms(i64::MAX)].map(|end| (resource.clone(), end));
        let slots = self.taken.range((Excluded(from), Included(to)));
        slots.map(|((_, end), taken)| (*end, taken))
    }
}
