//! A transaction that stays open between round trips, which is what holds row locks.

use futures_util::lock::Mutex;

use super::Session;
use super::connection::Connection;
use crate::platform::BoxFuture;
use crate::sql::{Dialect, Rows, Sql, SqlError, Statement};

/// An open `READ COMMITTED` transaction.
///
/// As [`Sql`] it runs batches inside itself without committing, and each statement sees what was
/// committed before it. Any failure rolls all of it back, and so does dropping it.
#[must_use]
pub struct Transaction<'a> {
    session: &'a Session,
    connection: Mutex<Connection>,
}

impl Session {
    /// Starts a transaction with `statements`, typically one `SELECT ... FOR UPDATE`.
    #[doc(hidden)]
    pub async fn begin(
        &self,
        statements: &[Statement],
    ) -> Result<(Transaction<'_>, Vec<Rows>), SqlError> {
        let mut connection = self.lend().await?;
        let outcome = loop {
            let outcome = connection.begin(statements, self.wait_ms()).await;
            if !connection.was_stale(&outcome) {
                break outcome;
            }
            self.open(&mut connection).await?;
        };
        match outcome {
            Ok(results) => {
                let connection = Mutex::new(connection);
                Ok((
                    Transaction {
                        session: self,
                        connection,
                    },
                    results,
                ))
            }
            Err(error) => {
                self.take_back(connection).await;
                Err(error)
            }
        }
    }
}

impl Transaction<'_> {
    /// Runs `statements` (there may be none) and commits. Later calls fail.
    pub async fn commit(&self, statements: &[Statement]) -> Result<Vec<Rows>, SqlError> {
        let mut connection = self.connection.lock().await.take();
        let outcome = connection.commit(statements, self.session.wait_ms()).await;
        self.session.take_back(connection).await;
        outcome
    }

    /// Rolls back, unless the transaction has ended already.
    pub async fn rollback(self) {
        let mut connection = self.connection.into_inner();
        // If this fails the connection is dropped, which rolls back too.
        if connection.rollback(self.session.wait_ms()).await.is_ok() {
            self.session.take_back(connection).await;
        }
    }
}

impl Sql for Transaction<'_> {
    fn dialect(&self) -> Dialect {
        self.session.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            let mut connection = self.connection.lock().await;
            let outcome = connection.run(statements, self.session.wait_ms()).await;
            if outcome.is_err() {
                self.session.take_back(connection.take()).await;
            }
            outcome
        })
    }
}
