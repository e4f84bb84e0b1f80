//! What the API is given: databases, lanes in this process, and locks in the database.

mod databases;
mod lanes;
mod locks;

use std::io::{self, Write};
use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::store::Store;
use fencepost::{Runtime, runtime};
use fencepost_api::{Host, Lanes, LockQueues, missing};
use fencepost_service::{
    Database, DatabaseKind, LaneReply, LaneRequest, Result, SendError, Settings, Strategy, Tenant,
};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use self::databases::{Opened, User};
use self::lanes::LaneServers;
use self::locks::DatabaseLocks;
use crate::location::Location;
use crate::settings::{Databases, variable};

pub struct Process {
    databases: Vec<(DatabaseKind, Opened)>,
    lanes: LaneServers,
    locks: Arc<DatabaseLocks>,
    deployment: String,
}

impl Process {
    /// Once `stopping` is cancelled, nobody is kept waiting for a lock.
    pub async fn open(
        Databases { main, others }: &Databases,
        most_connections: usize,
        lanes: usize,
        stopping: CancellationToken,
    ) -> anyhow::Result<Self> {
        let mut databases = Vec::new();
        for location in [main].into_iter().chain(others) {
            let opened = Opened::open(location, most_connections).await?;
            databases.push((location.kind(), opened));
        }
        let locks = databases[0].1.database(User::Locks).sql;
        Ok(Self {
            databases,
            lanes: LaneServers::start(lanes)?,
            locks: Arc::new(DatabaseLocks::new(locks, stopping)),
            deployment: match main {
                // Another machine may have a file of the same name.
                Location::File(_) => runtime::system().unique_id(),
                server => format!("{:.20x}", Sha256::digest(server.to_string())),
            },
        })
    }

    /// Lets go of the lanes and connections that have not been used since `since_ms`.
    pub async fn close_idle(&self, since_ms: u64) {
        self.lanes.drop_idle(since_ms);
        for (_, database) in &self.databases {
            database.close_idle(since_ms).await;
        }
    }

    fn opened(&self, kind: DatabaseKind) -> Result<&Opened> {
        let found = self.databases.iter().find(|(other, _)| *other == kind);
        Ok(&found.ok_or_else(|| missing(variable(kind)))?.1)
    }
}

impl Host for Process {
    fn has_database(&self, kind: DatabaseKind) -> bool {
        self.opened(kind).is_ok()
    }

    fn database(&self, kind: DatabaseKind, _: Strategy, _: &Arc<dyn Runtime>) -> Result<Database> {
        Ok(self.opened(kind)?.database(User::Request))
    }

    fn lanes(&self) -> Result<&dyn Lanes> {
        Ok(self)
    }

    fn lock_objects(&self) -> Result<Arc<dyn Store>> {
        Err(missing(
            "Durable Objects, which only a Cloudflare Worker has",
        ))
    }

    fn lock_queues(&self) -> Result<Arc<dyn LockQueues>> {
        Ok(self.locks.clone())
    }

    fn deployment(&self, _: &Tenant) -> &str {
        &self.deployment
    }

    fn log(&self, is_error: bool, line: &str) {
        // A log that nobody reads any more must not fail a request.
        let _ = match is_error {
            true => writeln!(io::stderr(), "{line}"),
            false => writeln!(io::stdout(), "{line}"),
        };
    }
}

impl Lanes for Process {
    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>> {
        Box::pin(async move {
            // Sandboxes are too many to have a connection each.
            let user = match request.tenant().is_sandbox() {
                true => User::Request,
                false => User::Lane,
            };
            let connect = |settings: &Settings| Ok(self.opened(settings.database)?.database(user));
            Ok(self.lanes.serve(request, connect).await)
        })
    }
}
