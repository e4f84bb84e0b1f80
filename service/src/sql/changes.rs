//! What a commit changes: for each row, its last value or its deletion; and its events.
//!
//! So the order of the statements does not matter, and their number does not grow with the batch.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Dialect, Statement, Value};

use super::feed::{self, NewEvent};
use super::{COPIES, OnConflict, Scope, Table, row};
use crate::value::{Id, Time};

const BYTES_A_VALUE: usize = 16;

/// By primary key, so that every commit locks rows in the same order. `None` deletes.
type RowsByKey = BTreeMap<Vec<Value>, Option<Vec<Value>>>;

pub(crate) struct Changes {
    pub(super) dialect: Dialect,
    tables: BTreeMap<&'static str, (&'static Table, RowsByKey)>,
    /// The tables in which a row that is put may be stored already.
    replacing: BTreeSet<&'static str>,
    events: Vec<NewEvent>,
    bytes: usize,
}

impl Changes {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            tables: BTreeMap::new(),
            replacing: BTreeSet::new(),
            events: Vec::new(),
            bytes: 0,
        }
    }

    /// For changes that may be dropped. [`extend`](Self::extend) keeps them.
    pub fn empty(&self) -> Self {
        Self::new(self.dialect)
    }

    pub fn extend(&mut self, later: Self) {
        for (name, (table, rows)) in later.tables {
            let (_, own) = self.tables.entry(name).or_insert((table, RowsByKey::new()));
            own.extend(rows);
        }
        self.replacing.extend(later.replacing);
        self.events.extend(later.events);
        self.bytes += later.bytes;
    }

    pub fn put(&mut self, table: &'static Table, row: Vec<Value>) {
        self.replacing.insert(table.name);
        self.put_new(table, row);
    }

    /// For a row that was not there at the load. If it is there now, the commit may fail.
    pub fn put_new(&mut self, table: &'static Table, row: Vec<Value>) {
        debug_assert_eq!(row.len(), table.columns.len(), "{}", table.name);
        self.set(table, row[..table.key_columns].to_vec(), Some(row));
    }

    pub fn delete(&mut self, table: &'static Table, key: Vec<Value>) {
        self.set(table, key, None);
    }

    /// Adds the JSON of an event to the feed.
    pub fn announce(&mut self, json: String) {
        self.bytes += json.len();
        self.events.push(NewEvent { json, copies: None });
    }

    /// Notes that the last event names the customer of `reservation`.
    pub fn last_event_copies(&mut self, reservation: &Id) {
        if let Some(event) = self.events.last_mut() {
            event.copies = Some(reservation.clone());
        }
    }

    /// Notes that the reply under the idempotency key `record` does.
    pub fn reply_copies(&mut self, reservation: &Id, record: &Id, now: Time) {
        self.put(&COPIES, row![reservation, 0, record, now]);
    }

    /// Their rough size. It rises with every change that is asked for, even of the same row.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn set(&mut self, table: &'static Table, key: Vec<Value>, row: Option<Vec<Value>>) {
        let entry = self.tables.entry(table.name);
        let (_, rows) = entry.or_insert_with(|| (table, RowsByKey::new()));
        let bytes = |value: &Value| match value {
            Value::Text(text) => BYTES_A_VALUE + text.len(),
            _ => BYTES_A_VALUE,
        };
        self.bytes += row
            .as_ref()
            .unwrap_or(&key)
            .iter()
            .map(bytes)
            .sum::<usize>();
        rows.insert(key, row);
    }

    pub fn into_statements(self, scope: Scope) -> Vec<Statement> {
        let mut statements = Vec::new();
        for (table, rows) in self.tables.into_values() {
            let (mut deleted, mut put) = (Vec::new(), Vec::new());
            for (key, row) in rows {
                match row {
                    Some(row) => put.push(row),
                    None => deleted.push(key),
                }
            }
            statements.extend(table.delete(scope, deleted));
            // PostgreSQL pays for an upsert with a second descent of the index.
            let is_plain =
                scope.dialect == Dialect::Postgres && !self.replacing.contains(table.name);
            let conflict = if is_plain {
                OnConflict::Fail
            } else {
                table.conflict
            };
            statements.extend(Table { conflict, ..*table }.insert(scope, put));
        }
        statements.extend(feed::append(scope, &self.events));
        statements
    }

    #[cfg(test)]
    pub fn events(&self) -> Vec<String> {
        self.events.iter().map(|it| it.json.clone()).collect()
    }

    /// What becomes of each row of `table`, in the order of their keys.
    #[cfg(test)]
    pub fn of(&self, table: &Table) -> Vec<Option<Vec<Value>>> {
        let rows = self.tables.get(table.name).into_iter();
        rows.flat_map(|(_, rows)| rows.values().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Tenant;

    const SHELF: Table = Table {
        name: "shelf",
        columns: &["sku", "units"],
        key_columns: 1,
        conflict: OnConflict::Replace,
    };

    #[test]
    fn the_last_change_to_a_row_is_the_only_one() {
        let mut changes = Changes::new(Dialect::Mysql);
        changes.put(&SHELF, row!["cup", 1]);
        changes.delete(&SHELF, row!["cup"]);
        changes.delete(&SHELF, row!["tea"]);
        changes.put(&SHELF, row!["tea", 2]);
        changes.put(&SHELF, row!["tea", 3]);
        assert_eq!(changes.of(&SHELF), [None, Some(row!["tea", 3])]);
    }

    #[test]
    fn many_rows_take_as_many_statements_as_one() {
        for dialect in [Dialect::Sqlite, Dialect::Postgres, Dialect::Mysql] {
            let (mut changes, tenant) = (Changes::new(dialect), &Tenant::main());
            for number in 0..500 {
                changes.put(&SHELF, row![format!("new {number}"), 1]);
                changes.delete(&SHELF, row![format!("old {number}")]);
            }
            assert_eq!(changes.into_statements(Scope { tenant, dialect }).len(), 2);
        }
    }
}
