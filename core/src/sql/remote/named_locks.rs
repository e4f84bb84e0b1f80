//! MySQL's `GET_LOCK` and PostgreSQL's advisory locks.

use std::collections::BTreeSet;

use futures_util::lock::Mutex;

use super::Session;
use super::connection::Connection;
use super::driver::{LockKey, lock_key, unavailable};
use crate::platform::BoxFuture;
use crate::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};

/// Named locks that are held.
///
/// As [`Sql`] it runs batches on the connection that holds them, and fails if that connection is
/// gone, so nothing is written through it without the locks. Dropping it closes the connection.
#[must_use]
pub struct NamedLocks<'a> {
    session: &'a Session,
    keys: BTreeSet<LockKey>,
    connection: Mutex<Connection>,
}

impl Session {
    /// Takes all of the named locks or none, in an order that every caller shares.
    #[doc(hidden)]
    pub async fn lock(&self, names: &[impl AsRef<str>]) -> Result<NamedLocks<'_>, SqlError> {
        if let Some(obstacle) = self.server().named_lock_obstacle() {
            return Err(SqlError::new(SqlErrorKind::Other, obstacle));
        }
        let database = &self.server().database;
        let keys: BTreeSet<_> = names
            .iter()
            .map(|name| lock_key(database, name.as_ref()))
            .collect();
        let mut connection = self.lend().await?;
        for key in &keys {
            let outcome = loop {
                let outcome = take(&mut connection, key, self.wait_ms()).await;
                // Only the first can find it stale, so no lock is left behind on the old one.
                if !connection.was_stale(&outcome) {
                    break outcome;
                }
                self.open(&mut connection).await?;
            };
            if let Err(error) = outcome {
                // A grant can race its own time-out. Closing frees whatever is held.
                connection.close().await;
                return Err(error);
            }
        }
        Ok(NamedLocks {
            session: self,
            keys,
            connection: Mutex::new(connection),
        })
    }
}

impl NamedLocks<'_> {
    /// Releases the locks, and fails if the server says that one was not held.
    pub async fn release(self) -> Result<(), SqlError> {
        let mut connection = self.connection.into_inner();
        let results = (connection.unlock(&self.keys, self.session.wait_ms())).await?;
        if !results.iter().all(says_yes) {
            return Err(unavailable(
                "a named lock was no longer held at its release: is the connection pooled?",
            ));
        }
        self.session.take_back(connection).await;
        Ok(())
    }
}

impl Sql for NamedLocks<'_> {
    fn dialect(&self) -> Dialect {
        self.session.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            let mut connection = self.connection.lock().await;
            connection.batch(statements, self.session.wait_ms()).await
        })
    }
}

async fn take(connection: &mut Connection, key: &LockKey, wait_ms: u64) -> Result<(), SqlError> {
    if connection.lock(key, wait_ms).await?.iter().all(says_yes) {
        return Ok(());
    }
    let message = format!("a named lock was not granted in {wait_ms} ms");
    Err(SqlError::new(SqlErrorKind::LockTimeout, message))
}

fn says_yes(rows: &Rows) -> bool {
    rows.first().is_some_and(|row| row.int(0) == Ok(1))
}
