//! Transactions over one driver, and what each failure means.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::driver::{Access, Driver, Failure, LockKey, unavailable};
use super::turn::excuse_refused_turn;
use super::{Connector, Server};
use crate::Runtime;
use crate::sql::{Dialect, Rows, SqlError, SqlErrorKind, Statement};

/// How much longer than its lock wait a reply may take.
const REPLY_GRACE_MS: u64 = 10_000;
const MIN_CONNECT_MS: u64 = 3_000;
const CLOSE_MS: u64 = 1_000;
/// Whoever has the turn waits for one commit, unless a writer without a turn holds the row.
const ROW_WAIT_IN_TURN_MS: u64 = 1_000;

/// A connection that is either in step with its server or gone.
///
/// The driver is taken out while a reply is awaited and put back only once all of it was read, so a
/// dropped future closes the socket. The same goes for a transaction that is left open.
pub(super) struct Connection {
    driver: Option<Box<dyn Driver>>,
    holds_named_locks: bool,
    /// Set from its reuse until its next reply: up to when a call may start again on a new one.
    retry_until_ms: Option<u64>,
    /// While a [`Pool`](super::Pool) has lent it out, its place there.
    pub place: Option<OwnedSemaphorePermit>,
    runtime: Arc<dyn Runtime>,
}

/// A driver that is in use.
struct Busy<'a> {
    driver: Box<dyn Driver>,
    home: &'a mut Connection,
    wait_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    /// The script ends a transaction of writes, with the `COMMIT` at this index.
    Commit(usize),
    Other,
}

impl Connection {
    pub fn closed(runtime: Arc<dyn Runtime>) -> Self {
        Self {
            driver: None,
            holds_named_locks: false,
            retry_until_ms: None,
            place: None,
            runtime,
        }
    }

    /// Moves the connection out, leaving a closed one.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::closed(self.runtime.clone()))
    }

    pub fn is_open(&mut self) -> bool {
        self.driver.take_if(|driver| driver.is_closed());
        self.driver.is_some()
    }

    pub async fn open(
        &mut self,
        server: &Server,
        connector: &dyn Connector,
        wait_ms: u64,
    ) -> Result<(), SqlError> {
        let is_reused = self.is_open();
        self.retry_until_ms = is_reused.then(|| self.runtime.now_ms().saturating_add(wait_ms));
        if is_reused {
            return Ok(());
        }
        let limit_ms = wait_ms.max(MIN_CONNECT_MS);
        let attempt = self
            .runtime
            .timeout(limit_ms, log_in(server, connector))
            .await;
        let driver = attempt
            .unwrap_or_else(|| Err(unavailable(format!("no answer in {limit_ms} ms"))))
            .map_err(|error| SqlError {
                kind: SqlErrorKind::Unavailable,
                message: format!("cannot connect to the database: {error}"),
                code: error.code,
            })?;
        self.driver = Some(driver);
        Ok(())
    }

    /// Whether `outcome` shows that it had died while it was idle, so that the call is worth making
    /// again after [`open`](Self::open). A restart or a cut is often not seen until something is
    /// sent. Nothing was committed, or the error would be another, and a new connection is never
    /// stale, so a call is made twice at most.
    pub fn was_stale<T>(&self, outcome: &Result<T, SqlError>) -> bool {
        matches!(outcome, Err(error) if error.kind == SqlErrorKind::Unavailable)
            && self.driver.is_none()
            && Some(self.runtime.now_ms()) <= self.retry_until_ms
    }

    pub async fn close(&mut self) {
        if let Some(driver) = self.driver.take() {
            self.runtime.timeout(CLOSE_MS, driver.close()).await;
        }
    }

    /// Runs `statements` as a transaction of their own.
    pub async fn batch(
        &mut self,
        statements: &[Statement],
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        let busy = self.busy(statements, wait_ms)?;
        let writes = statements.iter().any(|statement| statement.writes);
        let access = if writes {
            Access::Write
        } else {
            Access::Snapshot
        };
        let (busy, mut script) = busy.begin(access).await?;
        let preamble = script.len();
        script.extend_from_slice(statements);
        Ok(busy.commit(script, access).await?.split_off(preamble))
    }

    /// Runs `statements` as a transaction, in one round trip, once it has the named lock `turn`, has
    /// waited `wait_ms` for it, or was refused it. The driver must send every statement whatever
    /// becomes of the others.
    pub async fn batch_in_turn(
        &mut self,
        turn: &LockKey,
        statements: &[Statement],
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        let mut busy = self.busy(statements, wait_ms)?;
        let mut script = busy.driver.begin(Access::Write, ROW_WAIT_IN_TURN_MS);
        script.push(busy.driver.lock(turn, wait_ms));
        let own = script.len()..script.len() + statements.len();
        script.extend_from_slice(statements);
        // After the commit, a pool that nobody declared might send the unlock to another connection.
        script.push(busy.driver.unlock(turn));
        script.extend(busy.ending("COMMIT"));
        let is_only_write = |index| own.clone().filter(|at| script[*at].writes).eq([index]);
        let exchanged = busy.exchange(&script).await;
        let outcome = match excuse_refused_turn(exchanged, &own) {
            Ok(mut results) => Ok(results.drain(own).collect()),
            Err(Failure::Refused { index, error, .. }) if is_only_write(index) => Err(error),
            Err(Failure::Refused { error, .. }) => return Err(unconfirmed(error)),
            Err(Failure::Broken(cause)) => return Err(in_doubt(&cause)),
        };
        busy.done();
        outcome
    }

    /// Starts a transaction, and leaves it open after `statements`.
    pub async fn begin(
        &mut self,
        statements: &[Statement],
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        let busy = self.busy(statements, wait_ms)?;
        let (busy, preamble) = busy.begin(Access::Write).await?;
        busy.wait_for_locks(preamble, statements, None).await
    }

    /// Runs `statements` with no more ado, in the open transaction if there is one.
    pub async fn run(
        &mut self,
        statements: &[Statement],
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        let (busy, results) = self
            .busy(statements, wait_ms)?
            .run(statements, Last::Other)
            .await?;
        busy.done();
        Ok(results)
    }

    /// Runs `statements` in the open transaction, and commits it.
    pub async fn commit(
        &mut self,
        statements: &[Statement],
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        self.busy(statements, wait_ms)?
            .commit(statements.to_vec(), Access::Write)
            .await
    }

    /// Rolls the open transaction back.
    pub async fn rollback(&mut self, wait_ms: u64) -> Result<(), SqlError> {
        let busy = self.busy(&[], wait_ms)?;
        let script = busy.ending("ROLLBACK");
        busy.run(&script, Last::Other).await?.0.done();
        Ok(())
    }

    /// Waits for a named lock, in a transaction of its own. The rows say whether it was granted.
    pub async fn lock(&mut self, key: &LockKey, wait_ms: u64) -> Result<Vec<Rows>, SqlError> {
        self.holds_named_locks = true;
        let busy = self.busy(&[], wait_ms)?;
        let select = busy.driver.lock(key, wait_ms);
        let preamble = busy.driver.begin(Access::Write, wait_ms);
        busy.wait_for_locks(preamble, &[select], Some(Statement::read("COMMIT")))
            .await
    }

    /// Frees all of its named locks. The rows say whether each was held.
    pub async fn unlock(
        &mut self,
        keys: &BTreeSet<LockKey>,
        wait_ms: u64,
    ) -> Result<Vec<Rows>, SqlError> {
        self.holds_named_locks = false;
        let driver = self.driver.as_deref().ok_or_else(gone)?;
        let unlocks = keys.iter().map(|key| driver.unlock(key));
        let script = Vec::from_iter(unlocks.chain(driver.lift_idle_limit()));
        let mut results = self.run(&script, wait_ms).await?;
        results.truncate(keys.len());
        Ok(results)
    }

    fn busy(&mut self, statements: &[Statement], wait_ms: u64) -> Result<Busy<'_>, SqlError> {
        let mut driver = self.driver.take().ok_or_else(gone)?;
        if driver.is_closed() {
            return Err(gone());
        }
        statements.iter().try_for_each(check_params)?;
        Ok(Busy {
            driver,
            home: self,
            wait_ms,
        })
    }
}

impl Busy<'_> {
    fn done(self) {
        self.home.driver = Some(self.driver);
    }

    /// Starts a transaction, and returns those of its opening statements that can travel with the
    /// caller's own.
    async fn begin(mut self, access: Access) -> Result<(Self, Vec<Statement>), SqlError> {
        let mut preamble = self.driver.begin(access, self.wait_ms);
        if self.driver.awaits_begin(access) {
            (self, _) = self.run(&[preamble.remove(0)], Last::Other).await?;
        }
        Ok((self, preamble))
    }

    /// `COMMIT` or `ROLLBACK`, and what must follow it in a transaction that writes.
    fn ending(&self, verb: &str) -> Vec<Statement> {
        let lift = (self.driver.lift_idle_limit()).filter(|_| !self.home.holds_named_locks);
        [Statement::read(verb)].into_iter().chain(lift).collect()
    }

    async fn wait_for_locks(
        self,
        mut script: Vec<Statement>,
        statements: &[Statement],
        end: Option<Statement>,
    ) -> Result<Vec<Rows>, SqlError> {
        let mut positions = Vec::new();
        for statement in statements {
            let bounded = self.driver.bounded(statement, self.wait_ms);
            script.extend(bounded.before);
            positions.push(script.len());
            script.push(bounded.statement);
            script.extend(bounded.after);
        }
        script.extend(end);
        let (busy, mut results) = self.run(&script, Last::Other).await?;
        busy.done();
        Ok(positions
            .into_iter()
            .map(|at| std::mem::take(&mut results[at]))
            .collect())
    }

    async fn commit(
        mut self,
        mut script: Vec<Statement>,
        access: Access,
    ) -> Result<Vec<Rows>, SqlError> {
        let (mut results, count) = (Vec::new(), script.len());
        let mut last = Last::Other;
        if access == Access::Write {
            // A COMMIT that was sent unseen would apply the statements that were not refused.
            if !self.driver.refusal_aborts() {
                (self, results) = self.run(&std::mem::take(&mut script), Last::Other).await?;
            }
            last = Last::Commit(script.len());
            script.extend(self.ending("COMMIT"));
        } else {
            script.push(Statement::read("COMMIT"));
        }
        let (busy, rest) = self.run(&script, last).await?;
        busy.done();
        results.extend(rest);
        results.truncate(count);
        Ok(results)
    }

    /// On failure the transaction has been rolled back, or the socket closed.
    async fn run(
        mut self,
        script: &[Statement],
        last: Last,
    ) -> Result<(Self, Vec<Rows>), SqlError> {
        match self.exchange(script).await {
            Ok(results) => Ok((self, results)),
            Err(Failure::Broken(cause)) if last != Last::Other => Err(in_doubt(&cause)),
            Err(Failure::Broken(cause)) => Err(unavailable(format!(
                "the connection to the database failed: {cause}"
            ))),
            Err(Failure::Refused { index, error, .. }) => {
                let explained = error.is_constraint() || error.kind == SqlErrorKind::Deadlock;
                if matches!(last, Last::Commit(at) if index >= at) && !explained {
                    return Err(unconfirmed(error));
                }
                // After a failover, only a new connection finds the new primary.
                if error.kind == SqlErrorKind::Unavailable {
                    return Err(error);
                }
                // A COMMIT that followed the refusal has rolled back already.
                if last != Last::Other || self.exchange(&self.ending("ROLLBACK")).await.is_ok() {
                    self.done();
                }
                Err(error)
            }
        }
    }

    async fn exchange(&mut self, script: &[Statement]) -> Result<Vec<Rows>, Failure> {
        let limit_ms = self.wait_ms.saturating_add(REPLY_GRACE_MS);
        let reply = self
            .home
            .runtime
            .timeout(limit_ms, self.driver.run(script))
            .await;
        if matches!(reply, Some(Ok(_))) {
            self.home.retry_until_ms = None;
        }
        reply.unwrap_or_else(|| Err(Failure::Broken(format!("no reply in {limit_ms} ms"))))
    }
}

async fn log_in(server: &Server, connector: &dyn Connector) -> Result<Box<dyn Driver>, SqlError> {
    let socket = connector.connect(server).await.map_err(unavailable)?;
    match server.dialect {
        #[cfg(feature = "postgres")]
        Dialect::Postgres => super::postgres::log_in(socket, server).await,
        #[cfg(feature = "mysql")]
        Dialect::Mysql => super::mysql::log_in(socket, server).await,
        dialect => Err(unavailable(format!(
            "the cargo feature for {dialect:?} is off"
        ))),
    }
}

fn check_params(statement: &Statement) -> Result<(), SqlError> {
    let (marks, values) = (statement.sql.matches('?').count(), statement.params.len());
    if marks == values {
        return Ok(());
    }
    let message = format!(
        "{marks} placeholders and {values} parameters in: {}",
        statement.sql
    );
    Err(SqlError::new(SqlErrorKind::Other, message))
}

fn in_doubt(cause: &str) -> SqlError {
    SqlError::new(
        SqlErrorKind::OutcomeUnknown,
        format!("the commit was sent and not confirmed: {cause}"),
    )
}

/// A refusal that does not show that the commit failed.
fn unconfirmed(error: SqlError) -> SqlError {
    SqlError {
        code: error.code,
        ..in_doubt(&error.message)
    }
}

fn gone() -> SqlError {
    unavailable("the transaction or its connection has ended")
}
