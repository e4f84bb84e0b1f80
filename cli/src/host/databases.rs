//! A database that the server has opened.

use std::sync::Arc;

use anyhow::{Context, Result};
use fencepost::runtime;
use fencepost::sql::{Pool, Server, Session, TcpConnector};
use fencepost_service::Database;

use crate::location::Location;
use crate::migrate;
use crate::sqlite::Sqlite;

const LOCK_CONNECTIONS: usize = 4;

pub enum Opened {
    File(Arc<Sqlite>),
    Server {
        server: Server,
        connector: Arc<TcpConnector>,
        requests: Arc<Pool>,
        locks: Arc<Pool>,
    },
}

/// Each has connections of its own, so that a crowd of requests delays no batch and no renewal.
#[derive(Clone, Copy)]
pub enum User {
    Request,
    Locks,
    Lane,
}

impl Opened {
    /// A file is this server's own, and is migrated. Others may share a database server.
    pub async fn open(location: &Location, most_connections: usize) -> Result<Self> {
        let failed = || format!("cannot use {location}");
        Ok(match location {
            Location::File(path) => {
                migrate::apply(location).await?;
                Self::File(Arc::new(Sqlite::open(path).with_context(failed)?))
            }
            Location::Server(server) => {
                migrate::check(server).await.with_context(failed)?;
                Self::Server {
                    server: server.clone().preparing(),
                    connector: Arc::new(TcpConnector::new()),
                    requests: Arc::new(Pool::new(most_connections)),
                    locks: Arc::new(Pool::new(LOCK_CONNECTIONS)),
                }
            }
        })
    }

    pub fn database(&self, user: User) -> Database {
        match self {
            Self::File(sqlite) => Database::plain(sqlite.clone()),
            Self::Server {
                server,
                connector,
                requests,
                locks,
            } => {
                let session = Session::new(server.clone(), connector.clone(), runtime::system());
                Database::server(match user {
                    User::Request => session.borrowing_from(requests.clone()),
                    User::Locks => session.borrowing_from(locks.clone()),
                    User::Lane => session,
                })
            }
        }
    }

    pub async fn close_idle(&self, since_ms: u64) {
        if let Self::Server {
            requests, locks, ..
        } = self
        {
            requests.close_idle(since_ms).await;
            locks.close_idle(since_ms).await;
        }
    }
}
