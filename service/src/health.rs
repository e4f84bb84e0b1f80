//! Whether a database could take a write.

use fencepost::Runtime;
use fencepost::sql::{Dialect, Statement};

use crate::pipeline::RECORDS;
use crate::pipeline::versions::VERSIONS;
use crate::sql::Database;
use crate::sql::Table;
use crate::sql::feed::{EVENTS, FEEDS};
use crate::value::Result;
use crate::workload::tables;

/// The migrations' tables that no commit writes.
const OTHER_TABLES: &[&str] = &["sandboxes", "fencepost_locks"];
/// Several pages, since a full database may still have room in those that it has.
const PROBE_BYTES: u64 = 16 * 1024;

impl Database {
    /// Fails unless the database has every table and column. It writes nothing.
    pub async fn check_tables(&self) -> Result<()> {
        let select = select_nothing_from_every_table(self.sql.dialect());
        self.sql.query(select).await?;
        Ok(())
    }

    /// Fails unless the database commits a write. It leaves no row.
    pub async fn check_write(&self, runtime: &dyn Runtime) -> Result<()> {
        // Random text, which PostgreSQL cannot compress. No tenant has an empty name.
        let seed = runtime.random();
        let word = |index: u64| format!("{:016x}", seed.wrapping_mul(index));
        let (id, text) = (word(1), String::from_iter((0..PROBE_BYTES / 16).map(word)));
        let insert = "INSERT INTO holds (tenant, id, status, items, expires_at) \
            VALUES ('', ?, '', ?, 0)";
        let probe = [
            Statement::write(insert).bind(&id).bind(text),
            Statement::write("DELETE FROM holds WHERE tenant = '' AND id = ?").bind(id),
        ];
        self.sql.batch(&probe).await?;
        Ok(())
    }
}

fn select_nothing_from_every_table(dialect: Dialect) -> Statement {
    let columns = |Table { name, columns, .. }: &Table| {
        format!("(SELECT {} FROM {name}) AS {name}", columns.join(", "))
    };
    let written = tables()
        .chain([&RECORDS, &VERSIONS, &FEEDS, &EVENTS])
        .map(columns);
    let own = match dialect {
        // Where D1 keeps what is too long for one row.
        Dialect::Sqlite => &["record_parts", "hold_parts"][..],
        Dialect::Mysql => &["(SELECT taken_for, length_bound FROM reservations) AS lengths"],
        Dialect::Postgres => &[],
    };
    let others = OTHER_TABLES.iter().chain(own).map(|name| name.to_string());
    let sources = Vec::from_iter(written.chain(others));
    let sources = sources.join(" CROSS JOIN ");
    Statement::read(format!("SELECT 1 AS found FROM {sources} WHERE 1 = 0"))
}
