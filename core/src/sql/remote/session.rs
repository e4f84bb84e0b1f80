//! One connection, opened when it is first needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::lock::Mutex;

use super::connection::Connection;
use super::driver::{MAX_LIMIT_MS, lock_key};
use super::{Connector, Pool, Server};
use crate::Runtime;
use crate::platform::BoxFuture;
use crate::sql::{Dialect, Rows, Sql, SqlError, Statement};

const NO_DEADLINE: u64 = u64::MAX;
const DEFAULT_WAIT_MS: u64 = 10_000;
/// A lock that was granted at the deadline still has its work to commit.
const MIN_WAIT_MS: u64 = 250;
/// The server must give a waiter's poll up before the lock client does, after 5 s, and sends it again
/// on another connection.
const MAX_TURN_WAIT_MS: u64 = 3_000;

/// One connection to PostgreSQL or MySQL, opened when it is first needed and again after a failure.
///
/// A call that finds the connection dead before anything was committed starts again on a new one.
///
/// Concurrent batches take turns. A transaction or a named lock keeps the connection to itself, so
/// a batch beside it opens another. In a Worker, a session belongs to one request.
///
/// ```no_run
/// use std::sync::Arc;
/// use fencepost::sql::{Server, Session, Sql, Statement, TcpConnector};
///
/// # async fn example() -> Result<(), fencepost::sql::SqlError> {
/// let server = Server::parse("postgres://shop:secret@db.example.com/shop")?;
/// let session = Session::new(server, Arc::new(TcpConnector::new()), fencepost::runtime::system());
///
/// let restock = Statement::write("UPDATE stock SET on_hand = on_hand + 1 WHERE sku = ?");
/// session.query(restock.bind("tea")).await?;
/// session.close().await;
/// # Ok(())
/// # }
/// ```
pub struct Session {
    server: Server,
    connector: Arc<dyn Connector>,
    runtime: Arc<dyn Runtime>,
    deadline_ms: AtomicU64,
    idle: Mutex<Connection>,
    /// With one, `idle` stays closed.
    pool: Option<Arc<Pool>>,
}

impl Session {
    /// A session that has not connected yet.
    pub fn new(server: Server, connector: Arc<dyn Connector>, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            server,
            connector,
            deadline_ms: NO_DEADLINE.into(),
            idle: Mutex::new(Connection::closed(runtime.clone())),
            pool: None,
            runtime,
        }
    }

    /// Borrows a connection for each batch, transaction or named lock, and keeps none in between.
    /// All the sessions of a pool must have the same server.
    #[doc(hidden)]
    #[must_use]
    pub fn borrowing_from(self, pool: Arc<Pool>) -> Self {
        let pool = Some(pool);
        Self { pool, ..self }
    }

    /// Where it connects.
    #[doc(hidden)]
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Ends every later wait for a row lock or named lock at `deadline_ms` (epoch, on the runtime's
    /// clock) with `LockTimeout`. Without one, each wait may last 10 s.
    ///
    /// A wait is always given 250 ms. MySQL rounds that of an `INSERT`, `UPDATE` or `DELETE` up to
    /// whole seconds. A call of `SqlLease` waits for 3 s at most; on MySQL, that is for its turn, and
    /// the row gets 1 s more, even if the server refuses the turn.
    ///
    /// A session that holds a row lock or a named lock may be silent for as long as it could wait,
    /// and 5 s more. Then the server ends its connection, and frees the locks.
    pub fn set_deadline(&self, deadline_ms: u64) {
        self.deadline_ms
            .store(deadline_ms.min(NO_DEADLINE - 1), Relaxed);
    }

    /// Closes the connection, if one is open. The next use opens another.
    pub async fn close(&self) {
        self.idle.lock().await.close().await;
    }

    pub(super) fn wait_ms(&self) -> u64 {
        match self.deadline_ms.load(Relaxed) {
            NO_DEADLINE => DEFAULT_WAIT_MS,
            deadline_ms => deadline_ms
                .saturating_sub(self.runtime.now_ms())
                .clamp(MIN_WAIT_MS, MAX_LIMIT_MS),
        }
    }

    /// The connection, for one caller alone. Unless it is given back, dropping it closes it.
    pub(super) async fn lend(&self) -> Result<Connection, SqlError> {
        let mut connection = match &self.pool {
            Some(pool) => pool.lend(&self.runtime, self.wait_ms()).await?,
            None => self.idle.lock().await.take(),
        };
        self.open(&mut connection).await?;
        Ok(connection)
    }

    /// Takes back a connection that holds nothing.
    pub(super) async fn take_back(&self, mut connection: Connection) {
        if let Some(pool) = &self.pool {
            return pool.take_back(connection, self.runtime.now_ms());
        }
        if let Some(mut idle) = self.idle.try_lock()
            && !idle.is_open()
        {
            *idle = connection;
            return;
        }
        connection.close().await;
    }

    pub(super) async fn open(&self, connection: &mut Connection) -> Result<(), SqlError> {
        connection
            .open(&self.server, &*self.connector, self.wait_ms())
            .await
    }

    async fn run(
        &self,
        row: Option<&str>,
        statements: &[Statement],
    ) -> Result<Vec<Rows>, SqlError> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        if self.pool.is_none() {
            let mut connection = self.idle.lock().await;
            self.open(&mut connection).await?;
            return self.run_or_reopen(&mut connection, row, statements).await;
        }
        let mut connection = self.lend().await?;
        let outcome = self.run_or_reopen(&mut connection, row, statements).await;
        self.take_back(connection).await;
        outcome
    }

    async fn run_or_reopen(
        &self,
        connection: &mut Connection,
        row: Option<&str>,
        statements: &[Statement],
    ) -> Result<Vec<Rows>, SqlError> {
        loop {
            let outcome = self.run_on(connection, row, statements).await;
            if !connection.was_stale(&outcome) {
                return outcome;
            }
            self.open(connection).await?;
        }
    }

    /// Each time that a row changes size, InnoDB makes a new lock for every transaction that waits
    /// for it, and searches all the old ones. A hundred waiters bring the server to a halt, so those
    /// of one `row` wait for a named lock instead. A transaction pool cannot keep one.
    async fn run_on(
        &self,
        connection: &mut Connection,
        row: Option<&str>,
        statements: &[Statement],
    ) -> Result<Vec<Rows>, SqlError> {
        let Some(row) = row else {
            return connection.batch(statements, self.wait_ms()).await;
        };
        let wait_ms = self.wait_ms().min(MAX_TURN_WAIT_MS);
        if self.server.dialect != Dialect::Mysql || self.server.pooled {
            return connection.batch(statements, wait_ms).await;
        }
        let turn = lock_key(&self.server.database, &format!("row\0{row}"));
        connection.batch_in_turn(&turn, statements, wait_ms).await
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
        Box::pin(self.run(None, statements))
    }

    fn batch_on_row<'a>(
        &'a self,
        row: &'a str,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(self.run(Some(row), statements))
    }
}
