//! Connections that the sessions of one process share.
//!
//! Without them, each request of a server would log in, and a crowd would take every connection that
//! the database allows. A Worker cannot have them, since there a socket belongs to one request.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use super::connection::Connection;
use crate::Runtime;
use crate::platform::lock;
use crate::sql::{SqlError, SqlErrorKind};

/// A bounded number of connections to one server, lent in order of arrival.
pub struct Pool {
    places: Arc<Semaphore>,
    /// Each with the time of its last use, the latest last.
    idle: Mutex<Vec<(Connection, u64)>>,
}

impl Pool {
    /// A pool that opens connections as they are needed.
    pub fn new(most_connections: usize) -> Self {
        Self {
            places: Arc::new(Semaphore::new(most_connections)),
            idle: Mutex::default(),
        }
    }

    /// Closes the connections that have not been used since `since_ms`.
    pub async fn close_idle(&self, since_ms: u64) {
        let is_stale = |(_, used_ms): &mut (Connection, u64)| *used_ms < since_ms;
        let stale = Vec::from_iter(lock(&self.idle).extract_if(.., is_stale));
        for (mut connection, _) in stale {
            connection.close().await;
        }
    }

    /// A connection, which may not be open. Dropping it frees its place.
    pub(super) async fn lend(
        &self,
        runtime: &Arc<dyn Runtime>,
        wait_ms: u64,
    ) -> Result<Connection, SqlError> {
        let place = runtime.timeout(wait_ms, self.places.clone().acquire_owned());
        let Some(Ok(place)) = place.await else {
            let message = format!("every connection was in use for {wait_ms} ms");
            return Err(SqlError::new(SqlErrorKind::LockTimeout, message));
        };
        let idle = lock(&self.idle).pop();
        let mut connection = idle.map_or_else(|| Connection::closed(runtime.clone()), |it| it.0);
        connection.place = Some(place);
        Ok(connection)
    }

    pub(super) fn take_back(&self, mut connection: Connection, now_ms: u64) {
        // Freed last, or the next borrower would open one more.
        let _place = connection.place.take();
        if connection.is_open() {
            lock(&self.idle).push((connection, now_ms));
        }
    }
}
