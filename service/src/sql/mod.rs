//! Builds statements that stay within one tenant, and within every database's limits.

mod by_key;
mod changes;
mod copies;
mod database;
pub(crate) mod feed;
mod filter;
mod json_rows;
mod parts;
mod table;

use fencepost::sql::Dialect;

pub(crate) use self::by_key::ByKey;
pub(crate) use self::changes::Changes;
pub(crate) use self::copies::COPIES;
pub use self::database::Database;
pub(crate) use self::filter::Filter;
pub(crate) use self::json_rows::JsonRows;
pub(crate) use self::parts::Parts;
pub(crate) use self::table::{OnConflict, Table};
use crate::settings::Tenant;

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

    /// A table to select from, for the planners that would prefer its primary key to `index`.
    pub fn indexed(self, table: &str, index: &str) -> String {
        match self.dialect {
            Dialect::Sqlite => format!("{table} INDEXED BY {index}"),
            Dialect::Mysql => format!("{table} FORCE INDEX ({index})"),
            Dialect::Postgres => table.into(),
        }
    }
}

/// The values of one row.
macro_rules! row {
    ($($value:expr),+ $(,)?) => {
        vec![$(fencepost::sql::Value::from($value)),+]
    };
}
pub(crate) use row;
