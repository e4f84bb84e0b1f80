//! What lies beyond the sockets. The production Lua runs in Lua 5.1, the production SQL in SQLite,
//! and the production lock table and lanes as themselves. The rest of each server is a model.

mod batches;
mod database;
mod objects;
mod postgres;
mod redis;
mod sqlite;

use std::sync::Arc;

use fencepost::redis::Redis;
use fencepost::sql::Sql;
use fencepost::store::{Fair, LockTable, MemoryStorage, Redlock, SingleKey, SqlLease, Store};
use fencepost_service::{Database, LockStore};

pub use self::database::DatabaseServer;
use self::objects::Objects;
use self::postgres::Postgres;
use self::redis::RedisServer;
use crate::world::{Host, Process, World};

const TOKEN: &str = "simulated-token";

/// What the nemesis can do to any server.
pub trait Server: Sync {
    fn host(&self) -> &Arc<Host>;

    /// Forgets what is not on disk.
    fn restart(&self) {}

    /// Loses every lock that it keeps. False if it has never kept one.
    fn wipe_locks(&self) -> bool;
}

/// Every server that a run may use.
pub struct Cluster {
    pub world: Arc<World>,
    /// The first is the one Redis of the stores that need only one.
    pub redis: Vec<Arc<RedisServer>>,
    pub database: Arc<DatabaseServer>,
    pub objects: Arc<Objects>,
    pub lanes: u32,
    /// The way to the database if it stands for PostgreSQL, and not for D1.
    postgres: Option<Arc<Postgres>>,
}

impl Cluster {
    pub fn new(world: &Arc<World>, has_postgres: bool) -> Arc<Self> {
        let node = |number| RedisServer::new(Host::new(world, format!("redis-{number}")));
        let database = DatabaseServer::new(Host::new(world, "database"));
        Arc::new(Self {
            world: world.clone(),
            redis: (0..*world.pick(&[3, 3, 4, 5])).map(node).collect(),
            objects: Objects::new(Host::new(world, "objects")),
            lanes: *world.pick(&[1, 1, 2, 3]),
            postgres: has_postgres.then(|| Postgres::new(&database)),
            database,
        })
    }

    /// The machines for the scenario's clients.
    pub fn client_hosts(&self) -> Vec<Arc<Host>> {
        let host = |number| Host::new(&self.world, format!("client-{number}"));
        (0..self.world.scenario.instances).map(host).collect()
    }

    pub fn servers_in_use(&self) -> Vec<&dyn Server> {
        let others: [&dyn Server; 2] = [&*self.database, &*self.objects];
        let nodes = self.redis.iter().map(|node| &**node as &dyn Server);
        let servers = nodes.chain(others);
        servers.filter(|it| it.host().is_in_use()).collect()
    }

    pub fn connect_redis(&self, client: &Arc<Process>) -> Redis {
        self.redis[0].connect(client)
    }

    pub fn connect_database(&self, client: &Arc<Process>) -> Database {
        match &self.postgres {
            Some(postgres) => postgres.connect(client),
            None => Database::plain(Arc::new(self.database.connect(client))),
        }
    }

    pub fn connect_store(&self, store: LockStore, client: &Arc<Process>) -> Arc<dyn Store> {
        match store {
            LockStore::Process => Arc::new(LockTable::with_storage(
                MemoryStorage::default(),
                client.runtime(),
            )),
            LockStore::DurableObject => Arc::new(self.objects.connect(client)),
            LockStore::SqlLease => {
                let sql: Arc<dyn Sql> = self.connect_database(client).sql;
                Arc::new(SqlLease::new(sql).with_runtime(client.runtime()))
            }
            LockStore::RedisSpin => Arc::new(SingleKey::spin(self.connect_redis(client))),
            LockStore::RedisPubsub => Arc::new(SingleKey::pubsub(self.connect_redis(client))),
            LockStore::RedisFair => Arc::new(Fair::new(self.connect_redis(client))),
            LockStore::Redlock => {
                let nodes = self.redis.iter().map(|node| node.connect(client));
                Arc::new(Redlock::new(nodes.collect()).unwrap())
            }
        }
    }
}

fn ok<Body>(body: Body) -> fencepost::http::Response<Body> {
    fencepost::http::Response {
        status: 200,
        sync_token: None,
        body,
    }
}

/// The segment of a URL's path that has `later` more after it.
fn path_segment(url: &str, later: usize) -> String {
    let segment = percent_encoding::percent_decode_str(url.rsplit('/').nth(later).unwrap());
    segment.decode_utf8().unwrap().into()
}
