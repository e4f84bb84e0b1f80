//! Loads the held reservations that have run out and are in a booking's way, so that each expiry is
//! decided and announced before its seats are taken again.
//!
//! A batch expires only so many. A booking that still has some in its way goes round again.

use std::collections::{BTreeMap, BTreeSet};

use super::{Calendar, tables};
use crate::sql::Scope;
use crate::value::Id;
use crate::workload::Query;

const MOST_RESERVATIONS: usize = 1000;
const MOST_METADATA_BYTES: usize = 512 * 1024;

#[derive(Clone, Default)]
pub(super) struct Expiries {
    /// For each resource, those that are loaded and that no command has expired yet.
    pub ids: BTreeMap<Id, BTreeSet<Id>>,
    /// The size of each one's metadata.
    sizes: Vec<(Id, usize)>,
    queries: u8,
}

impl Calendar {
    /// The next query: for their sizes, and then for as many as fit.
    pub(super) fn load_lapsed(&mut self, scope: Scope) -> Option<Query<Self>> {
        let (lapsed, expiries) = (&self.taken.lapsed, &mut self.expiries);
        expiries.queries += 1;
        if lapsed.is_empty() || expiries.queries > 2 {
            return None;
        }
        if expiries.queries == 1 {
            let ids = Vec::from_iter(lapsed.keys().take(MOST_RESERVATIONS));
            return Some(Query(tables::sizes(scope, &ids), |calendar, row| {
                let (id, bytes) = tables::size(row)?;
                calendar.expiries.sizes.push((id, bytes));
                Ok(())
            }));
        }
        let (mut ids, mut total) = (Vec::new(), 0);
        for (id, bytes) in &expiries.sizes {
            if let Some(slot) = lapsed.get(id).filter(|_| total < MOST_METADATA_BYTES) {
                total += bytes;
                ids.push(id);
                let own = expiries.ids.entry(slot.resource.clone()).or_default();
                own.insert(id.clone());
            }
        }
        (!ids.is_empty()).then(|| tables::load(scope, &ids))
    }

    /// For a test with no database: finds what a load at `now` would.
    #[cfg(test)]
    pub fn start_load(&mut self, now: crate::value::Time) {
        self.expiries = Expiries::default();
        for (id, it) in self.reservations.iter() {
            let is_met = self.taken.windows.covers(&it.resource, (it.start, it.end));
            if is_met && it.status.has_lapsed(now, it.expires_at) {
                self.taken.lapsed.insert(id.clone(), it.slot());
                self.expiries.sizes.push((id.clone(), 0));
            }
        }
    }
}
