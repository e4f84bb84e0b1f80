//! One tenant, with what a Worker would give it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Memory, Redlock, SingleKey, SqlLease};
use fencepost::{Locks, Runtime, runtime};
use fencepost_service::{
    Backends, Code, Command, Database, Error, LaneReply, LaneRequest, LaneServer, LockStore,
    SendError, Service, Settings, Stores, Strategy, Tenant, Traced,
};
use fencepost_tests::{RedisServer, TOKEN, until};
use futures_util::future::join_all;
use serde_json::Value as Json;

use crate::commands::id;
use crate::engines::{Engine, Site};
use crate::tap::{Tap, Tapped};

static REDIS: LazyLock<[RedisServer; 3]> =
    LazyLock::new(|| std::array::from_fn(|_| RedisServer::start()));

#[derive(Clone)]
pub struct Rig {
    pub site: Arc<Site>,
    pub tenant: Tenant,
    pub settings: Settings,
    pub lanes: u32,
    pub tap: Arc<Tap>,
    /// Whether lanes go past the tap, on connections of their own.
    pub lanes_connect: bool,
    /// In place of the tap, for lanes.
    pub lane_database: Option<Database>,
    /// In place of the Redis that tests share.
    pub redis_url: Option<String>,
    /// In place of the strategy's own store.
    pub locks: Option<Locks>,
    pub runtime: Arc<dyn Runtime>,
    pub shared: Arc<Shared>,
}

pub struct Shared {
    /// How many requests have been sent to lanes.
    pub sent: AtomicUsize,
    /// How many of the next replies are lost.
    pub replies_to_lose: AtomicUsize,
    /// How many connections lanes have asked for.
    pub connections: AtomicUsize,
    lanes: Mutex<BTreeMap<String, Arc<LaneServer>>>,
    /// Logging in takes longer than most tests, so connections are used again.
    idle: Mutex<Vec<Database>>,
    common: Database,
    /// By URL. Making an HTTP client is slow too.
    redis_clients: Mutex<BTreeMap<String, Redis>>,
    memory: Locks,
}

impl Shared {
    fn redis(&self, url: &str) -> Redis {
        let mut clients = self.redis_clients.lock().unwrap();
        let connect = || Redis::new(url, TOKEN).unwrap();
        clients.entry(url.into()).or_insert_with(connect).clone()
    }
}

impl Rig {
    pub async fn new(engine: Engine, strategy: Strategy) -> Self {
        Self::at(Site::shared(engine).await, strategy)
    }

    pub fn at(site: Arc<Site>, strategy: Strategy) -> Self {
        let shared = Shared {
            sent: 0.into(),
            replies_to_lose: 0.into(),
            connections: 0.into(),
            lanes: Mutex::default(),
            idle: Mutex::default(),
            common: site.connect(),
            redis_clients: Mutex::default(),
            memory: Locks::new(Memory::new()),
        };
        Self {
            site,
            tenant: Tenant::sandbox(&runtime::system().unique_id()),
            settings: Settings {
                strategy,
                wait_ms: 120_000,
                lease_ms: strategy.is_safe().then_some(120_000),
                ..Settings::default()
            },
            lanes: 1,
            tap: Arc::default(),
            lanes_connect: false,
            lane_database: None,
            redis_url: None,
            locks: None,
            runtime: runtime::system(),
            shared: Arc::new(shared),
        }
    }

    /// A new tenant on the same connections.
    pub fn neighbour(&self, strategy: Strategy) -> Self {
        Self {
            shared: self.shared.clone(),
            ..Self::at(self.site.clone(), strategy)
        }
    }

    /// A service that reaches the database through the tap.
    pub fn service(&self) -> Service {
        let tapped = Tapped(self.tap.clone(), self.shared.common.sql.clone());
        self.service_on(Database::plain(Arc::new(tapped)))
    }

    pub fn service_on(&self, database: Database) -> Service {
        Service {
            tenant: self.tenant.clone(),
            settings: self.settings,
            database,
            backends: Arc::new(self.clone()),
            runtime: self.runtime.clone(),
            lanes: self.lanes,
        }
    }

    pub async fn write(&self, command: Command) -> Traced {
        self.service().write(command, None).await
    }

    pub async fn write_once(&self, key: &str, command: Command) -> Traced {
        self.service().write(command, Some(id(key))).await
    }

    pub async fn ok(&self, command: Command) -> Json {
        body(&self.write(command).await)
    }

    pub async fn refused(&self, command: Command) -> Error {
        self.write(command).await.result.unwrap_err()
    }

    /// Runs `commands` at once, each on a connection of its own.
    pub async fn crowd(&self, commands: impl IntoIterator<Item = Command>) -> Vec<Traced> {
        let write = async |command| {
            let idle = self.shared.idle.lock().unwrap().pop();
            let service = self.service_on(idle.unwrap_or_else(|| self.site.connect()));
            let written = service.write(command, None).await;
            self.shared.idle.lock().unwrap().push(service.database);
            written
        };
        join_all(commands.into_iter().map(write)).await
    }

    /// Runs `meanwhile` between the load and the commit of `write`.
    pub async fn interleave<W: Future, M: Future>(
        &self,
        write: W,
        meanwhile: M,
    ) -> (W::Output, M::Output) {
        let pause = self.tap.pause_next_commit();
        tokio::join!(write, async {
            pause.reached.notified().await;
            let output = meanwhile.await;
            pause.resume.notify_one();
            output
        })
    }

    /// Makes `commands` one batch, in this order, by keeping the lane busy with `blocker`.
    pub async fn batch(
        &self,
        blocker: Command,
        commands: Vec<(Option<&'static str>, Command)>,
    ) -> Vec<Traced> {
        let start = |key: Option<&str>, command| {
            let (service, key) = (self.service(), key.map(id));
            tokio::spawn(async move { service.write(command, key).await })
        };
        let pause = self.tap.pause_next_commit();
        let first = start(None, blocker);
        pause.reached.notified().await;
        let mut writes = Vec::new();
        for (key, command) in commands {
            let sent = self.shared.sent.load(Relaxed);
            writes.push(start(key, command));
            tokio::task::yield_now().await;
            let is_queued = async || self.shared.sent.load(Relaxed) > sent;
            until("the command to be queued", is_queued).await;
        }
        self.tap.take_counts();
        pause.resume.notify_one();
        body(&first.await.unwrap());
        let written = join_all(writes).await.into_iter();
        written.map(Result::unwrap).collect()
    }

    /// `on_hand` and `held`, after checking that the ledger sums to the first.
    pub async fn level(&self, sku: &str) -> (i64, i64) {
        let (service, sku) = (self.service(), id(sku));
        let stock = service.stock(&sku).await.unwrap();
        let all = crate::commands::parse(serde_json::json!({"limit": "1000"}));
        let movements = service.movements(&sku, &all).await.unwrap().items;
        let sum: i64 = movements.iter().map(|movement| movement.delta).sum();
        assert_eq!(sum, stock.on_hand, "the ledger of {sku}");
        assert_eq!(stock.available, stock.on_hand - stock.held);
        (stock.on_hand, stock.held)
    }
}

impl Stores for Rig {
    fn locks(&self, store: LockStore) -> Result<Locks, Error> {
        if let Some(locks) = &self.locks {
            return Ok(locks.clone());
        }
        let node = |server: &RedisServer| self.shared.redis(server.url());
        Ok(match store {
            LockStore::Process | LockStore::DurableObject => self.shared.memory.clone(),
            LockStore::SqlLease => Locks::new(SqlLease::new(self.shared.common.sql.clone())),
            LockStore::RedisSpin => Locks::new(SingleKey::spin(self.redis()?)),
            LockStore::RedisPubsub => Locks::new(SingleKey::pubsub(self.redis()?)),
            LockStore::RedisFair => Locks::new(Fair::new(self.redis()?)),
            LockStore::Redlock => Locks::new(Redlock::new(REDIS.iter().map(node).collect())?),
        })
    }

    fn redis(&self) -> Result<Redis, Error> {
        let url = self.redis_url.as_deref().unwrap_or_else(|| REDIS[0].url());
        Ok(self.shared.redis(url))
    }
}

impl Backends for Rig {
    fn deployment(&self) -> &str {
        "tests"
    }

    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>> {
        let mut lanes = self.shared.lanes.lock().unwrap();
        let lane = lanes.entry(request.address()).or_default().clone();
        // Both ways as JSON, as with a Durable Object.
        let request = serde_json::from_str(&serde_json::to_string(&request).unwrap()).unwrap();
        let connect = |_: &Settings| {
            self.shared.connections.fetch_add(1, Relaxed);
            Ok(match &self.lane_database {
                Some(database) => database.clone(),
                None if self.lanes_connect => self.site.connect(),
                None => self.service().database,
            })
        };
        Box::pin(async move {
            self.shared.sent.fetch_add(1, Relaxed);
            let reply = lane.serve(request, self.runtime.clone(), connect).await;
            let to_lose = &self.shared.replies_to_lose;
            match to_lose.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)) {
                Ok(_) => Err(SendError::Unanswered("the object was reset".into())),
                Err(_) => Ok(serde_json::from_value(serde_json::json!(reply)).unwrap()),
            }
        })
    }
}

#[track_caller]
pub fn body(written: &Traced) -> Json {
    serde_json::from_str(&written.result.as_ref().unwrap().body).unwrap()
}

pub fn code(written: &Traced) -> Option<Code> {
    written.result.as_ref().err().map(|error| error.code)
}

/// How many of `written` ended with `outcome`, where `None` is success.
pub fn count(written: &[Traced], outcome: Option<Code>) -> usize {
    written.iter().filter(|one| code(one) == outcome).count()
}
