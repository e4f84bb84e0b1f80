//! Locks that belong to a connection to PostgreSQL or MySQL.

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Session, Sql, SqlError, Statement, Transaction};

use super::Attempt;
use crate::Step;
use crate::pipeline::{Fault, Round, create_versions, lock_versions};

/// Locks the keys' version rows with `clause`, and runs the round in that transaction.
pub(super) fn under_row_locks<'a>(round: &'a mut Round<'_>, clause: &'static str) -> Attempt<'a> {
    Box::pin(async move {
        let service = round.service;
        let start_ms = service.now_ms();
        let locked = lock_rows(round, service.database.session()?, clause).await;
        round.mark(Step::Wait, start_ms);
        let holder = RowLocks(locked?);
        let outcome = round.run(&holder).await;
        // After a commit, this sends nothing.
        let start_ms = service.now_ms();
        holder.0.rollback().await;
        round.mark(Step::Release, start_ms);
        outcome
    })
}

async fn lock_rows<'s>(
    round: &mut Round<'_>,
    session: &'s Session,
    clause: &str,
) -> Result<Transaction<'s>, SqlError> {
    let scope = round.service.scope();
    let keys = Vec::from_iter(round.runs.iter().flat_map(|run| run.keys.clone()));
    let select = [lock_versions(scope, &keys, clause)];
    round.count_database_calls(1);
    let (transaction, found) = session.begin(&select).await?;
    if found.iter().all(|rows| rows.len() == keys.len()) {
        return Ok(transaction);
    }
    // For a missing row PostgreSQL locks nothing. It is made outside the transaction, where
    // waiting for another's insert cannot deadlock.
    round.count_database_calls(3);
    transaction.rollback().await;
    session.batch(&create_versions(scope, &keys)).await?;
    Ok(session.begin(&select).await?.0)
}

/// A transaction whose first batch of writes is its commit.
struct RowLocks<'a>(Transaction<'a>);

impl Sql for RowLocks<'_> {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        if statements.iter().any(|statement| statement.writes) {
            Box::pin(self.0.commit(statements))
        } else {
            self.0.batch(statements)
        }
    }
}

/// Takes a named lock for each claim, and runs the round on the connection that holds them.
pub(super) async fn under_named_locks(round: &mut Round<'_>) -> Result<(), Fault> {
    let (service, names) = (round.service, round.lock_names());
    let start_ms = service.now_ms();
    let locked = service.database.session()?.lock(&names).await;
    round.mark(Step::Wait, start_ms);
    round.count_database_calls(names.len() as u32);
    let holder = locked?;
    let outcome = round.run(&holder).await;
    let start_ms = service.now_ms();
    // If this fails the connection is closed, which releases them too.
    drop(holder.release().await);
    round.mark(Step::Release, start_ms);
    round.count_database_calls(1);
    outcome
}
