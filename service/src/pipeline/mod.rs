//! The one way through for every write: look up its keys, load, decide, and commit under a guard.
//!
//! It runs a batch of writes as one commit, whatever their keys. A strategy's [`Exclusion`] wraps
//! each attempt, to make conflicts rare. Nothing that it does can make a commit unsafe.

mod batch;
mod idempotency;
mod retry;
mod snapshot;
pub(crate) mod versions;
mod write;

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::platform::{BoxFuture, MaybeSend, MaybeSync};
use fencepost::sql::{SqlError, SqlErrorKind};

pub(crate) use self::batch::Batch;
pub(crate) use self::idempotency::{RECORDS, StoredReply};
pub(crate) use self::write::{Outcome, Pending, Write};
use crate::settings::Tenant;
use crate::sql::{Database, Scope};
use crate::value::Error;
use crate::workload::Decision;

/// Writes one tenant's data.
#[derive(Clone)]
pub(crate) struct Pipeline {
    pub tenant: Tenant,
    pub database: Database,
    pub runtime: Arc<dyn Runtime>,
}

impl Pipeline {
    pub fn scope(&self) -> Scope<'_> {
        self.database.scope(&self.tenant)
    }
}

/// How other writers are kept away from a batch.
pub(crate) trait Exclusion: MaybeSend + MaybeSync {
    /// Calls [`Batch::attempt`], with whatever locks it takes.
    fn attempt<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Attempt>;

    /// How long to pause after so many conflicts, the last of them in an attempt that took
    /// `attempt_ms`. With `None`, the batch is split, or its writes are sent round again.
    fn longest_pause_ms(&self, conflicts: u32, attempt_ms: u64) -> Option<u64>;
}

/// The committed decision on each write of a batch.
pub(crate) type Attempt = Result<Vec<Decision>, Fault>;

/// Why an attempt decided nothing.
pub(crate) enum Fault {
    /// A version had moved, or an idempotency key was taken.
    Conflict,
    Deadlock(Error),
    /// Another transaction kept a row locked for all of the wait.
    Locked,
    /// A back end was busy, down or silent.
    Outage(Error),
    /// The database refused a statement, or holds data that makes no sense.
    Broken(Error),
    /// The batch has too many keys or rows for one attempt.
    TooWide,
}

impl From<SqlError> for Fault {
    fn from(error: SqlError) -> Self {
        match error.kind {
            _ if error.is_constraint() => Self::Conflict,
            SqlErrorKind::Deadlock => Self::Deadlock(error.into()),
            SqlErrorKind::LockTimeout => Self::Locked,
            SqlErrorKind::Other => Self::Broken(error.into()),
            _ => Self::Outage(error.into()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Outage(error)
    }
}
