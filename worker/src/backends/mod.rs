//! The databases, Redis nodes and Durable Objects that the deployment has been given.

mod socket;
mod sql_server;

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::redis::Redis;
use fencepost::sql::{D1, Dialect, Server, Session};
use fencepost_service::{Database, DatabaseKind, Error, Result, Strategy};
use worker::ObjectNamespace;

use self::socket::Sockets;
use self::sql_server::SqlServer;
use crate::objects::lock::LockObjects;
use crate::vars::Vars;

const FEWEST_REDLOCK_NODES: usize = 3;

/// What is absent is `None`. What is present but wrong is an error that only its users meet.
pub struct Configured {
    d1: Option<Result<D1>>,
    postgres: SqlServer,
    mysql: SqlServer,
    pub redis: Option<Result<Redis>>,
    pub redlock: Option<Result<Vec<Redis>>>,
    lock_objects: Option<ObjectNamespace>,
    batch_objects: Option<ObjectNamespace>,
}

impl Configured {
    pub fn read(vars: Vars) -> Result<Self> {
        let key_locking = vars.flag("REDIS_KEY_LOCKING")?.unwrap_or(false);
        Ok(Self {
            d1: vars.binding("DB").map(|binding| Ok(D1::new(binding)?)),
            postgres: SqlServer::read(
                vars,
                Dialect::Postgres,
                "POSTGRES_URL",
                "HYPERDRIVE_POSTGRES",
            ),
            mysql: SqlServer::read(vars, Dialect::Mysql, "MYSQL_URL", "HYPERDRIVE_MYSQL"),
            redis: read_redis(vars).map(|redis| Ok(redis?.key_locking(key_locking))),
            redlock: read_redlock(vars),
            lock_objects: vars.binding("LOCKS"),
            batch_objects: vars.binding("BATCHES"),
        })
    }

    pub fn has_database(&self, kind: DatabaseKind) -> bool {
        self.sql_server(kind)
            .map_or(self.d1.is_some(), SqlServer::is_configured)
    }

    /// A database that has not been connected to yet.
    pub fn database(
        &self,
        kind: DatabaseKind,
        strategy: Strategy,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<Database> {
        Ok(match self.server(kind, strategy)? {
            Some(server) => Database::Server(Arc::new(Session::new(
                server,
                Arc::new(Sockets),
                runtime.clone(),
            ))),
            None => Database::Plain(Arc::new(self.d1()?)),
        })
    }

    pub fn redis(&self) -> Result<Redis> {
        given(
            &self.redis,
            "Redis: set UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN",
        )?
    }

    pub fn redlock(&self) -> Result<Vec<Redis>> {
        given(
            &self.redlock,
            "three or more Redis nodes: set REDLOCK_URLS and REDLOCK_TOKENS",
        )?
    }

    pub fn lock_objects(&self) -> Result<LockObjects> {
        given(&self.lock_objects, "the Durable Object binding LOCKS").map(LockObjects)
    }

    pub fn batch_objects(&self) -> Result<ObjectNamespace> {
        given(&self.batch_objects, "the Durable Object binding BATCHES")
    }

    /// Why `strategy` cannot run on this database here, if it cannot.
    pub fn obstacle(&self, strategy: Strategy, kind: DatabaseKind) -> Option<String> {
        self.check(strategy, kind).err().map(|error| error.detail)
    }

    fn check(&self, strategy: Strategy, kind: DatabaseKind) -> Result<()> {
        let needs = strategy.needs();
        if needs.redis {
            self.redis()?;
        }
        if needs.redlock {
            self.redlock()?;
        }
        match strategy {
            Strategy::DurableObject => drop(self.lock_objects()?),
            Strategy::Batched | Strategy::RedisLua => drop(self.batch_objects()?),
            _ => {}
        }
        match self.server(kind, strategy)? {
            None if needs.server => Err(missing(
                "PostgreSQL or MySQL, since D1 cannot lock rows or names",
            )),
            None => self.d1().map(drop),
            Some(server) => match server.named_lock_obstacle() {
                Some(obstacle) if needs.direct_connection => Err(Error::unavailable(obstacle)),
                _ => Ok(()),
            },
        }
    }

    fn d1(&self) -> Result<D1> {
        given(&self.d1, "the D1 binding DB")?
    }

    fn server(&self, kind: DatabaseKind, strategy: Strategy) -> Result<Option<Server>> {
        let prefers_direct = strategy.needs().direct_connection;
        self.sql_server(kind)
            .map(|server| server.address(prefers_direct))
            .transpose()
    }

    fn sql_server(&self, kind: DatabaseKind) -> Option<&SqlServer> {
        match kind {
            DatabaseKind::D1 => None,
            DatabaseKind::Postgres => Some(&self.postgres),
            DatabaseKind::Mysql => Some(&self.mysql),
        }
    }
}

fn read_redis(vars: Vars) -> Option<Result<Redis>> {
    let url = vars.text("UPSTASH_REDIS_REST_URL")?;
    let token = vars.text("UPSTASH_REDIS_REST_TOKEN").unwrap_or_default();
    Some(
        Redis::new(&url, &token)
            .map_err(|error| misconfigured("UPSTASH_REDIS_REST_URL or _TOKEN", error)),
    )
}

fn read_redlock(vars: Vars) -> Option<Result<Vec<Redis>>> {
    let (urls, tokens) = (vars.list("REDLOCK_URLS"), vars.list("REDLOCK_TOKENS"));
    let wrong = |cause: String| misconfigured("REDLOCK_URLS or REDLOCK_TOKENS", cause);
    Some(match (urls.len(), tokens.len()) {
        (0, _) => return None,
        (nodes @ ..FEWEST_REDLOCK_NODES, _) => Err(wrong(format!(
            "Redlock needs three or more nodes, not {nodes}"
        ))),
        (nodes, count) if nodes != count => {
            Err(wrong(format!("there are {nodes} URLs and {count} tokens")))
        }
        _ => {
            let nodes = urls
                .iter()
                .zip(&tokens)
                .map(|(url, token)| Redis::new(url, token));
            nodes
                .collect::<Result<_, _>>()
                .map_err(|error| wrong(error.to_string()))
        }
    })
}

fn given<T: Clone>(backend: &Option<T>, what: &str) -> Result<T> {
    backend.clone().ok_or_else(|| missing(what))
}

fn missing(what: &str) -> Error {
    Error::unavailable(format!("it needs {what}"))
}

fn misconfigured(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("{name} is wrong: {cause}"))
}
