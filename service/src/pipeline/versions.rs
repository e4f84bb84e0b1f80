//! The version of each key, which is what makes a commit safe.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Dialect, Rows, Statement};

use crate::sql::{Conflict, Scope, Table, row};
use crate::workload::Key;
use crate::{Result, Time};

pub(crate) const VERSIONS: Table = Table {
    name: "key_versions",
    columns: &["name", "version", "decided_at"],
    key_columns: 1,
    conflict: Conflict::Assign(guard),
};

/// Unless the stored version is the one that was read, this writes NULL into a `NOT NULL` column.
/// It has to be an error, because D1 commits past an `UPDATE` that matched nothing.
fn guard(dialect: Dialect) -> String {
    let (next, decided_at) = (dialect.inserted("version"), dialect.inserted("decided_at"));
    format!(
        "version = CASE WHEN key_versions.version + 1 = {next} THEN {next} END, \
         decided_at = {decided_at}"
    )
}

/// What the teaching strategies have instead.
fn no_guard(_: Dialect) -> String {
    "version = key_versions.version + 1".into()
}

/// The versions of some keys. A key with no row has version 0.
#[derive(Default)]
pub(super) struct Versions {
    of_key: BTreeMap<Key, i64>,
    /// The database's clock when they were read.
    pub clock: Time,
    /// The time of the last decision on any of them.
    pub decided_at: Time,
}

impl Versions {
    pub fn select(scope: Scope, keys: &[&Key]) -> Statement {
        let now = scope.dialect.now_ms();
        let clock = format!("SELECT '' AS name, 0 AS version, {now} AS decided_at");
        if keys.is_empty() {
            return Statement::read(clock);
        }
        let names = keys.iter().map(|key| key.as_str());
        scope.filter().among("name", names).read(
            "SELECT name, version, decided_at FROM key_versions",
            &format!("UNION ALL {clock}"),
        )
    }

    pub fn read(rows: &Rows) -> Result<Self> {
        let mut versions = Self::default();
        for row in rows.iter() {
            let time = Time::from_ms(row.int(2)?);
            match row.text(0)? {
                "" => versions.clock = time,
                name => {
                    versions.of_key.insert(Key::stored(name), row.int(1)?);
                    versions.decided_at = versions.decided_at.max(time);
                }
            }
        }
        Ok(versions)
    }

    pub fn of(&self, key: &Key) -> i64 {
        self.of_key.get(key).copied().unwrap_or(0)
    }

    /// The statements that raise each of `keys` by one, in an order that every commit shares.
    pub fn raise(
        &self,
        scope: Scope,
        keys: &BTreeSet<Key>,
        now: Time,
        guarded: bool,
    ) -> Vec<Statement> {
        let conflict = Conflict::Assign(if guarded { guard } else { no_guard });
        let raised = |key: &Key| row![key.as_str(), self.of(key) + 1, now];
        let rows = keys.iter().map(raised).collect();
        Table {
            conflict,
            ..VERSIONS
        }
        .insert(scope, rows)
    }

    /// Follows a commit of [`raise`](Self::raise).
    pub fn raised(&mut self, keys: BTreeSet<Key>, now: Time) {
        for key in keys {
            *self.of_key.entry(key).or_default() += 1;
        }
        self.decided_at = now;
    }
}

/// Locks the rows of `keys` that exist, with `clause`, and selects one row for each.
pub(crate) fn lock_versions(scope: Scope, keys: &[Key], clause: &str) -> Statement {
    let filter = scope.filter().among("name", keys.iter().map(Key::as_str));
    let tail = format!("ORDER BY name {clause}");
    filter.write("SELECT name FROM key_versions", &tail)
}

/// Gives each of `keys` a row to lock.
pub(crate) fn create_versions(scope: Scope, keys: &[Key]) -> Vec<Statement> {
    let rows = keys.iter().map(|key| row![key.as_str(), 0, 0]).collect();
    Table {
        conflict: Conflict::Keep,
        ..VERSIONS
    }
    .insert(scope, rows)
}
