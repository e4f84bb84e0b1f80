//! The database, and the way to it that D1 offers: one batch a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};

use super::{Server, batches, sqlite};
use crate::world::{Host, Link, Process};
use crate::{Branch, Subject};

pub struct DatabaseServer {
    host: Arc<Host>,
    has_kept_locks: AtomicBool,
}

impl DatabaseServer {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        sqlite::empty(&host);
        Arc::new(Self {
            host,
            has_kept_locks: AtomicBool::new(false),
        })
    }

    pub fn connect(self: &Arc<Self>, client: &Process) -> impl Sql + use<> {
        D1 {
            link: Link::new(&client.host, &self.host),
            server: self.clone(),
        }
    }

    /// Runs a statement for a check, with no network in between.
    pub fn query(&self, statement: Statement) -> Rows {
        let results = sqlite::transact(&self.host, &[statement]);
        results.unwrap().remove(0)
    }

    /// Runs a client's batch.
    pub(super) fn execute(&self, statements: &[Statement]) -> Result<Vec<Rows>, SqlError> {
        let world = &self.host.world;
        let outcome = sqlite::transact(&self.host, statements);
        let refusal = outcome.as_ref().err().map(|error| error.kind);
        if let Some(Statement { sql, params, .. }) = statements.first() {
            let has = |start| sql.starts_with(start);
            (self.has_kept_locks).fetch_or(has("INSERT INTO fencepost_locks"), Relaxed);
            world.log(format_args!("database {sql:.32} {params:?} {refusal:?}"));
            world.reach_if(has("UPDATE fencepost_locks"), Branch::JournalFolded);
            world.reach_if(has("DELETE FROM fencepost_locks"), Branch::LeasesSwept);
        }
        let is_shop = matches!(world.scenario.subject, Subject::Shop(_));
        let is_stale = is_shop && refusal == Some(SqlErrorKind::NotNull);
        world.reach_if(is_stale, Branch::StaleCommit);
        batches::note_commit(world, statements, refusal.is_none());
        outcome
    }
}

impl Server for DatabaseServer {
    fn host(&self) -> &Arc<Host> {
        &self.host
    }

    fn wipe_locks(&self) -> bool {
        self.query(Statement::write("DELETE FROM fencepost_locks"));
        self.has_kept_locks.load(Relaxed)
    }
}

struct D1 {
    link: Link,
    server: Arc<DatabaseServer>,
}

impl Sql for D1 {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        let (server, statements) = (self.server.clone(), statements.to_vec());
        let handler = async move { server.execute(&statements) };
        Box::pin(async { self.link.call(handler).await? })
    }
}
