//! Builds statements that stay within one tenant, and within every database's limits.

mod filter;
mod writes;

use fencepost::sql::{Dialect, Value};
use serde_json::Value as Json;

pub(crate) use self::filter::Filter;
pub(crate) use self::writes::{Amendment, Conflict, Table, Writes};
use crate::Tenant;

/// Whose rows a statement touches, and in which SQL.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub tenant: &'a Tenant,
    pub dialect: Dialect,
}

impl Scope<'_> {
    /// The database's clock. As a subquery it is read once, so it can bound the scan of an index.
    pub fn clock(self) -> String {
        format!("(SELECT {})", self.dialect.now_ms())
    }
}

pub(crate) fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Int(number) => (*number).into(),
        Value::Text(text) => text.as_str().into(),
    }
}

/// The values of one row.
macro_rules! row {
    ($($value:expr),+ $(,)?) => {
        vec![$(fencepost::sql::Value::from($value)),+]
    };
}
pub(crate) use row;
