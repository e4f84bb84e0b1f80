//! What is sent to a database.

use serde::{Deserialize, Serialize};

/// A parameter, or a cell of a result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// SQL's `NULL`.
    Null,
    /// An integer. D1 is exact only below 2^53, and refuses the rest.
    Int(i64),
    /// Unicode text.
    Text(String),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// One SQL statement and its parameters.
///
/// In every dialect each `?` is a placeholder, so a literal question mark has to be bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statement {
    /// The SQL, with a `?` for each parameter.
    pub sql: String,
    /// The parameters, in order.
    pub params: Vec<Value>,
    /// Whether it writes or locks rows.
    pub writes: bool,
}

impl Statement {
    /// A statement that changes nothing.
    pub fn read(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            params: Vec::new(),
            writes: false,
        }
    }

    /// A statement that writes or locks rows.
    pub fn write(sql: impl Into<String>) -> Self {
        Self {
            writes: true,
            ..Self::read(sql)
        }
    }

    /// Adds the next parameter.
    #[must_use]
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.params.push(value.into());
        self
    }

    /// Adds the next several parameters.
    #[must_use]
    #[doc(hidden)]
    pub fn bind_all(mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.params.extend(values.into_iter().map(Into::into));
        self
    }
}

/// `?, ?, ?` for a `count` of 3.
#[doc(hidden)]
pub fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}
