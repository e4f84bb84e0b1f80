//! Deletes what is no longer needed, a bounded amount at a time. No answer depends on it.

use fencepost::sql::{Dialect, Sql, Statement, Value};

use crate::limits::IDEMPOTENCY_MS;
use crate::pipeline::{RECORDS, VERSIONS};
use crate::sql::Table;
use crate::workload::tables;
use crate::{Result, Tenant};

/// Few enough that the writes behind a delete barely notice it.
const ROWS_A_STATEMENT: u64 = 5000;
/// Leaves a scheduled Worker on the free plan queries to spare.
const ROUNDS: usize = 20;

/// Deletes up to 100,000 idempotency records whose 7 days have passed, and says how many.
pub async fn records(sql: &dyn Sql) -> Result<u64> {
    let dialect = sql.dialect();
    let old = format!("created_at < (SELECT {} - ?)", dialect.now_ms());
    let delete = delete_some(dialect, &RECORDS, &old, IDEMPOTENCY_MS.into());
    Ok(repeat(sql, &[delete]).await?.0)
}

/// Deletes the rows of `tenant`. True if none is left.
pub(crate) async fn tenant(sql: &dyn Sql, tenant: &Tenant) -> Result<bool> {
    let delete = |table| delete_some(sql.dialect(), table, "tenant = ?", tenant.as_str().into());
    let tables = tables().chain([&RECORDS, &VERSIONS]);
    Ok(repeat(sql, &Vec::from_iter(tables.map(delete))).await?.1)
}

/// How many rows were deleted, and whether that was all of them.
async fn repeat(sql: &dyn Sql, deletes: &[Statement]) -> Result<(u64, bool)> {
    let mut deleted = 0;
    for _ in 0..ROUNDS {
        let results = sql.batch(deletes).await?;
        deleted += results.iter().map(|rows| rows.changed).sum::<u64>();
        if results.iter().all(|rows| rows.changed < ROWS_A_STATEMENT) {
            return Ok((deleted, true));
        }
    }
    Ok((deleted, false))
}

fn delete_some(dialect: Dialect, table: &Table, condition: &str, value: Value) -> Statement {
    let (name, key) = (table.name, table.key());
    let some = format!("FROM {name} WHERE {condition} LIMIT {ROWS_A_STATEMENT}");
    let delete = match dialect {
        Dialect::Mysql => format!("DELETE {some}"),
        _ => format!("DELETE FROM {name} WHERE ({key}) IN (SELECT {key} {some})"),
    };
    Statement::write(delete).bind(value)
}
