//! A lock around the user's own transaction. [`crate::fencing`] has the argument.

use super::{Lease, Locks, Names, Options};
use crate::fencing::{self, Fencing, LEASE_COLUMN, NAMES_A_SWEEP, Query, Stamp};
use crate::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};
use crate::{Error, ErrorKind, Result};

const MOST_STAMPS: u32 = 3;
const STAMP_PAUSE_MS: u64 = 25;

/// The reads and writes of one [`Locks::transaction`].
pub struct Batch<'a> {
    database: &'a dyn Sql,
    /// The check, and then the writes. No client can stall inside a batch, so it may come first.
    statements: Vec<Statement>,
}

impl Batch<'_> {
    /// Runs a query now. It does not see what was [`add`](Self::add)ed, and fails with
    /// [`ErrorKind::Lost`] once a later holder has come.
    pub async fn read(&self, query: Statement) -> Result<Rows> {
        if query.writes {
            return Err(Error::invalid(
                "a write must be added to the batch, or it would be committed at once",
            ));
        }
        // Beside a write, it is answered by no replica and no cache.
        let statements = [self.statements[0].clone(), query];
        let results = self.database.batch(&statements).await;
        let mut results =
            results.map_err(|error| loss(&error).unwrap_or_else(|| harmless(error)))?;
        Ok(results.pop().unwrap_or_default())
    }

    /// Keeps a write for the commit.
    pub fn add(&mut self, write: Statement) {
        self.statements.push(write);
    }

    async fn commit<E: From<Error> + From<SqlError>>(self) -> Result<(), E> {
        let Err(error) = self.database.batch(&self.statements).await else {
            return Ok(());
        };
        Err(match loss(&error) {
            Some(loss) => loss.into(),
            None if error.kind == SqlErrorKind::OutcomeUnknown => Error::from(error).into(),
            None => error.into(),
        })
    }
}

impl Locks {
    /// Takes the lock, runs `work`, commits the writes that it added, and then releases. A holder
    /// that has been overtaken commits nothing, whatever became of the lock's store.
    ///
    /// It gives `Ok` only if the commit stands. After any error nothing was committed, but for
    /// [`ErrorKind::OutcomeUnknown`]. If the database refuses a write, that is its [`SqlError`].
    /// The table of [`schema`](Self::schema) is made on first use.
    ///
    /// ```
    /// use fencepost::sql::{Sql, Statement};
    /// use fencepost::{Locks, Options, Result};
    ///
    /// async fn book(locks: &Locks, database: &dyn Sql, seat: &str) -> Result<bool> {
    ///     let name = format!("seat:{seat}");
    ///     locks.transaction(name, database, Options::new(), async |batch, _lease| {
    ///         let taken = Statement::read("SELECT 1 FROM bookings WHERE seat = ?").bind(seat);
    ///         let is_free = batch.read(taken).await?.is_empty();
    ///         if is_free {
    ///             batch.add(Statement::write("INSERT INTO bookings VALUES (?)").bind(seat));
    ///         }
    ///         Ok(is_free)
    ///     }).await
    /// }
    /// ```
    pub async fn transaction<T, E: From<Error> + From<SqlError>>(
        &self,
        names: impl Into<Names>,
        database: &dyn Sql,
        options: Options,
        work: impl AsyncFnOnce(&mut Batch<'_>, Lease) -> Result<T, E>,
    ) -> Result<T, E> {
        check_exclusive(options)?;
        let guard = self.acquire(names, options).await?;
        let outcome = async {
            let mut batch = self.stamp(&guard, database).await?;
            let output = work(&mut batch, Lease::clone(&guard)).await;
            // Work that has heard of the loss may have stopped half-way.
            guard.check()?;
            let output = output?;
            batch.commit::<E>().await?;
            Ok(output)
        };
        let outcome = outcome.await;
        // The database has decided, so a loss from here on changes nothing.
        drop(guard.release().await);
        outcome
    }

    /// The statement that creates the table `fencepost_fences` if it is missing.
    pub fn schema(dialect: Dialect) -> &'static str {
        fencing::schema(dialect)
    }

    async fn stamp<'a>(&self, lease: &Lease, database: &'a dyn Sql) -> Result<Batch<'a>> {
        let dialect = database.dialect();
        let fencing = lease.stamp()?.fencing(dialect);
        let mut sends = 1;
        while let Err(error) = database.query(statement(&fencing.stamp)).await {
            let is_missing = matches!(error.code.as_deref(), Some("42P01" | "1146"))
                || error.message.contains("no such table");
            let error = harmless(error);
            if sends == MOST_STAMPS || !(is_missing || error.is_transient()) {
                return Err(error);
            }
            if is_missing {
                let create = Statement::write(Self::schema(dialect));
                database.query(create).await.map_err(harmless)?;
            } else {
                self.runtime.sleep(STAMP_PAUSE_MS << sends).await;
            }
            lease.check()?;
            sends += 1;
        }
        if lease.is_sweep_due() {
            drop(database.query(statement(&fencing.sweep)).await);
        }
        lease.check()?;
        Ok(Batch {
            database,
            statements: vec![statement(&fencing.check)],
        })
    }
}

impl Lease {
    /// The statements that guard a transaction of any driver: run `stamp` before it begins, and
    /// `check` as its last statement. They need the table of [`Locks::schema`].
    ///
    /// It fails if the lease is lost or shared, or if the store has no fences.
    pub fn fencing(&self, dialect: Dialect) -> Result<Fencing> {
        let mut fencing = self.stamp()?.fencing(dialect);
        if dialect == Dialect::Postgres {
            fencing.stamp.number_placeholders();
            fencing.check.number_placeholders();
        }
        Ok(fencing)
    }

    /// Whether it falls to this holder to sweep, which is decided by chance.
    #[doc(hidden)]
    pub fn is_sweep_due(&self) -> bool {
        self.claims[0].locks.runtime.between(1, NAMES_A_SWEEP) <= self.claims.len() as u64
    }

    fn stamp(&self) -> Result<Stamp<'_>> {
        let claim = &self.claims[0];
        check_exclusive(claim.options)?;
        let Some(fence) = self.fence() else {
            let message = "a transaction needs a store with fences, and Redlock has none";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        self.check()?;
        Ok(Stamp {
            names: self.names().collect(),
            fence,
            lease_id: claim.state().lease_id.clone(),
            lease_ms: claim.options.lease_ms,
        })
    }
}

fn check_exclusive(options: Options) -> Result<()> {
    match options.mode.capacity() {
        1 => Ok(()),
        _ => Err(Error::invalid("a transaction needs an exclusive lock")),
    }
}

fn statement(query: &Query) -> Statement {
    Statement::write(&query.sql).bind_all(&query.params)
}

/// The loss that this error shows, if it is the check's.
fn loss(error: &SqlError) -> Option<Error> {
    let message = "nothing was committed: a later holder of the lock has stamped fencepost_fences";
    (error.kind == SqlErrorKind::NotNull && error.message.contains(LEASE_COLUMN))
        .then(|| Error::new(ErrorKind::Lost, message))
}

/// The failure of a step that commits none of the user's writes, and so leaves nothing in doubt.
fn harmless(mut error: SqlError) -> Error {
    if error.kind == SqlErrorKind::OutcomeUnknown {
        error.kind = SqlErrorKind::Unavailable;
    }
    error.into()
}
