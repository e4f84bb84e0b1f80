//! What a database sends back.

use serde::{Deserialize, Serialize};

use super::{SqlError, SqlErrorKind, Value};

/// The result of one statement. It dereferences to its rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// The rows that it selected.
    pub rows: Vec<Row>,
    /// How many rows it inserted, matched for update or deleted. MySQL counts an upsert's its own way.
    pub changed: u64,
}

impl std::ops::Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.rows
    }
}

/// One row, read by position. On D1 its columns need distinct names that are not numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// The integer in `column`.
    pub fn int(&self, column: usize) -> Result<i64, SqlError> {
        self.optional_int(column)?
            .ok_or_else(|| mismatch(column, "an integer"))
    }

    /// The integer in `column`, or `None` for `NULL`.
    pub fn optional_int(&self, column: usize) -> Result<Option<i64>, SqlError> {
        match self.0.get(column) {
            Some(Value::Null) => Ok(None),
            Some(Value::Int(number)) => Ok(Some(*number)),
            _ => Err(mismatch(column, "an integer")),
        }
    }

    /// The text in `column`.
    pub fn text(&self, column: usize) -> Result<&str, SqlError> {
        self.optional_text(column)?
            .ok_or_else(|| mismatch(column, "text"))
    }

    /// The text in `column`, or `None` for `NULL`.
    pub fn optional_text(&self, column: usize) -> Result<Option<&str>, SqlError> {
        match self.0.get(column) {
            Some(Value::Null) => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text)),
            _ => Err(mismatch(column, "text")),
        }
    }
}

fn mismatch(column: usize, expected: &str) -> SqlError {
    SqlError::new(
        SqlErrorKind::Other,
        format!("column {column} of the result is not {expected}"),
    )
}
