//! One tenant, with what a Worker would give it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Memory, Redlock, SingleKey, SqlLease};
use fencepost::{Locks, Runtime, runtime};
use fencepost_service::{
    Backends, Batcher, Code, Command, Database, Error, HotKeys, LockStore, Parcel, Receipt,
    Service, Settings, Strategy, Tenant, Written,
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
    pub tap: Arc<Tap>,
    /// In place of the Redis that tests share.
    pub redis_url: Option<String>,
    pub runtime: Arc<dyn Runtime>,
    pub shared: Arc<Shared>,
}

pub struct Shared {
    /// How many parcels have been sent to batchers.
    pub parcels: AtomicUsize,
    /// How many of the next receipts are lost.
    pub receipts_to_lose: AtomicUsize,
    batchers: Mutex<BTreeMap<String, Arc<Batcher>>>,
    /// Logging in takes longer than most tests, so connections are used again.
    idle: Mutex<Vec<Database>>,
    common: Database,
    /// By URL. Making an HTTP client is slow too.
    redis_clients: Mutex<BTreeMap<String, Redis>>,
    memory: Locks,
    hot_keys: Arc<HotKeys>,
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
            parcels: 0.into(),
            receipts_to_lose: 0.into(),
            batchers: Mutex::default(),
            idle: Mutex::default(),
            common: site.connect(),
            redis_clients: Mutex::default(),
            memory: Locks::new(Memory::new()),
            hot_keys: Arc::default(),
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
            tap: Arc::default(),
            redis_url: None,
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
        let tapped = Tapped(self.tap.clone(), self.shared.common.sql());
        self.service_on(Database::Plain(Arc::new(tapped)))
    }

    pub fn service_on(&self, database: Database) -> Service {
        Service {
            tenant: self.tenant.clone(),
            settings: self.settings,
            database,
            backends: Arc::new(self.clone()),
            runtime: self.runtime.clone(),
            hot_keys: self.shared.hot_keys.clone(),
        }
    }

    pub async fn write(&self, command: Command) -> Written {
        self.service().write(command, None).await
    }

    pub async fn write_once(&self, key: &str, command: Command) -> Written {
        self.service().write(command, Some(id(key))).await
    }

    pub async fn ok(&self, command: Command) -> Json {
        body(&self.write(command).await)
    }

    pub async fn refused(&self, command: Command) -> Error {
        self.write(command).await.result.unwrap_err()
    }

    /// Runs `commands` at once, each on a connection of its own.
    pub async fn crowd(&self, commands: impl IntoIterator<Item = Command>) -> Vec<Written> {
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

    /// Makes `commands` one batch, in this order, by keeping their batcher busy with `blocker`.
    pub async fn batch(
        &self,
        blocker: Command,
        commands: Vec<(Option<&'static str>, Command)>,
    ) -> Vec<Written> {
        let start = |key: Option<&str>, command| {
            let (service, key) = (self.service(), key.map(id));
            tokio::spawn(async move { service.write(command, key).await })
        };
        let pause = self.tap.pause_next_commit();
        let first = start(None, blocker);
        pause.reached.notified().await;
        let mut writes = Vec::new();
        for (key, command) in commands {
            let sent = self.shared.parcels.load(Relaxed);
            writes.push(start(key, command));
            tokio::task::yield_now().await;
            let is_queued = async || self.shared.parcels.load(Relaxed) > sent;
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

impl Backends for Rig {
    fn locks(&self, store: LockStore) -> Result<Locks, Error> {
        let node = |server: &RedisServer| self.shared.redis(server.url());
        Ok(match store {
            LockStore::Process | LockStore::DurableObject => self.shared.memory.clone(),
            LockStore::SqlLease => Locks::new(SqlLease::new(self.shared.common.sql())),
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

    fn send<'a>(&'a self, parcel: &'a Parcel) -> BoxFuture<'a, Result<Receipt, String>> {
        let mut batchers = self.shared.batchers.lock().unwrap();
        let batcher = batchers.entry(parcel.address()).or_default().clone();
        // Both ways as JSON, as with a Durable Object.
        let parcel = serde_json::from_str(&serde_json::to_string(parcel).unwrap()).unwrap();
        Box::pin(async move {
            self.shared.parcels.fetch_add(1, Relaxed);
            let receipt = batcher.submit(parcel, |_, _| Ok(self.service())).await;
            let to_lose = &self.shared.receipts_to_lose;
            match to_lose.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)) {
                Ok(_) => Err("the object was reset".into()),
                Err(_) => Ok(serde_json::from_value(serde_json::json!(receipt)).unwrap()),
            }
        })
    }
}

#[track_caller]
pub fn body(written: &Written) -> Json {
    serde_json::from_str(&written.result.as_ref().unwrap().body).unwrap()
}

pub fn code(written: &Written) -> Option<Code> {
    written.result.as_ref().err().map(|error| error.code)
}

/// How many of `written` ended with `outcome`, where `None` is success.
pub fn count(written: &[Written], outcome: Option<Code>) -> usize {
    written.iter().filter(|one| code(one) == outcome).count()
}
