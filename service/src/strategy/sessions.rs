//! Locks that belong to a connection to PostgreSQL or MySQL.

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Session, Sql, SqlError, Statement, Transaction};

use super::lock_names;
use crate::observer::{Event, Step};
use crate::pipeline::{Attempt, Batch, versions};
use crate::value::{Error, Result};

/// A refused write deletes the row that it made, which others may be waiting for. After making it
/// this often, a write goes on without its lock, under the version guard.
const MOST_MAKINGS: u32 = 3;

pub(crate) fn session(batch: &Batch) -> Result<Arc<Session>> {
    let session = batch.pipeline.database.session.clone();
    session.ok_or_else(|| Error::unavailable("this strategy needs PostgreSQL or MySQL"))
}

/// Locks the version rows of the batch's keys, and attempts it in that transaction.
pub(crate) fn under_row_locks(batch: &mut Batch) -> BoxFuture<'_, Attempt> {
    Box::pin(async move {
        let session = session(batch)?;
        let locks = RowLocks::take(&session, batch, "FOR UPDATE").await?;
        let attempt = batch.attempt(&locks).await;
        locks.release(batch).await;
        attempt
    })
}

/// A transaction whose first batch of writes is its commit.
pub(crate) struct RowLocks<'a> {
    session: &'a Session,
    transaction: Transaction<'a>,
    has_made_rows: bool,
}

impl<'a> RowLocks<'a> {
    pub async fn take(session: &'a Session, batch: &Batch, clause: &str) -> Result<Self, SqlError> {
        let (scope, keys, start_ms) = (batch.pipeline.scope(), &batch.keys, batch.now_ms());
        let (select, mut makings) = ([versions::lock(scope, keys, clause)], 0);
        let locks = async {
            loop {
                batch.note(Event::DatabaseCalls(1));
                let (transaction, found) = session.begin(&select).await?;
                if makings == MOST_MAKINGS || found.iter().all(|rows| rows.len() == keys.len()) {
                    let has_made_rows = makings > 0;
                    return Ok(Self {
                        session,
                        transaction,
                        has_made_rows,
                    });
                }
                // For a missing row PostgreSQL locks nothing. It is made outside the transaction,
                // where waiting for another's insert cannot deadlock.
                batch.note(Event::DatabaseCalls(2));
                transaction.rollback().await;
                session.batch(&versions::create(scope, keys)).await?;
                makings += 1;
            }
        };
        let locks = locks.await;
        batch.note(Event::Ended(Step::Wait, start_ms));
        locks
    }

    pub async fn release(self, batch: &Batch) {
        let start_ms = batch.now_ms();
        // After a commit, this sends nothing.
        self.transaction.rollback().await;
        if self.has_made_rows {
            // Otherwise each write to a key that does not exist would leave a row for good.
            batch.note(Event::DatabaseCalls(1));
            let delete = versions::delete_unused(batch.pipeline.scope(), &batch.keys);
            drop(self.session.query(delete).await);
        }
        batch.note(Event::Ended(Step::Release, start_ms));
    }
}

impl Sql for RowLocks<'_> {
    fn dialect(&self) -> Dialect {
        self.transaction.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        if statements.iter().any(|statement| statement.writes) {
            Box::pin(self.transaction.commit(statements))
        } else {
            self.transaction.batch(statements)
        }
    }
}

/// Takes named locks, and attempts the batch on the connection that holds them.
pub(super) async fn under_named_locks(batch: &mut Batch) -> Attempt {
    let (session, names, start_ms) = (session(batch)?, lock_names(batch), batch.now_ms());
    let locks = session.lock(&names).await;
    batch.note(Event::Ended(Step::Wait, start_ms));
    batch.note(Event::DatabaseCalls(names.len() as u32));
    let locks = locks?;
    let attempt = batch.attempt(&locks).await;
    let start_ms = batch.now_ms();
    // If this fails the connection is closed, which releases them too.
    drop(locks.release().await);
    batch.note(Event::Ended(Step::Release, start_ms));
    batch.note(Event::DatabaseCalls(1));
    attempt
}
