//! Takes the lines that have expired out of `held`, at a cost that does not grow with their number.
//!
//! A commit deletes only so many of them. If more have expired, `held` follows from the sum of either
//! the expired lines or the live ones, whichever are fewer. The rest stay for later commits, and stay
//! expired, because a key's time never goes back.
//!
//! So a count starts by reading the lines to delete. If it reaches its limit, it sums both sides, up to
//! a higher and higher limit, until one side is whole.

use std::collections::BTreeMap;

use fencepost::sql::{Row, Statement};

use super::tables::HOLD_LINES;
use super::{Inventory, key};
use crate::sql::Scope;
use crate::value::{Id, Result, Time};
use crate::workload::{Clock, Query};

/// How many more lines a commit may delete than it makes.
const SPARE_DELETES: usize = 200;
/// By how much the limit on a sum rises while both sides reach it.
const GROWTH: usize = 8;
const MOST_DELETES: usize = 5000;

#[derive(Clone, Default)]
pub(super) struct Expired {
    /// For each SKU that has expired lines, those to delete: their expiry, hold and quantity.
    pub lines: BTreeMap<Id, Vec<(Time, Id, i64)>>,
    /// The times by which the lines were judged.
    pub clock: Clock,
    count: Count,
}

/// The count that is under way, for SKUs that share a time.
#[derive(Clone, Default)]
struct Count {
    skus: Vec<Id>,
    now: Time,
    /// A side that has fewer lines than this is whole.
    limit: usize,
    expired: Side,
    live: Option<Side>,
}

#[derive(Clone, Default)]
struct Side {
    lines: usize,
    units: BTreeMap<Id, i64>,
}

impl Side {
    /// Adds a row that starts with a SKU, a number of lines and their units.
    fn add(&mut self, row: &Row) -> Result<()> {
        self.lines += row.int(1)? as usize;
        *self.units.entry(Id::trusted(row.text(0)?)).or_default() += row.int(2)?;
        Ok(())
    }

    fn units(&self, sku: &Id) -> i64 {
        self.units.get(sku).copied().unwrap_or(0)
    }
}

impl Inventory {
    /// The next queries, until every level's `held` is that of its live lines.
    pub(super) fn count_expired(
        &mut self,
        new_lines: usize,
        clock: &Clock,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        self.expired.clock = clock.clone();
        let count = &mut self.expired.count;
        let live = count.live.as_ref().filter(|live| live.lines < count.limit);
        if !count.skus.is_empty() && count.expired.lines >= count.limit && live.is_none() {
            // Sums that cost more are followed by more deletes, or they would be repeated too often.
            let deletes = count.live.is_some().then(|| count.limit.min(MOST_DELETES));
            let mut queries = count.widen(scope);
            if let Some(deletes) = deletes {
                self.expired
                    .lines
                    .retain(|sku, _| !count.skus.contains(sku));
                queries.push(count.lines_to_delete(deletes, scope));
            }
            return queries;
        }
        for sku in &count.skus {
            let mut level = self.levels.get(sku).copied().unwrap_or_default();
            level.expired = match live {
                Some(live) => level.held - live.units(sku),
                None => count.expired.units(sku),
            };
            (level.held, level.first_expiry) = (level.held - level.expired, None);
            self.levels.insert(sku.clone(), level);
            self.expired.lines.entry(sku.clone()).or_default();
        }

        // The times of keys differ only after the database's clock has gone back.
        let mut due = BTreeMap::<Time, Vec<Id>>::new();
        for (sku, level) in self.levels.iter() {
            if let Some(first_expiry) = level.first_expiry
                && let now = clock.of(&key(sku))
                && first_expiry <= now
            {
                due.entry(now).or_default().push(sku.clone());
            }
        }
        let (now, skus) = due.pop_first().unwrap_or_default();
        *count = Count {
            skus,
            now,
            limit: new_lines + SPARE_DELETES,
            ..Count::default()
        };
        Vec::from_iter((!count.skus.is_empty()).then(|| count.lines_to_delete(count.limit, scope)))
    }
}

impl Count {
    fn lines_to_delete(&self, limit: usize, scope: Scope) -> Query<Inventory> {
        let select = self.select(
            scope,
            "sku, 1 AS one, quantity, expires_at, hold",
            "<=",
            limit,
        );
        Query(select, |Inventory { expired, .. }, row| {
            let (expires_at, hold) = (Time::from_ms(row.int(3)?), Id::trusted(row.text(4)?));
            let lines = expired.lines.entry(Id::trusted(row.text(0)?)).or_default();
            lines.push((expires_at, hold, row.int(2)?));
            match expired.count.live {
                None => expired.count.expired.add(row),
                Some(_) => Ok(()),
            }
        })
    }

    /// Sums both sides, up to a higher limit.
    fn widen(&mut self, scope: Scope) -> Vec<Query<Inventory>> {
        self.limit *= GROWTH;
        (self.expired, self.live) = (Side::default(), Some(Side::default()));
        let sum = |comparison| {
            let lines = self.select(scope, "sku, quantity", comparison, self.limit);
            let sql = format!(
                "SELECT sku, COUNT(*) AS line_count, SUM(quantity) AS units \
                 FROM ({}) AS some_lines GROUP BY sku",
                lines.sql
            );
            Statement { sql, ..lines }
        };
        vec![
            Query(sum("<="), |it, row| it.expired.count.expired.add(row)),
            Query(sum(">"), |it, row| {
                it.expired.count.live.get_or_insert_default().add(row)
            }),
        ]
    }

    fn select(&self, scope: Scope, columns: &str, comparison: &str, limit: usize) -> Statement {
        let (skus, bound) = (
            Vec::from_iter(&self.skus),
            format!("{comparison} {}", self.now.ms()),
        );
        let lines = scope.by_ids(HOLD_LINES.name, &["sku"], &skus);
        lines.read_some(columns, "expires_at", &bound, limit)
    }
}
