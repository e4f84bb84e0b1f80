//! The few connections that all of a deployment's reads share.
//!
//! In a Worker, requests cannot share a socket. Without a pool before the database, each read would
//! log in, and a crowd of them would take every connection that the server allows.

use std::sync::{Arc, Mutex};

use fencepost::Runtime;
use fencepost::platform::lock;
use fencepost::sql::{Row, Statement};
use tokio::sync::Semaphore;

use super::linger_ms;
use crate::settings::Tenant;
use crate::sql::Database;
use crate::value::{Code, Error, Result};

const MOST_CONNECTIONS: usize = 4;
const MOST_READS: usize = 1000;
/// Less than its sender waits, so that it can say why.
const LONGEST_READ_MS: u64 = 15_000;

pub(crate) struct Readers {
    places: Semaphore,
    /// Given out in order of arrival.
    connections: Semaphore,
    /// Each with the time at which to close it, the last used last.
    idle: Mutex<Vec<(Database, u64)>>,
    /// Held by the task that closes them.
    closer: Arc<Semaphore>,
}

impl Default for Readers {
    fn default() -> Self {
        Self {
            places: Semaphore::new(MOST_READS),
            connections: Semaphore::new(MOST_CONNECTIONS),
            idle: Mutex::default(),
            closer: Arc::new(Semaphore::new(1)),
        }
    }
}

impl Readers {
    pub async fn read(
        self: &Arc<Self>,
        statement: Statement,
        tenant: &Tenant,
        runtime: Arc<dyn Runtime>,
        connect: impl FnOnce() -> Result<Database>,
    ) -> Result<Vec<Row>> {
        let full = |_| Error::new(Code::Busy, "too many reads are waiting already");
        let _place = self.places.try_acquire().map_err(full)?;
        let read = async {
            let _connection = self.connections.acquire().await;
            let idle = lock(&self.idle).pop();
            let database = idle.map_or_else(connect, |(database, _)| Ok(database))?;
            let rows = database.sql.query(statement).await;
            lock(&self.idle).push((database, runtime.now_ms() + linger_ms(tenant)));
            Ok(rows?.rows)
        };
        let rows = runtime.timeout(LONGEST_READ_MS, read).await;
        self.close_when_idle(runtime);
        rows.unwrap_or_else(|| Err(Error::unavailable("the database did not answer in time")))
    }

    fn close_when_idle(self: &Arc<Self>, runtime: Arc<dyn Runtime>) {
        let Ok(permit) = self.closer.clone().try_acquire_owned() else {
            return;
        };
        let (readers, timer) = (self.clone(), runtime.clone());
        runtime.spawn(Box::pin(async move {
            loop {
                let (now_ms, due) = (timer.now_ms(), |(_, at_ms): &(Database, u64)| *at_ms);
                let (wait_ms, closing) = {
                    let mut idle = lock(&readers.idle);
                    match idle.first().map(due) {
                        None => return drop(permit),
                        Some(at_ms) if at_ms <= now_ms => (0, Some(idle.remove(0).0)),
                        Some(at_ms) => (at_ms - now_ms, None),
                    }
                };
                match closing {
                    Some(database) => database.close().await,
                    None => timer.sleep(wait_ms).await,
                }
            }
        }));
    }
}
