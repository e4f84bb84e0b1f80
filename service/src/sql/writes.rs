//! Gathers the rows of many decisions into one statement for each table.

use std::collections::BTreeMap;

use fencepost::sql::{Dialect, Statement, Value, placeholders};
use serde_json::Value as Json;

use super::{Scope, to_json};
use crate::Id;

/// Keeps a statement far below PostgreSQL's 65,535 parameters.
const MOST_ROWS: usize = 1000;
/// Keeps a statement's text, once escaped as JSON, below D1's 2 MB.
const MOST_BYTES: usize = 512 * 1024;

/// A table whose first column is `tenant`.
pub(crate) struct Table {
    pub name: &'static str,
    /// The other columns, those of the primary key first.
    pub columns: &'static [&'static str],
    /// How many of `columns` are in the primary key.
    pub key_columns: usize,
    pub conflict: Conflict,
}

/// What becomes of a row whose key is taken.
#[derive(Clone, Copy)]
pub(crate) enum Conflict {
    /// The commit fails.
    Fail,
    Replace,
    Keep,
    /// These assignments are made.
    Assign(fn(Dialect) -> String),
}

/// What a commit will change.
#[derive(Default)]
pub(crate) struct Writes {
    /// With the rest of its condition, and the list.
    amendments: BTreeMap<(&'static Amendment, String), Vec<String>>,
    /// By table and then by primary key, so that every commit locks rows in the same order.
    rows: BTreeMap<&'static str, (&'static Table, RowsByKey)>,
    count: usize,
}

type RowsByKey = BTreeMap<String, Vec<Value>>;

/// An `UPDATE` or `DELETE` of the rows whose `column` is in a list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amendment {
    pub table: &'static str,
    /// What it assigns. With nothing, it deletes.
    pub set: Option<&'static str>,
    pub column: &'static str,
    /// The index to use, if not the primary key. Unless told, SQLite walks all of a tenant's rows.
    pub index: Option<&'static str>,
}

impl Amendment {
    fn head(&self, dialect: Dialect) -> String {
        let table = match (self.index, dialect) {
            (Some(index), Dialect::Sqlite) => format!("{} INDEXED BY {index}", self.table),
            _ => self.table.into(),
        };
        match self.set {
            Some(assignments) => format!("UPDATE {table} SET {assignments}"),
            None => format!("DELETE FROM {table}"),
        }
    }
}

impl Writes {
    /// Writes a row, in place of any that this commit has for the same key.
    pub fn put(&mut self, table: &'static Table, row: Vec<Value>) {
        debug_assert_eq!(row.len(), table.columns.len(), "{}", table.name);
        let key = Json::from_iter(row[..table.key_columns].iter().map(to_json)).to_string();
        let entry = self.rows.entry(table.name);
        let (_, rows) = entry.or_insert_with(|| (table, RowsByKey::new()));
        rows.insert(key, row);
        self.count += 1;
    }

    /// Amends the rows that have `id` and meet `tail`, before any row is written.
    pub fn amend(&mut self, amendment: &'static Amendment, id: &Id, tail: String) {
        let ids = self.amendments.entry((amendment, tail));
        ids.or_default().push(id.to_string());
        self.count += 1;
    }

    /// Rises with every change that is asked for.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn into_statements(self, scope: Scope) -> Vec<Statement> {
        let mut statements = Vec::new();
        for ((amendment, tail), ids) in self.amendments {
            let filter = (scope.filter()).among(amendment.column, ids.iter().map(String::as_str));
            statements.push(filter.write(&amendment.head(scope.dialect), &tail));
        }
        for (table, rows) in self.rows.into_values() {
            statements.extend(table.insert(scope, rows.into_values().collect()));
        }
        statements
    }
}

impl Table {
    /// As few statements as will hold `rows`.
    pub fn insert(&self, scope: Scope, rows: Vec<Vec<Value>>) -> Vec<Statement> {
        let (mut statements, mut chunk, mut chunk_bytes) = (Vec::new(), Vec::new(), 0);
        for row in rows {
            let bytes: usize = row.iter().map(size).sum();
            if !chunk.is_empty() && (chunk.len() == MOST_ROWS || chunk_bytes + bytes > MOST_BYTES) {
                statements.push(self.insert_chunk(scope, std::mem::take(&mut chunk)));
                chunk_bytes = 0;
            }
            chunk.push(row);
            chunk_bytes += bytes;
        }
        statements.extend((!chunk.is_empty()).then(|| self.insert_chunk(scope, chunk)));
        statements
    }

    fn insert_chunk(&self, scope: Scope, rows: Vec<Vec<Value>>) -> Statement {
        let tenant = Value::from(scope.tenant.as_str());
        let (source, params) = if scope.dialect == Dialect::Sqlite && rows.len() > 1 {
            // Two parameters, however many rows. The WHERE tells ON CONFLICT from a join's ON.
            let cell = |index| format!(", json_extract(value, '$[{index}]')");
            let cells: String = (0..self.columns.len()).map(cell).collect();
            let array = |row: &Vec<Value>| Json::from_iter(row.iter().map(to_json));
            let rows = Json::from_iter(rows.iter().map(array)).to_string();
            let select = format!("SELECT ?{cells} FROM json_each(?) WHERE true");
            (select, vec![tenant, rows.into()])
        } else {
            let tuple = format!("({})", placeholders(1 + self.columns.len()));
            let values = format!("VALUES {}", vec![tuple.as_str(); rows.len()].join(", "));
            let with_tenant = |row| std::iter::once(tenant.clone()).chain(row);
            (values, rows.into_iter().flat_map(with_tenant).collect())
        };
        let (name, columns) = (self.name, self.columns.join(", "));
        let on_conflict = self.on_conflict(scope.dialect);
        Statement {
            sql: format!("INSERT INTO {name} (tenant, {columns}) {source} {on_conflict}"),
            params,
            writes: true,
        }
    }

    /// The columns of its primary key.
    pub fn key(&self) -> String {
        format!("tenant, {}", self.columns[..self.key_columns].join(", "))
    }

    fn on_conflict(&self, dialect: Dialect) -> String {
        let assignments = match self.conflict {
            Conflict::Fail => return String::new(),
            Conflict::Keep => return dialect.on_conflict_ignore("tenant"),
            Conflict::Assign(assignments) => assignments(dialect),
            Conflict::Replace => {
                let replace = |column: &&str| format!("{column} = {}", dialect.inserted(column));
                Vec::from_iter(self.columns[self.key_columns..].iter().map(replace)).join(", ")
            }
        };
        dialect.on_conflict(&self.key(), &assignments)
    }
}

fn size(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Null | Value::Int(_) => 20,
    }
}
