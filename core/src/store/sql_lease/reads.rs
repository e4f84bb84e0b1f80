//! Looking at locks without writing to their rows. A look must not take over a row in format 1,
//! which would end the leases of that format's clients.

use super::damaged;
use super::replica::Replica;
use crate::Result;
use crate::limits::check_listed;
use crate::queue::Queue;
use crate::sql::{Row, Sql, Statement};
use crate::store::Status;

const ROWS_A_PAGE: usize = 500;

pub async fn status(sql: &dyn Sql, name: &str) -> Result<Status> {
    let rows = sql.query(select(sql, "name = ?").bind(name)).await?;
    let (queue, now_ms) = rows.first().map(replay).transpose()?.unwrap_or_default();
    Ok(queue.into_status(now_ms))
}

pub async fn names_in_use(sql: &dyn Sql, prefix: &str) -> Result<Vec<String>> {
    // Names sort by their bytes in every dialect, so those with the prefix stand together.
    let page = format!("name >= ? AND name <> ? ORDER BY name LIMIT {ROWS_A_PAGE}");
    let (mut names, mut seen, mut last) = (Vec::new(), 0, String::new());
    loop {
        let page = select(sql, &page).bind(prefix.max(&last)).bind(&last);
        let rows = sql.query(page).await?;
        for row in rows.iter() {
            last = row.text(0)?.into();
            if !last.starts_with(prefix) {
                return Ok(names);
            }
            let (queue, now_ms) = replay(row)?;
            if queue.is_in_use(now_ms) {
                names.push(last.clone());
            }
        }
        seen += rows.len();
        check_listed(seen)?;
        if rows.len() < ROWS_A_PAGE {
            return Ok(names);
        }
    }
}

fn select(sql: &dyn Sql, condition: &str) -> Statement {
    let now = sql.dialect().now_ms();
    // Clients in JavaScript give only text back.
    let now_as_text = sql.dialect().concat(&[now, "''"]);
    Statement::read(format!(
        "SELECT name, snapshot, journal, {now_as_text} FROM fencepost_locks \
         WHERE expires_at >= {now} AND {condition}"
    ))
}

/// A row's queue, and the database's time.
fn replay(row: &Row) -> Result<(Queue, u64)> {
    let mut replica = Replica::open("", row.text(1)?).ok_or_else(damaged)?;
    let journal = row.text(2)?;
    if !journal.is_empty() {
        replica.catch_up(0, journal).ok_or_else(damaged)?;
    }
    let now_ms = row.text(3)?.parse().map_err(|_| damaged())?;
    Ok((replica.into_queue(), now_ms))
}
