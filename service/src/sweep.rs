//! Deletes what has outlived its 7 days, or its sandbox.
//!
//! It goes on until nothing is left, in commits of a bounded size. A host that ends it early, at a
//! limit on time or calls, loses none of its work.

use fencepost::sql::{Dialect, Sql, Statement, Value};

use crate::limits::{EVENTS_MS, IDEMPOTENCY_MS};
use crate::pipeline::RECORDS;
use crate::pipeline::versions::VERSIONS;
use crate::sql::feed::{EVENTS, FEEDS};
use crate::sql::{COPIES, Table, row};
use crate::value::Result;
use crate::workload::tables;

/// Few enough that the writes behind a delete barely notice it.
const ROWS_A_STATEMENT: u64 = 5000;

/// Deletes the idempotency records whose 7 days have passed, and says how many rows that took.
pub async fn records(sql: &dyn Sql) -> Result<u64> {
    older_than(sql, &RECORDS, IDEMPOTENCY_MS).await
}

async fn older_than(sql: &dyn Sql, table: &Table, age_ms: i64) -> Result<u64> {
    let dialect = sql.dialect();
    // The order makes the planner use the index, however many rows it expects.
    let old = format!(
        "created_at < (SELECT {} - ?) ORDER BY created_at",
        dialect.now_ms()
    );
    let delete = delete_some(dialect, table, &old).bind(age_ms);
    repeat(sql, vec![delete]).await
}

/// Deletes the events whose 7 days have passed, and says how many rows that took.
pub async fn events(sql: &dyn Sql) -> Result<u64> {
    let dialect = sql.dialect();
    let first_young = format!(
        "SELECT last_id FROM events AS young WHERE young.tenant = feeds.tenant \
         AND created_at >= (SELECT {} - {EVENTS_MS}) ORDER BY young.tenant, last_id LIMIT 1",
        dialect.now_ms()
    );
    let last_old = Statement::read(format!(
        "SELECT tenant, (SELECT MAX(last_id) FROM events WHERE events.tenant = feeds.tenant \
         AND events.last_id < COALESCE(({first_young}), feeds.last_id + 1)) AS last_old FROM feeds"
    ));
    let mut deleted = 0;
    for feed in sql.query(last_old).await?.iter() {
        let (tenant, Some(last_old)) = (feed.text(0)?, feed.optional_int(1)?) else {
            continue;
        };
        // The mark comes first, so that no follower takes a gap for the end.
        let mark = "UPDATE feeds SET swept_id = ? WHERE tenant = ? AND swept_id < ?";
        (sql.query(Statement::write(mark).bind_all(row![last_old, tenant, last_old]))).await?;
        let delete = delete_some(dialect, &EVENTS, "tenant = ? AND last_id <= ?");
        deleted += repeat(sql, vec![delete.bind_all(row![tenant, last_old])]).await?;
    }
    Ok(deleted)
}

/// Deletes the entries that led an erasure to records and events which have been swept. It must come
/// after those two have ended.
pub async fn copies(sql: &dyn Sql) -> Result<u64> {
    const DAY_MS: i64 = 24 * 60 * 60 * 1000;
    // The day allows for clocks, which differ in the ages that they give a copy and its entry.
    older_than(sql, &COPIES, IDEMPOTENCY_MS.max(EVENTS_MS) + DAY_MS).await
}

/// Deletes the rows of every table that meet `condition`.
pub(crate) async fn everything(sql: &dyn Sql, condition: &str, params: &[Value]) -> Result<u64> {
    let delete = |table| delete_some(sql.dialect(), table, condition).bind_all(params.to_vec());
    let tables = tables().chain([&RECORDS, &VERSIONS, &EVENTS, &FEEDS]);
    repeat(sql, tables.map(delete).collect()).await
}

async fn repeat(sql: &dyn Sql, mut deletes: Vec<Statement>) -> Result<u64> {
    let mut deleted = 0;
    while !deletes.is_empty() {
        let results = sql.batch(&deletes).await?;
        deleted += results.iter().map(|rows| rows.changed).sum::<u64>();
        let mut results = results.iter();
        deletes.retain(|_| {
            results
                .next()
                .is_some_and(|rows| rows.changed >= ROWS_A_STATEMENT)
        });
    }
    Ok(deleted)
}

fn delete_some(dialect: Dialect, table: &Table, condition: &str) -> Statement {
    let (name, key) = (table.name, table.key());
    let some = format!("FROM {name} WHERE {condition} LIMIT {ROWS_A_STATEMENT}");
    Statement::write(match dialect {
        Dialect::Mysql => format!("DELETE {some}"),
        Dialect::Sqlite => format!("DELETE FROM {name} WHERE ({key}) IN (SELECT {key} {some})"),
        // By key, it may read the whole table, and would delete a row that was replaced meanwhile.
        Dialect::Postgres => {
            format!("DELETE FROM {name} WHERE ctid = ANY(ARRAY(SELECT ctid {some}))")
        }
    })
}
