//! One kind of store on its real servers, and the runner of the cases.

use std::sync::Arc;
use std::time::Duration;

use fencepost::http::Reqwest;
use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::sql::{Dialect, Server, Session, Sql, Statement, TcpConnector};
use fencepost::store::{Fair, Memory, Redlock, Remote, SingleKey, SqlLease, Store};
use fencepost::{ErrorKind, Locks, Options, Result, runtime};
use fencepost_tests::{Database, Proxy, RedisServer, Script, SqlOverHttp, TOKEN};

use crate::link::Link;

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
            Self::Memory => "Keeper",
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
    /// Where each node is served over HTTP.
    urls: Vec<String>,
    push_dropper: Option<Proxy>,
    _workerd: Option<Script>,
}

/// A case's name, which is also its lock's.
pub type Case = (&'static str, fn(Scene) -> BoxFuture<'static, ()>);

/// Lists functions as cases.
macro_rules! cases {
    ($($case:ident,)*) => { &[$((stringify!($case), |scene| Box::pin($case(scene)))),*] };
}
pub(crate) use cases;

impl Rig {
    pub async fn start(kind: Kind) -> Arc<Self> {
        let redis = Vec::from_iter((0..kind.redis_nodes()).map(|_| RedisServer::start()));
        let mut urls = Vec::from_iter(redis.iter().map(|node| node.url().to_owned()));
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut workerd = match kind {
            Kind::D1 => Some(Script::node("tests/native/workerd.js", &["d1"])),
            Kind::Remote => Some(Script::node("tests/native/workerd.js", &["worker"])),
            _ => None,
        };
        urls.extend(workerd.as_mut().map(Script::read_line));
        let sql = match kind {
            Kind::D1 => Some(Arc::new(SqlOverHttp::new(&http, &urls[0], Dialect::Sqlite)) as _),
            Kind::Postgres => Some(session(Database::postgres())),
            Kind::Mysql => Some(session(Database::mysql())),
            _ => None,
        };
        if let Some(sql) = &sql {
            sql.query(Statement::write(SqlLease::schema(sql.dialect())))
                .await
                .unwrap();
            if urls.is_empty() {
                urls.push(SqlOverHttp::serve(sql.clone()).await);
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

    /// Runs the cases at once, each on a name of its own.
    pub async fn run(self: &Arc<Self>, cases: &[Case]) {
        let start = |&(name, case): &Case| {
            let rig = self.clone();
            let case = tokio::time::timeout(seconds(120), case(Scene { rig, name }));
            (name, tokio::spawn(case))
        };
        let mut failed = Vec::new();
        for (name, case) in Vec::from_iter(cases.iter().map(start)) {
            if !matches!(case.await, Ok(Ok(()))) {
                failed.push(name);
            }
        }
        assert!(failed.is_empty(), "on {:?}: {failed:?}", self.kind);
        if let Some(proxy) = &self.push_dropper {
            assert!(proxy.count(|request| request.is_subscribe()) > 0);
        }
    }

    /// A store that shares nothing with the others but the servers.
    pub fn store(&self) -> Arc<dyn Store> {
        self.store_at(&self.urls)
    }

    pub fn client(&self) -> Locks {
        Locks::with_store(self.store())
    }

    pub fn faulty_client(&self) -> (Locks, Link) {
        let link = Link(self.urls.iter().map(|url| Proxy::start(url)).collect());
        let urls = Vec::from_iter(link.0.iter().map(|proxy| proxy.url().to_owned()));
        (Locks::with_store(self.store_at(&urls)), link)
    }

    pub fn has_queue(&self) -> bool {
        self.store().capabilities().queue
    }

    pub fn has_fences(&self) -> bool {
        self.kind != Kind::Redlock
    }

    pub fn redis_at(&self, url: &str, token: &str) -> Redis {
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

fn session(database: Database) -> Arc<dyn Sql> {
    let server = Server::parse(&database.url).unwrap();
    Arc::new(Session::new(
        server,
        Arc::new(TcpConnector::new()),
        runtime::system(),
    ))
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
