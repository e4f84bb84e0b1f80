//! Loads the held reservations that have run out and are in a booking's way, so that each expiry is
//! decided and announced before its slot is taken again.
//!
//! A batch expires only so many. A booking that still has some in its way goes round again.

use std::collections::{BTreeMap, BTreeSet};

use super::{Calendar, ReservationCommand, Slot, tables};
use crate::sql::Scope;
use crate::value::{Id, Time};
use crate::workload::Query;

const MOST_SLOTS: usize = 1000;
const MOST_METADATA_BYTES: usize = 512 * 1024;

#[derive(Clone, Default)]
pub(super) struct Lapsed {
    /// For each resource, those that no command has expired yet.
    pub ids: BTreeMap<Id, BTreeSet<Id>>,
    loaded: Loaded,
}

/// What the last queries were for.
#[derive(Clone, Default)]
enum Loaded {
    #[default]
    FirstSlots,
    /// So many slots after each of these times.
    MoreSlots(BTreeSet<(Id, Time)>, usize),
    Reservations,
}

impl Calendar {
    #[cfg(test)]
    pub fn start_load(&mut self) {
        self.lapsed = Lapsed::default();
    }

    /// The next queries, until those that have lapsed by `now` are loaded.
    pub(super) fn load_lapsed(
        &mut self,
        commands: &[&ReservationCommand],
        now: Time,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        let wanted = self.wanted(commands);
        match std::mem::replace(&mut self.lapsed.loaded, Loaded::Reservations) {
            Loaded::FirstSlots => {
                self.slots.learn(self.starts(commands), 1);
                let may_hide_more = |slot: &&Slot| {
                    let mut overlapping = self.slots.overlapping(slot);
                    overlapping.any(|(_, it)| it.has_lapsed(now)) && !self.slots.knows_all_of(slot)
                };
                let starts = wanted.iter().filter(may_hide_more);
                let starts = BTreeSet::from_iter(starts.map(|it| (it.resource.clone(), it.start)));
                if !starts.is_empty() {
                    let count = MOST_SLOTS.div_ceil(starts.len()).max(2);
                    let query = tables::load_slots(scope, &starts, count);
                    self.lapsed.loaded = Loaded::MoreSlots(starts, count);
                    return vec![query];
                }
            }
            Loaded::MoreSlots(starts, count) => self.slots.learn(starts, count),
            Loaded::Reservations => return Vec::new(),
        }

        let (mut ids, mut bytes) = (BTreeSet::new(), 0);
        for slot in &wanted {
            for (_, taken) in self.slots.overlapping(slot) {
                if taken.has_lapsed(now) && bytes < MOST_METADATA_BYTES && ids.insert(&taken.id) {
                    bytes += taken.metadata_bytes;
                    let own = self.lapsed.ids.entry(slot.resource.clone()).or_default();
                    own.insert(taken.id.clone());
                }
            }
        }
        let ids = Vec::from_iter(ids);
        Vec::from_iter((!ids.is_empty()).then(|| tables::load(scope, &ids)))
    }
}
