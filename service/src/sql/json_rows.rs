//! Any number of rows as one parameter, on SQLite and PostgreSQL.
//!
//! D1 takes 100 parameters a statement, and PostgreSQL plans a long list slowly. MySQL gets its
//! values as text in any case.

use fencepost::sql::{Dialect, Value};

use crate::value::json;

pub(crate) struct JsonRows {
    /// What to select from. It has one placeholder, for `param`.
    pub source: &'static str,
    /// An expression for each column.
    pub cells: Vec<String>,
    pub param: Value,
}

impl JsonRows {
    /// There must be a row.
    pub fn new(dialect: Dialect, rows: &[Vec<Value>]) -> Self {
        let cell = |index: usize| {
            let mut column = rows.iter().map(|row| &row[index]);
            match (dialect, column.find(|value| **value != Value::Null)) {
                (Dialect::Sqlite, _) => format!("json_extract(given.value, '$[{index}]')"),
                (_, Some(Value::Int(_))) => format!("CAST(given.value ->> {index} AS BIGINT)"),
                (_, Some(_)) => format!("(given.value ->> {index})"),
                (_, None) => "NULL".into(),
            }
        };
        Self {
            source: match dialect {
                Dialect::Sqlite => "json_each(?) AS given",
                _ => "jsonb_array_elements(CAST(? AS jsonb)) AS given",
            },
            cells: (0..rows[0].len()).map(cell).collect(),
            param: json(&rows).into(),
        }
    }

    /// `condition`, with the columns in place of its placeholders.
    pub fn fill(&self, condition: &str) -> String {
        let fill = |sql: String, cell: &String| sql.replacen('?', cell, 1);
        self.cells.iter().fold(condition.into(), fill)
    }
}
