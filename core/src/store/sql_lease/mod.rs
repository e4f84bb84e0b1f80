//! The queue lock in one SQL row for each name.
//!
//! D1 cannot read a row, decide and write in one transaction, and compare-and-set would make
//! waiters fight. So an operation is *appended* to the row's journal, with the database's time,
//! and the row is read back in the same batch. Replaying the journal over the row's snapshot
//! gives the outcome, the same for everyone. A client keeps its replica of a crowded row, and then
//! reads only the lines that it has not seen.

mod reads;
mod replica;
mod table;

use std::sync::{Arc, Mutex};

use self::replica::{Bookmark, Replica, journal_entry};
use super::listeners::Listeners;
use super::{QueueHost, Wakeup, Waking};
use crate::platform::{BoxFuture, BoxStream, lock};
use crate::queue::{
    FARTHEST_FENCE_MS, LONG_TOMBSTONE_MS, NamedOperation, Operation, Outcome, SILENCE_MS,
};
use crate::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};
use crate::{Error, ErrorKind, Result, Runtime, runtime};

/// The journal is folded into the snapshot at this size, or at a quarter of the snapshot's.
const SHORTEST_FOLD_BYTES: usize = 2_000;
/// A row with a larger snapshot counts as crowded.
const CROWDED_BYTES: usize = 4_000;
const MOST_REPLICAS: usize = 16;
/// On average, one release in this many deletes the rows of idle names.
const RELEASES_PER_SWEEP: u64 = 256;

/// Locks in the table `fencepost_locks`: see [`schema`](Self::schema). Waiters poll.
pub struct SqlLease {
    sql: Arc<dyn Sql>,
    runtime: Arc<dyn Runtime>,
    local_waiters: Arc<Listeners>,
    /// Those of the crowded names, the last used last.
    replicas: Mutex<Vec<(String, SharedReplica)>>,
}

type SharedReplica = Arc<Mutex<Replica>>;

/// One line for the journal of one name.
struct Append<'a> {
    name: &'a str,
    operations: Vec<Operation>,
    /// Whether each operation is applied only if those before it found the lock held.
    is_conditional: bool,
}

impl<'a> Append<'a> {
    fn new(name: &'a str, operations: Vec<Operation>) -> Self {
        Self {
            name,
            operations,
            is_conditional: false,
        }
    }
}

impl SqlLease {
    /// A store in this database, which must be the primary.
    pub fn new(sql: impl Sql + 'static) -> Self {
        Self {
            sql: Arc::new(sql),
            runtime: runtime::system(),
            local_waiters: Arc::default(),
            replicas: Mutex::default(),
        }
    }

    /// A store at `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mysql://`, as
    /// [`Server::parse`](crate::sql::Server::parse) reads it. It opens one connection when it is
    /// first used, and creates the table if that is missing.
    ///
    /// ```no_run
    /// # fn example() -> fencepost::Result<()> {
    /// use fencepost::{Locks, store::SqlLease};
    ///
    /// let locks = Locks::new(SqlLease::from_url("postgres://shop:secret@db.example.com/shop")?);
    /// # Ok(()) }
    /// ```
    #[cfg(any(feature = "postgres", feature = "mysql"))]
    #[cfg(not(target_arch = "wasm32"))]
    pub fn from_url(url: &str) -> Result<Self> {
        use crate::sql::{Server, Session, TcpConnector};

        let server = Server::parse(crate::http::unquote(url));
        let server = server.map_err(|error| Error::invalid(error.message))?;
        let session = Session::new(server, Arc::new(TcpConnector::new()), runtime::system());
        Ok(Self::creating_table(Arc::new(session)))
    }

    /// A store that creates its table when it finds it missing.
    #[doc(hidden)]
    pub fn creating_table(sql: Arc<dyn Sql>) -> Self {
        Self::new(table::CreatingTable(sql))
    }

    /// Uses another runtime's randomness.
    #[doc(hidden)]
    #[must_use]
    pub fn with_runtime(self, runtime: Arc<dyn Runtime>) -> Self {
        Self { runtime, ..self }
    }

    /// The statement that creates the table if it is missing. On PostgreSQL, it also closes the
    /// table to Supabase's roles `anon` and `authenticated`.
    pub fn schema(dialect: Dialect) -> String {
        let (name, epoch, text) = match dialect {
            Dialect::Sqlite => ("TEXT", "TEXT", "TEXT"),
            Dialect::Postgres => ("TEXT COLLATE \"C\"", "TEXT", "TEXT"),
            Dialect::Mysql => ("VARBINARY(1024)", "VARBINARY(32)", "MEDIUMBLOB"),
        };
        let create = format!(
            "CREATE TABLE IF NOT EXISTS fencepost_locks (name {name} NOT NULL PRIMARY KEY, \
             epoch {epoch} NOT NULL, snapshot {text} NOT NULL, journal {text} NOT NULL, \
             expires_at BIGINT NOT NULL)"
        );
        if dialect != Dialect::Postgres {
            return create;
        }
        // Older Supabase projects grant each new table to the roles of their public HTTP API. Two
        // REVOKEs at once can fail, so there is none unless a role has something to lose.
        format!(
            "DO $$ DECLARE grantee name; BEGIN {create}; \
             FOR grantee IN SELECT rolname FROM pg_roles \
             WHERE rolname IN ('anon', 'authenticated') \
             AND has_table_privilege(oid, 'fencepost_locks', 'SELECT, INSERT, UPDATE, DELETE') \
             LOOP EXECUTE format('REVOKE ALL ON fencepost_locks FROM %I', grantee); END LOOP; \
             END $$"
        )
    }

    /// Deletes the rows of idle names. Releases do so too, now and then.
    pub async fn sweep(&self) -> Result<()> {
        let now = self.sql.dialect().now_ms();
        let delete = format!("DELETE FROM fencepost_locks WHERE expires_at < {now}");
        self.sql.query(Statement::write(delete)).await?;
        Ok(())
    }

    /// Ends the grant with this owner and fence, and no later one to the same owner, in one step.
    /// It leaves no tombstone. `Held(true)` if the grant was live.
    #[doc(hidden)]
    pub async fn release_grant(&self, name: &str, owner: String, fence: u64) -> Result<Outcome> {
        let check = Operation::Renew {
            owner: owner.clone(),
            fence,
            lease_ms: 0,
        };
        let line = Append {
            is_conditional: true,
            ..Append::new(name, vec![check, Operation::release(owner, 0)])
        };
        outcome(self.run(&[line]).await?.first(), 0)
    }

    /// Gives the outcomes of each line. Lines are in order of name, so that batches cannot deadlock.
    async fn run(&self, lines: &[Append<'_>]) -> Result<Vec<Result<Vec<Outcome>>>> {
        let (mut statements, mut known, mut folds) = (Vec::new(), Vec::new(), Vec::new());
        for line in lines {
            let replica = self.take_replica(line.name);
            let bookmark = replica.as_ref().map_or_else(Bookmark::default, |replica| {
                self.keep_replica(line.name, replica);
                lock(replica).bookmark()
            });
            let select = Statement::read(format!(
                "SELECT epoch, CASE WHEN epoch = ? THEN '' ELSE snapshot END, \
                 SUBSTR(journal, CASE WHEN epoch = ? THEN CAST(? AS {}) ELSE 1 END) \
                 FROM fencepost_locks WHERE name = ?",
                match self.sql.dialect() {
                    Dialect::Mysql => "SIGNED",
                    _ => "INTEGER",
                }
            ));
            let select = select.bind(&bookmark.epoch).bind(&bookmark.epoch);
            let select = select.bind(bookmark.start as i64 + 1);
            statements.extend([self.append(line), select.bind(line.name)]);
            known.push(replica.map(|replica| (replica, bookmark)));
        }
        let results = self.batch(lines, &statements).await?;
        let rows = results.iter().skip(1).step_by(2);
        let read = |((line, known), rows)| self.read(line, known, rows, &mut folds);
        let outcomes = lines.iter().zip(known).zip(rows).map(read).collect();
        // The operations have happened, so a failure to tidy up is left to a later call.
        if !folds.is_empty() {
            drop(self.batch(lines, &folds).await);
        }
        Ok(outcomes)
    }

    fn batch<'a>(
        &'a self,
        lines: &'a [Append],
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        match lines {
            [line] => self.sql.batch_on_row(line.name, statements),
            _ => self.sql.batch(statements),
        }
    }

    fn append(&self, line: &Append) -> Statement {
        let lease_ms = |operation: &Operation| match operation {
            Operation::Acquire(bid) => bid.lease_ms,
            Operation::Renew { lease_ms, .. } | Operation::Transfer { lease_ms, .. } => *lease_ms,
            // The row must keep that fence until the clock has passed it.
            Operation::Release {
                used_fence: 1.., ..
            } => FARTHEST_FENCE_MS,
            _ => 0,
        };
        // Nothing that this line sets in motion, a later hand-off included, lasts longer.
        let longest_ms = line.operations.iter().map(lease_ms).fold(0, u64::max);
        let keep_ms = longest_ms + SILENCE_MS + LONG_TOMBSTONE_MS;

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
        let upsert = upsert.bind(line.name).bind(self.runtime.unique_id());
        let entry = journal_entry(&line.operations, line.is_conditional);
        upsert.bind(entry).bind(keep_ms as i64)
    }

    /// Replays a row that ends with `line`. `known` is the replica that the query started from.
    fn read(
        &self,
        line: &Append,
        known: Option<(SharedReplica, Bookmark)>,
        rows: &Rows,
        folds: &mut Vec<Statement>,
    ) -> Result<Vec<Outcome>> {
        let row = rows.first().ok_or_else(damaged)?;
        let (epoch, tail) = (row.text(0)?, row.text(2)?);
        let kept = self.take_replica(line.name);
        let (shared, start) = match (known, kept) {
            (Some((replica, bookmark)), _) if bookmark.epoch == epoch => {
                if !tail.starts_with(&bookmark.line) || tail == bookmark.line {
                    let message = "the database has lost writes to the lock's row";
                    return Err(Error::new(ErrorKind::OutcomeUnknown, message));
                }
                (replica, bookmark.start)
            }
            // After a fold, the first reply builds the replica that the calls in flight then use.
            (_, Some(replica)) if lock(&replica).epoch == epoch => (replica, 0),
            _ => {
                let replica = Replica::open(epoch, row.text(1)?).ok_or_else(damaged)?;
                (Arc::new(Mutex::new(replica)), 0)
            }
        };
        let mut replica = lock(&shared);
        let receipt = replica.catch_up(start, tail).ok_or_else(damaged)?;
        if replica.snapshot_bytes > CROWDED_BYTES {
            self.keep_replica(line.name, &shared);
        }
        // Of all who see a long journal, only the one whose line crosses a mark folds it.
        let mark = SHORTEST_FOLD_BYTES.max(replica.snapshot_bytes / 4);
        let line_start = start + tail.trim_end().rfind('\n').map_or(0, |at| at + 1);
        if line_start / mark != (start + tail.len()) / mark {
            folds.push(self.fold(line.name, &replica));
        }
        for handoff in &receipt.handoffs {
            self.local_waiters.wake(&handoff.owner, handoff.into());
        }
        Ok(receipt.outcomes)
    }

    /// The epoch changes with each snapshot, so only one of several who saw a journal can cut it.
    fn fold(&self, name: &str, replica: &Replica) -> Statement {
        let update = Statement::write(format!(
            "UPDATE fencepost_locks SET epoch = ?, snapshot = ?, journal = SUBSTR(journal, {}) \
             WHERE name = ? AND epoch = ?",
            replica.journal_bytes + 1
        ));
        let update = update.bind(self.runtime.unique_id());
        let update = update.bind(replica.snapshot()).bind(name);
        update.bind(&*replica.epoch)
    }

    fn take_replica(&self, name: &str) -> Option<SharedReplica> {
        let mut replicas = lock(&self.replicas);
        let place = replicas.iter().position(|(of, _)| of == name)?;
        Some(replicas.remove(place).1)
    }

    fn keep_replica(&self, name: &str, replica: &SharedReplica) {
        let mut replicas = lock(&self.replicas);
        if replicas.len() >= MOST_REPLICAS {
            replicas.remove(0);
        }
        replicas.push((name.into(), replica.clone()));
    }
}

impl QueueHost for SqlLease {
    fn waking(&self) -> Waking {
        Waking::Poll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            if operation == Operation::Inspect {
                return reads::status(&*self.sql, name).await.map(Outcome::Status);
            }
            let is_release = matches!(operation, Operation::Release { .. });
            let mut lines = self.run(&[Append::new(name, vec![operation])]).await?;
            if is_release && self.runtime.between(1, RELEASES_PER_SWEEP) == 1 {
                drop(self.sweep().await);
            }
            outcome(lines.pop().as_ref(), 0)
        })
    }

    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(async move {
            let line_of = |lines: &[Append], name: &str| lines.partition_point(|it| it.name < name);
            let (mut lines, mut positions) = (Vec::<Append>::new(), Vec::new());
            for NamedOperation { name, operation } in &batch {
                let line = line_of(&lines, name);
                if lines.get(line).is_none_or(|line| line.name != name) {
                    lines.insert(line, Append::new(name, Vec::new()));
                }
                positions.push(lines[line].operations.len());
                lines[line].operations.push(operation.clone());
            }
            let results = self.run(&lines).await;
            let find = |(named, position): (&NamedOperation, usize)| {
                let results = results.as_ref().map_err(Error::clone)?;
                outcome(results.get(line_of(&lines, &named.name)), position)
            };
            batch.iter().zip(positions).map(find).collect()
        })
    }

    fn names_in_use<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        Some(Box::pin(reads::names_in_use(&*self.sql, prefix)))
    }

    fn handoffs(&self, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        Some(self.local_waiters.listen(owner.into()).into_stream())
    }
}

fn damaged() -> Error {
    Error::unreadable("the lock's row is damaged, or of a later release")
}

/// The outcome of the operation at `position` in a line.
fn outcome(line: Option<&Result<Vec<Outcome>>>, position: usize) -> Result<Outcome> {
    let missing = || Error::unreadable("an operation is missing from the journal");
    let outcomes = line.ok_or_else(missing)?.as_ref().map_err(Error::clone)?;
    outcomes.get(position).cloned().ok_or_else(missing)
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
