//! One connection, opened when it is first needed.
#![allow(unused)]

use std::sync::Arc;

use super::{Connector, Server};
use crate::Runtime;
use crate::platform::BoxFuture;
use crate::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};

/// One connection to PostgreSQL or MySQL, opened when it is first needed and again after a failure.
pub struct Session {
    server: Server,
}

fn no_driver<T>() -> Result<T, SqlError> {
    Err(SqlError::new(
        SqlErrorKind::Unavailable,
        "no driver is built in",
    ))
}

impl Session {
    /// A session that has not connected yet.
    pub fn new(server: Server, connector: Arc<dyn Connector>, runtime: Arc<dyn Runtime>) -> Self {
        Self { server }
    }

    /// Where it connects.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Ends every later wait for a row lock or named lock at `deadline_ms` (epoch, on the runtime's
    /// clock) with `LockTimeout`. Without one, each wait may last 10 s.
    pub fn set_deadline(&self, deadline_ms: u64) {}

    /// Starts a `READ COMMITTED` transaction with `statements`, typically `SELECT ... FOR UPDATE`.
    pub async fn begin(
        &self,
        statements: &[Statement],
    ) -> Result<(Transaction<'_>, Vec<Rows>), SqlError> {
        no_driver()
    }

    /// Takes all of the named locks or none, in sorted order.
    pub async fn lock(&self, names: &[impl AsRef<str>]) -> Result<NamedLocks<'_>, SqlError> {
        no_driver()
    }

    /// Closes the connection, if one is open. The next use opens another.
    pub async fn close(&self) {}
}

/// An open transaction. As [`Sql`], it runs batches inside itself without committing. Any failure
/// rolls all of it back, and so does dropping it.
#[must_use]
pub struct Transaction<'a>(&'a Session);

impl Transaction<'_> {
    /// Runs `statements` (there may be none) and commits. Later calls fail.
    pub async fn commit(&self, statements: &[Statement]) -> Result<Vec<Rows>, SqlError> {
        no_driver()
    }

    /// Rolls back, unless the transaction has ended already.
    pub async fn rollback(self) {}
}

/// Named locks that are held. As [`Sql`], it runs batches on the connection that holds them, and
/// fails if that connection is gone. Dropping it closes the connection.
#[must_use]
pub struct NamedLocks<'a>(&'a Session);

impl NamedLocks<'_> {
    /// Releases the locks, and fails if the server says that one was not held.
    pub async fn release(self) -> Result<(), SqlError> {
        no_driver()
    }
}

impl Sql for Session {
    fn dialect(&self) -> Dialect {
        self.server.dialect
    }
    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async { no_driver() })
    }
}

impl Sql for Transaction<'_> {
    fn dialect(&self) -> Dialect {
        self.0.server.dialect
    }
    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async { no_driver() })
    }
}

impl Sql for NamedLocks<'_> {
    fn dialect(&self) -> Dialect {
        self.0.server.dialect
    }
    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async { no_driver() })
    }
}
