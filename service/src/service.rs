//! One tenant's view of the back ends.

use std::sync::Arc;

use fencepost::platform::{BoxFuture, MaybeSend, MaybeSync};
use fencepost::redis::Redis;
use fencepost::sql::{Rows, Session, Sql, Statement};
use fencepost::{Locks, Runtime};

use crate::sql::Scope;
use crate::{Error, HotKeys, Parcel, Receipt, Result, Settings, Tenant};

/// Runs one tenant's reads and writes. In a Worker, each request makes its own.
#[derive(Clone)]
pub struct Service {
    pub tenant: Tenant,
    pub settings: Settings,
    pub database: Database,
    pub backends: Arc<dyn Backends>,
    pub runtime: Arc<dyn Runtime>,
    /// Shared by every request of the process.
    pub hot_keys: Arc<HotKeys>,
}

/// Where the data is.
#[derive(Clone)]
pub enum Database {
    /// One that only runs batches, such as D1.
    Plain(Arc<dyn Sql>),
    /// PostgreSQL or MySQL. Writes that run at the same time each need their own session.
    Server(Arc<Session>),
}

/// What strategies use besides the database. Each is asked for only when it is needed.
pub trait Backends: MaybeSend + MaybeSync {
    /// A lock client on `store`.
    fn locks(&self, store: LockStore) -> Result<Locks>;

    /// The Redis of `redis-lua` and `expired-lease`.
    fn redis(&self) -> Result<Redis>;

    /// Hands `parcel` to [`Batcher::submit`](crate::Batcher::submit) on the one batcher called
    /// [`Parcel::address`]. After an error, the batcher may or may not have acted.
    fn send<'a>(&'a self, parcel: &'a Parcel) -> BoxFuture<'a, Result<Receipt, String>>;
}

/// Where a strategy keeps its locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStore {
    /// Memory that every request of this process shares.
    Process,
    DurableObject,
    SqlLease,
    RedisSpin,
    RedisPubsub,
    RedisFair,
    Redlock,
}

impl Database {
    /// Its batch interface.
    pub fn sql(&self) -> Arc<dyn Sql> {
        match self {
            Self::Plain(sql) => sql.clone(),
            Self::Server(session) => session.clone(),
        }
    }

    /// Closes the connection, if there is one. The next use opens another.
    pub async fn close(&self) {
        if let Self::Server(session) = self {
            session.close().await;
        }
    }

    /// Fails unless the database answers and has been migrated.
    pub async fn check(&self) -> Result<()> {
        let probe = Statement::read("SELECT version FROM key_versions LIMIT 1");
        self.sql().query(probe).await?;
        Ok(())
    }

    pub(crate) fn session(&self) -> Result<&Session> {
        match self {
            Self::Server(session) => Ok(session),
            Self::Plain(_) => Err(Error::unavailable(
                "this strategy needs PostgreSQL or MySQL",
            )),
        }
    }

    pub(crate) fn set_deadline(&self, deadline_ms: u64) {
        if let Self::Server(session) = self {
            session.set_deadline(deadline_ms);
        }
    }
}

impl Service {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            tenant: &self.tenant,
            dialect: self.database.sql().dialect(),
        }
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.runtime.now_ms()
    }

    /// Runs `statements` on one snapshot.
    pub(crate) async fn read(&self, statements: &[Statement]) -> Result<Vec<Rows>> {
        Ok(self.database.sql().batch(statements).await?)
    }

    pub(crate) async fn rows(&self, statement: Statement) -> Result<Rows> {
        Ok(self.database.sql().query(statement).await?)
    }
}
