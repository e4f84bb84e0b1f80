//! The few places where the three databases need different SQL.

/// A family of databases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite, which is what D1 runs.
    Sqlite,
    /// PostgreSQL.
    Postgres,
    /// MySQL.
    Mysql,
}

impl Dialect {
    /// An expression for the database's clock in epoch milliseconds. It is read when the statement
    /// runs, not when its transaction began.
    #[doc(hidden)]
    pub fn now_ms(self) -> &'static str {
        match self {
            Self::Sqlite => "CAST(ROUND((julianday('now') - 2440587.5) * 86400000) AS INTEGER)",
            Self::Postgres => "CAST(FLOOR(EXTRACT(EPOCH FROM clock_timestamp()) * 1000) AS BIGINT)",
            Self::Mysql => "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
        }
    }

    /// The clause that turns an `INSERT` into an upsert on the columns `key`.
    ///
    /// In `assignments`, write the stored value as `table.column` and the offered one with
    /// [`inserted`](Self::inserted). MySQL assigns from left to right, so a later assignment sees
    /// an earlier one's result.
    #[doc(hidden)]
    pub fn on_conflict(self, key: &str, assignments: &str) -> String {
        match self {
            Self::Mysql => format!("ON DUPLICATE KEY UPDATE {assignments}"),
            _ => format!("ON CONFLICT ({key}) DO UPDATE SET {assignments}"),
        }
    }

    /// The clause that makes an `INSERT` skip a row which exists. `column` is any of its columns.
    #[doc(hidden)]
    pub fn on_conflict_ignore(self, column: &str) -> String {
        match self {
            // INSERT IGNORE would swallow every other error too.
            Self::Mysql => format!("ON DUPLICATE KEY UPDATE {column} = {column}"),
            _ => "ON CONFLICT DO NOTHING".to_owned(),
        }
    }

    /// In an upsert, the value that the `INSERT` offered for `column`.
    #[doc(hidden)]
    pub fn inserted(self, column: &str) -> String {
        match self {
            Self::Mysql => format!("VALUES({column})"),
            _ => format!("excluded.{column}"),
        }
    }

    /// An expression that joins text expressions.
    #[doc(hidden)]
    pub fn concat(self, parts: &[&str]) -> String {
        match self {
            Self::Mysql => format!("CONCAT({})", parts.join(", ")),
            _ => format!("({})", parts.join(" || ")),
        }
    }
}
