//! The version of each key, which is what makes a commit safe.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Dialect, Rows, Sql, Statement};

use crate::sql::{ByKey, OnConflict, Scope, Table, row};
use crate::value::{Result, Time};
use crate::workload::{Clock, Key};

pub(crate) const VERSIONS: Table = Table {
    name: "key_versions",
    columns: &["name", "version", "last_decided_at"],
    key_columns: 1,
    conflict: OnConflict::Assign(guard),
};

/// Unless the stored version is the one that was read, this writes NULL into a `NOT NULL` column.
/// It has to be an error, because D1 commits past an `UPDATE` that matched nothing.
pub(crate) fn guard(dialect: Dialect) -> String {
    let (next, decided_at) = (
        dialect.inserted("version"),
        dialect.inserted("last_decided_at"),
    );
    format!(
        "version = CASE WHEN key_versions.version + 1 = {next} THEN {next} END, \
         last_decided_at = {decided_at}"
    )
}

/// The versions of some keys. A key with no row has version 0.
#[derive(Default)]
pub(super) struct Versions {
    stored: BTreeMap<Key, (i64, Time)>,
    /// The keys that the commit checks and raises, with the time of their last decision.
    raised: BTreeMap<Key, Time>,
}

impl Versions {
    pub fn select(scope: Scope, keys: &BTreeSet<Key>) -> Statement {
        rows_of(scope, keys).read("name, version, last_decided_at")
    }

    pub fn read(rows: &Rows) -> Result<Self> {
        let mut versions = Self::default();
        for row in rows.iter() {
            let stored = (row.int(1)?, Time::from_ms(row.int(2)?));
            versions.stored.insert(Key::stored(row.text(0)?), stored);
        }
        Ok(versions)
    }

    pub fn of(&self, key: &Key) -> i64 {
        self.stored.get(key).map_or(0, |(version, _)| *version)
    }

    /// The time of the last decision on `key`.
    pub fn decided_at(&self, key: &Key) -> Time {
        let stored = self.stored.get(key).map(|(_, decided_at)| decided_at);
        self.raised.get(key).or(stored).copied().unwrap_or_default()
    }

    /// The time of each key, when the database says that it is `now`.
    pub fn clock(&self, now: Time) -> Clock {
        let ahead = self.stored.iter().filter(|(_, (_, time))| *time > now);
        let ahead = ahead.map(|(key, (_, time))| (key.clone(), *time)).collect();
        Clock { now, ahead }
    }

    pub fn raise(&mut self, key: Key, now: Time) {
        self.raised.insert(key, now);
    }

    /// They go up by one for the whole batch, in an order that every commit shares.
    pub fn statements(&self, scope: Scope) -> Vec<Statement> {
        let raised = |(key, now): (&Key, &Time)| row![key.as_str(), self.of(key) + 1, *now];
        VERSIONS.insert(scope, self.raised.iter().map(raised).collect())
    }
}

fn rows_of<'a>(scope: Scope<'a>, keys: &BTreeSet<Key>) -> ByKey<'a> {
    let names = keys.iter().map(|key| row![key.as_str()]);
    scope.by_key(VERSIONS.name, &["name"], names.collect())
}

/// Locks the rows of `keys` that exist, with `clause`, and selects one row for each.
pub(crate) fn lock(scope: Scope, keys: &BTreeSet<Key>, clause: &str) -> Statement {
    Statement {
        writes: true,
        ..rows_of(scope, keys).read_with("name", &format!("ORDER BY name {clause}"))
    }
}

/// Those of `keys` whose rows another transaction has locked.
pub(crate) async fn locked(
    sql: &dyn Sql,
    scope: Scope<'_>,
    keys: &BTreeSet<Key>,
) -> Result<BTreeSet<Key>> {
    let select = [
        rows_of(scope, keys).read("name"),
        lock(scope, keys, "FOR UPDATE SKIP LOCKED"),
    ];
    let names = |rows: &Rows| {
        rows.iter()
            .map(|row| Ok(Key::stored(row.text(0)?)))
            .collect()
    };
    let found: Vec<BTreeSet<Key>> = sql
        .batch(&select)
        .await?
        .iter()
        .map(names)
        .collect::<Result<_>>()?;
    Ok(&found[0] - &found[1])
}

/// Gives each of `keys` a row to lock.
pub(crate) fn create(scope: Scope, keys: &BTreeSet<Key>) -> Vec<Statement> {
    let rows = keys.iter().map(|key| row![key.as_str(), 0, 0]).collect();
    Table {
        conflict: OnConflict::Keep,
        ..VERSIONS
    }
    .insert(scope, rows)
}

/// Undoes [`create`] for the keys that nothing has been written to. No other row may ever be
/// deleted: its key would count from 0 again, and a stale commit could pass the guard.
pub(crate) fn delete_unused(scope: Scope, keys: &BTreeSet<Key>) -> Statement {
    rows_of(scope, keys).write("DELETE FROM key_versions", "AND version = 0")
}
