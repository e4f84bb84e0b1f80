//! One kind of store on its real servers.

use std::sync::Arc;
use std::time::Duration;

use crate::{Database, Proxy, RedisServer, Script, SqlOverHttp, TOKEN, http_client};
use fencepost::http::Reqwest;
use fencepost::redis::Redis;
use fencepost::sql::{Dialect, Server, Session, Sql, Statement, TcpConnector};
use fencepost::store::{Bid, Fair, Memory, Redlock, Remote, SingleKey, SqlLease, Store};
use fencepost::{ErrorKind, Locks, Options, Result, runtime};

use super::link::Link;
use super::runtimes::without_timers_from;

/// No test outlasts this lease, so whoever gets in was let in, and did not wait for an expiry.
pub fn patient() -> Options {
    Options::new().lease(seconds(300)).wait(seconds(60))
}

pub fn try_once() -> Options {
    patient().wait(Duration::ZERO)
}

/// A lease that the test waits out.
pub fn brief() -> Options {
    patient().lease(seconds(4)).renew(false)
}

/// An exclusive bid that joins the queue, for a test that speaks to a store without a client.
pub fn bid(owner: impl ToString, lease_ms: u64) -> Bid {
    Bid {
        owner: owner.to_string(),
        lease_ms,
        capacity: 1,
        enqueue: true,
        ..Bid::default()
    }
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error.to_string()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Memory,
    Fair,
    FairWithoutPushes,
    Spin,
    PubSub,
    PubSubWithoutPushes,
    Redlock,
    Postgres,
    Mysql,
    D1,
    Remote,
}

impl Kind {
    pub fn store_type(self) -> &'static str {
        match self {
            Self::Memory => "LockTable",
            Self::Fair | Self::FairWithoutPushes => "Fair",
            Self::Spin | Self::PubSub | Self::PubSubWithoutPushes => "SingleKey",
            Self::Redlock => "Redlock",
            Self::Postgres | Self::Mysql | Self::D1 => "SqlLease",
            Self::Remote => "Remote",
        }
    }

    fn redis_nodes(self) -> usize {
        match self.store_type() {
            "Fair" | "SingleKey" => 1,
            "Redlock" => 3,
            _ => 0,
        }
    }

    pub fn has_queue(self) -> bool {
        !matches!(self.store_type(), "SingleKey" | "Redlock")
    }

    pub fn has_fences(self) -> bool {
        self != Self::Redlock
    }

    pub fn has_network(self) -> bool {
        self != Self::Memory
    }

    /// Whether a test can wipe its data.
    pub fn has_database(self) -> bool {
        !matches!(self, Self::Memory | Self::Remote)
    }

    pub fn drops_pushes(self) -> bool {
        matches!(self, Self::FairWithoutPushes | Self::PubSubWithoutPushes)
    }
}

pub struct Rig {
    pub kind: Kind,
    pub redis: Vec<RedisServer>,
    pub sql: Option<Arc<dyn Sql>>,
    memory: Arc<Memory>,
    http: reqwest::Client,
    /// Where each node is served.
    urls: Vec<String>,
    push_dropper: Option<Proxy>,
    _workerd: Option<Script>,
}

impl Rig {
    pub async fn start(kind: Kind) -> Arc<Self> {
        Self::start_at(kind, |node| node.url().to_owned()).await
    }

    /// With `redis://` in place of the gateway.
    pub async fn start_over_tcp(kind: Kind) -> Arc<Self> {
        Self::start_at(kind, RedisServer::tcp_url).await
    }

    async fn start_at(kind: Kind, url_of: fn(&RedisServer) -> String) -> Arc<Self> {
        let redis = Vec::from_iter((0..kind.redis_nodes()).map(|_| RedisServer::start()));
        let mut urls = Vec::from_iter(redis.iter().map(url_of));
        let http = http_client();
        let mut workerd = match kind {
            Kind::D1 => Some(Script::node("tests/native/workerd.js", &["d1"])),
            Kind::Remote => Some(Script::node("tests/native/workerd.js", &["worker"])),
            _ => None,
        };
        urls.extend(workerd.as_mut().map(Script::read_line));
        let connections = match kind {
            Kind::D1 => vec![Arc::new(SqlOverHttp::new(&http, &urls[0], Dialect::Sqlite)) as _],
            Kind::Postgres => sessions(Database::postgres()).await,
            Kind::Mysql => sessions(Database::mysql()).await,
            _ => Vec::new(),
        };
        let sql = connections.first().cloned();
        if let Some(sql) = &sql {
            sql.query(Statement::write(SqlLease::schema(sql.dialect())))
                .await
                .unwrap();
            if urls.is_empty() {
                urls.push(SqlOverHttp::serve(connections).await);
            }
        }
        let push_dropper = kind.drops_pushes().then(|| Proxy::start(&urls[0]));
        if let Some(proxy) = &push_dropper {
            proxy.drop_pushes();
            urls[0] = proxy.url().into();
        }
        let rig = Self {
            kind,
            redis,
            sql,
            memory: Arc::default(),
            http,
            urls,
            push_dropper,
            _workerd: workerd,
        };
        // Loads the script, so that a fault meets an operation and not its NOSCRIPT.
        rig.client()
            .acquire("warm-up", patient())
            .await
            .unwrap()
            .release()
            .await
            .unwrap();
        Arc::new(rig)
    }

    /// How many subscriptions were made, of a kind that drops their pushes.
    pub fn deaf_subscriptions(&self) -> usize {
        let proxy = self.push_dropper.as_ref().unwrap();
        proxy.count(|request| request.is_subscribe())
    }

    /// A store that shares nothing with the others but the servers.
    pub fn store(&self) -> Arc<dyn Store> {
        self.store_at(&self.urls)
    }

    pub fn client(&self) -> Locks {
        Locks::with_store(self.store())
    }

    /// For a short wait: its calls never time out, so a slow machine does not make it `Unavailable`.
    pub fn tolerant_client(&self) -> Locks {
        self.client().with_runtime(without_timers_from(500))
    }

    pub fn faulty_client(&self) -> (Locks, Link) {
        let link = Link(self.urls.iter().map(|url| Proxy::start(url)).collect());
        let urls = Vec::from_iter(link.0.iter().map(|proxy| proxy.url().to_owned()));
        (Locks::with_store(self.store_at(&urls)), link)
    }

    pub fn redis_at(&self, url: &str, token: &str) -> Redis {
        if url.starts_with("redis://") {
            return Redis::from_url(url).unwrap();
        }
        Redis::with_http(url, token, Arc::new(Reqwest(self.http.clone()))).unwrap()
    }

    fn store_at(&self, urls: &[String]) -> Arc<dyn Store> {
        let redis = |url: &String| self.redis_at(url, TOKEN);
        let sql_lease = |dialect| {
            let sql = SqlOverHttp::new(&self.http, &urls[0], dialect);
            Arc::new(SqlLease::new(sql))
        };
        match self.kind {
            Kind::Memory => self.memory.clone(),
            Kind::Fair | Kind::FairWithoutPushes => Arc::new(Fair::new(redis(&urls[0]))),
            Kind::Spin => Arc::new(SingleKey::spin(redis(&urls[0]))),
            Kind::PubSub | Kind::PubSubWithoutPushes => {
                Arc::new(SingleKey::pubsub(redis(&urls[0])))
            }
            Kind::Redlock => Arc::new(Redlock::new(urls.iter().map(redis).collect()).unwrap()),
            Kind::Postgres => sql_lease(Dialect::Postgres),
            Kind::Mysql => sql_lease(Dialect::Mysql),
            Kind::D1 => sql_lease(Dialect::Sqlite),
            Kind::Remote => {
                let http = Arc::new(Reqwest(self.http.clone()));
                Arc::new(Remote::with_http(&urls[0], "dev", http).unwrap())
            }
        }
    }
}

/// They have logged in, which takes long in a debug build.
async fn sessions(database: Database) -> Vec<Arc<dyn Sql>> {
    let mut sessions = Vec::<Arc<dyn Sql>>::new();
    for _ in 0..4 {
        let server = Server::parse(&database.url).unwrap();
        let session = Session::new(server, Arc::new(TcpConnector::new()), runtime::system());
        session.query(Statement::read("SELECT 1")).await.unwrap();
        sessions.push(Arc::new(session));
    }
    sessions
}

/// What one case works with.
#[derive(Clone)]
pub struct Scene {
    pub rig: Arc<Rig>,
    pub name: &'static str,
}

impl std::ops::Deref for Scene {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Scene {
    /// Takes the lock on a new client.
    pub async fn take(&self, options: Options) -> fencepost::Guard {
        self.client().acquire(self.name, options).await.unwrap()
    }

    /// Starts a wait on a new client, and returns once it has its place.
    pub async fn join_queue(
        &self,
        options: Options,
    ) -> tokio::task::JoinHandle<Result<fencepost::Guard>> {
        let ahead = self.client().inspect(self.name).await.unwrap().waiting;
        let waiter = tokio::spawn(self.client().acquire(self.name, options));
        if let Some(ahead) = ahead {
            self.until_waiting(ahead + 1).await;
        }
        waiter
    }

    pub async fn until_waiting(&self, count: u32) {
        let (locks, name) = (self.client(), self.name);
        while locks.inspect(name).await.unwrap().waiting != Some(count) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn assert_busy(&self) {
        assert_fails(
            self.client().acquire(self.name, try_once()).await,
            ErrorKind::Busy,
        );
    }

    /// The lock is, or soon becomes, free, and not because a patient lease ran out.
    pub async fn assert_free(&self) {
        self.take(patient()).await.release().await.unwrap();
    }
}

/// Waits for a condition that needs no I/O.
pub async fn eventually(mut is_met: impl FnMut() -> bool + Send) {
    while !is_met() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
