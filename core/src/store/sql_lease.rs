//! The queue lock in one SQL row for each name.
//!
//! D1 cannot read a row, decide and write in one transaction, and compare-and-set would make
//! waiters fight. So an operation is *appended* to the row's journal, with the database's time,
//! and the row is read back in the same batch. Replaying the journal over the row's snapshot
//! gives the outcome, the same for everyone, in one round trip.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{QueueHost, Wakeup, Waking};
use crate::mail::Mail;
use crate::platform::{BoxFuture, BoxStream};
use crate::queue::{Handoff, LONG_TOMBSTONE_MS, Operation, Outcome, Queue, SILENCE_MS};
use crate::sql::{Dialect, Sql, SqlError, SqlErrorKind, Statement};
use crate::{Error, ErrorKind, Result, Runtime, runtime};

/// Whoever appends this many entries, or a multiple, folds them into the snapshot.
const ENTRIES_PER_FOLD: usize = 16;
/// On average, one release in this many deletes the rows of idle names.
const RELEASES_PER_SWEEP: u64 = 256;

/// Locks in the table `fencepost_locks`: see [`schema`](Self::schema). Waiters poll.
pub struct SqlLease {
    sql: Arc<dyn Sql>,
    runtime: Arc<dyn Runtime>,
    local_waiters: Arc<Mail<Wakeup>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Snapshot {
    at_ms: u64,
    queue: Queue,
}

impl SqlLease {
    /// A store in this database, which must be the primary.
    pub fn new(sql: impl Sql + 'static) -> Self {
        Self {
            sql: Arc::new(sql),
            runtime: runtime::system(),
            local_waiters: Arc::default(),
        }
    }

    /// Uses another runtime's randomness.
    #[must_use]
    pub fn with_runtime(self, runtime: Arc<dyn Runtime>) -> Self {
        Self { runtime, ..self }
    }

    /// The statement that creates the table if it is missing.
    pub fn schema(dialect: Dialect) -> String {
        let (name, epoch, text) = match dialect {
            Dialect::Sqlite => ("TEXT", "TEXT", "TEXT"),
            Dialect::Postgres => ("TEXT COLLATE \"C\"", "TEXT", "TEXT"),
            Dialect::Mysql => ("VARBINARY(1024)", "VARBINARY(32)", "MEDIUMBLOB"),
        };
        format!(
            "CREATE TABLE IF NOT EXISTS fencepost_locks (name {name} NOT NULL PRIMARY KEY, \
             epoch {epoch} NOT NULL, snapshot {text} NOT NULL, journal {text} NOT NULL, \
             expires_at BIGINT NOT NULL)"
        )
    }

    /// Deletes the rows of idle names. Releases do so too, now and then.
    pub async fn sweep(&self) -> Result<()> {
        let now = self.sql.dialect().now_ms();
        let delete = format!("DELETE FROM fencepost_locks WHERE expires_at < {now}");
        self.sql.query(Statement::write(delete)).await?;
        Ok(())
    }

    async fn run(&self, name: &str, operation: Operation) -> Result<Outcome> {
        let select = "SELECT epoch, snapshot, journal FROM fencepost_locks WHERE name = ?";
        let statements = [
            self.append(name, &operation)?,
            Statement::read(select).bind(name),
        ];
        let results = self.sql.batch_on_row(name, &statements).await?;
        let row = results.last().and_then(|rows| rows.first());
        let row = row.ok_or_else(|| Error::unreadable("the lock's row is missing"))?;
        let (epoch, journal) = (row.text(0)?, row.text(2)?);

        let replayed = replay(row.text(1)?, journal);
        let damaged = || Error::unreadable("the lock's row is damaged");
        let (snapshot, outcome, handoffs) = replayed.ok_or_else(damaged)?;
        for handoff in handoffs {
            let granted = Wakeup::Granted {
                fence: handoff.fence,
                expires_at_ms: handoff.expires_at_ms,
            };
            self.local_waiters.send(&handoff.owner, &granted);
        }

        // The operation has happened, so a failure to tidy up is left to a later one.
        if journal.lines().count().is_multiple_of(ENTRIES_PER_FOLD) {
            drop(self.fold(name, epoch, &snapshot, journal.len()).await);
        }
        let is_release = matches!(operation, Operation::Release { .. });
        if is_release && self.runtime.between(1, RELEASES_PER_SWEEP) == 1 {
            drop(self.sweep().await);
        }
        Ok(outcome)
    }

    fn append(&self, name: &str, operation: &Operation) -> Result<Statement> {
        let entry = serde_json::to_string(operation).map_err(Error::unreadable)?;
        // The databases differ on whether SUBSTR counts bytes or characters.
        if !entry.is_ascii() {
            return Err(Error::invalid("an owner must be ASCII"));
        }
        let lease_ms = match operation {
            Operation::Acquire(bid) => bid.lease_ms,
            Operation::Renew { lease_ms, .. } => *lease_ms,
            _ => 0,
        };
        // Nothing that this operation sets in motion, a later hand-off included, lasts longer.
        let keep_ms = lease_ms + SILENCE_MS + LONG_TOMBSTONE_MS;

        let dialect = self.sql.dialect();
        let now = dialect.now_ms();
        let (new_entry, new_expiry) = (dialect.inserted("journal"), dialect.inserted("expires_at"));
        let journal = dialect.concat(&["fencepost_locks.journal", &new_entry]);
        let update = format!(
            "journal = {journal}, expires_at = CASE WHEN fencepost_locks.expires_at > {new_expiry} \
             THEN fencepost_locks.expires_at ELSE {new_expiry} END"
        );
        let upsert = Statement::write(format!(
            "INSERT INTO fencepost_locks (name, epoch, snapshot, journal, expires_at) \
             VALUES (?, ?, '', {}, {now} + ?) {}",
            dialect.concat(&[now, "' '", "?"]),
            dialect.on_conflict("name", &update),
        ));
        let upsert = upsert.bind(name).bind(self.runtime.unique_id());
        Ok(upsert.bind(entry + "\n").bind(keep_ms as i64))
    }

    /// The epoch changes with each snapshot, so only one of several who saw a journal can cut it.
    async fn fold(&self, name: &str, epoch: &str, snapshot: &Snapshot, bytes: usize) -> Result<()> {
        let update = Statement::write(format!(
            "UPDATE fencepost_locks SET epoch = ?, snapshot = ?, journal = SUBSTR(journal, {}) \
             WHERE name = ? AND epoch = ?",
            bytes + 1
        ));
        let snapshot = serde_json::to_string(snapshot).map_err(Error::unreadable)?;
        let update = update.bind(self.runtime.unique_id()).bind(snapshot);
        let update = [update.bind(name).bind(epoch)];
        self.sql.batch_on_row(name, &update).await?;
        Ok(())
    }
}

/// The state after the journal, and what its last entry brought about.
fn replay(snapshot: &str, journal: &str) -> Option<(Snapshot, Outcome, Vec<Handoff>)> {
    let mut state = match snapshot {
        "" => Snapshot::default(),
        json => serde_json::from_str(json).ok()?,
    };
    let mut last = None;
    for entry in journal.lines() {
        let (at_ms, operation) = entry.split_once(' ')?;
        // An entry's time is read before its statement waits for the row.
        state.at_ms = state.at_ms.max(at_ms.parse().ok()?);
        let operation = serde_json::from_str(operation).ok()?;
        last = Some(
            state
                .queue
                .apply(&operation, state.at_ms.checked_mul(1000)?),
        );
    }
    last.map(|(outcome, handoffs)| (state, outcome, handoffs))
}

impl QueueHost for SqlLease {
    fn waking(&self) -> Waking {
        Waking::Poll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.run(name, operation))
    }

    fn handoffs(&self, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        Some(Box::pin(self.local_waiters.open(owner).into_stream()))
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        use SqlErrorKind::{Deadlock, LockTimeout, OutcomeUnknown, Unavailable};
        let message = format!("the database failed: {error}");
        match error.kind {
            Deadlock | LockTimeout | Unavailable => Self::outage(message),
            OutcomeUnknown => Self::new(ErrorKind::OutcomeUnknown, message),
            _ => Self::new(ErrorKind::Unavailable, message),
        }
    }
}
