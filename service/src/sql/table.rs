//! A table, and the statements that write many of its rows at once.

use fencepost::sql::{Dialect, Statement, Value, placeholders};

use super::Scope;
use super::json_rows::JsonRows;

const MOST_ROWS: usize = 1000;
/// Keeps a parameter, once escaped as JSON, below D1's 2 MB.
const MOST_BYTES: usize = 512 * 1024;

/// A table whose first column is `tenant`.
pub(crate) struct Table {
    pub name: &'static str,
    /// The other columns, those of the primary key first.
    pub columns: &'static [&'static str],
    /// How many of `columns` are in the primary key.
    pub key_columns: usize,
    pub conflict: OnConflict,
}

/// What becomes of a row whose key is taken.
#[derive(Clone, Copy)]
pub(crate) enum OnConflict {
    /// The commit fails.
    Fail,
    Replace,
    Keep,
    /// These assignments are made.
    Assign(fn(Dialect) -> String),
}

impl Table {
    /// As few statements as will hold `rows`. They are written in this order.
    pub fn insert(&self, scope: Scope, rows: Vec<Vec<Value>>) -> Vec<Statement> {
        let insert = |rows| self.insert_chunk(scope, rows);
        chunks(rows).into_iter().map(insert).collect()
    }

    pub(super) fn delete(&self, scope: Scope, keys: Vec<Vec<Value>>) -> Vec<Statement> {
        let (name, key) = (self.name, &self.columns[..self.key_columns]);
        let delete =
            |keys| (scope.by_key(name, key, keys)).write(&format!("DELETE FROM {name}"), "");
        chunks(keys).into_iter().map(delete).collect()
    }

    /// The columns of its primary key.
    pub fn key(&self) -> String {
        [&["tenant"], &self.columns[..self.key_columns]]
            .concat()
            .join(", ")
    }

    fn insert_chunk(&self, scope: Scope, rows: Vec<Vec<Value>>) -> Statement {
        let tenant = Value::from(scope.tenant.as_str());
        let (source, params) = if scope.dialect == Dialect::Mysql || rows.len() == 1 {
            let tuple = format!("({})", placeholders(1 + self.columns.len()));
            let values = format!("VALUES {}", vec![tuple.as_str(); rows.len()].join(", "));
            let with_tenant = |row| std::iter::once(tenant.clone()).chain(row);
            (values, rows.into_iter().flat_map(with_tenant).collect())
        } else {
            let given = JsonRows::new(scope.dialect, &rows);
            // SQLite needs the WHERE to tell ON CONFLICT from a join's ON.
            let (cells, source) = (given.cells.join(", "), given.source);
            let select = format!("SELECT ?, {cells} FROM {source} WHERE true");
            (select, vec![tenant, given.param])
        };
        let (name, columns) = (self.name, self.columns.join(", "));
        let on_conflict = self.on_conflict(scope.dialect);
        let sql = format!("INSERT INTO {name} (tenant, {columns}) {source} {on_conflict}");
        Statement::write(sql).bind_all(params)
    }

    fn on_conflict(&self, dialect: Dialect) -> String {
        let assignments = match self.conflict {
            OnConflict::Fail => return String::new(),
            OnConflict::Keep => return dialect.on_conflict_ignore("tenant"),
            OnConflict::Assign(assignments) => assignments(dialect),
            OnConflict::Replace => {
                let replace = |column: &&str| format!("{column} = {}", dialect.inserted(column));
                Vec::from_iter(self.columns[self.key_columns..].iter().map(replace)).join(", ")
            }
        };
        dialect.on_conflict(&self.key(), &assignments)
    }
}

fn chunks(rows: Vec<Vec<Value>>) -> Vec<Vec<Vec<Value>>> {
    let size = |value: &Value| match value {
        Value::Text(text) => text.len(),
        Value::Null | Value::Int(_) => 20,
    };
    let (mut chunks, mut chunk_bytes) = (Vec::<Vec<_>>::new(), 0);
    for row in rows {
        let bytes: usize = row.iter().map(size).sum();
        chunk_bytes += bytes;
        match chunks.last_mut() {
            Some(chunk) if chunk.len() < MOST_ROWS && chunk_bytes <= MOST_BYTES => chunk.push(row),
            _ => {
                chunks.push(vec![row]);
                chunk_bytes = bytes;
            }
        }
    }
    chunks
}
