//! One deployment: its settings, its tokens, and what it can reach.

mod log;
mod redis;
mod service;
mod tokens;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fencepost::redis::Redis;
use fencepost::store::Memory;
use fencepost::{Runtime, runtime};
use fencepost_service::limits::DEFAULT_WAIT_MS;
use fencepost_service::{Database, DatabaseKind, Error, LockHome, Result, Settings, Strategy};
use serde_json::json;

use self::tokens::Tokens;
pub use self::tokens::{Access, Caller, DEV_TOKEN, TOKEN_NAMES, TokenHash, bearer, unauthorized};
use crate::host::Host;
use crate::vars::{self, Vars, missing};

/// What Cloudflare's free plan allows, so that a deployment that says nothing is safe on every plan.
const DEFAULT_SUBREQUEST_LIMIT: u64 = 50;
/// A write must end within the 30 s that Cloudflare grants after its caller hangs up.
const LONGEST_WAIT_MS: u64 = 25_000;
const MOST_LANES: u64 = 64;

/// A back end that is absent is `None`. One that is set wrongly is an error that only its users meet.
pub struct Deployment {
    pub host: Arc<dyn Host>,
    /// How its own data is written, or why that cannot be.
    pub settings: Result<Settings>,
    pub redis: Option<Result<Redis>>,
    pub redlock: Option<Result<Vec<Redis>>>,
    pub instance: String,
    pub log_requests: bool,
    tokens: Tokens,
    lanes: u32,
    subrequest_limit: u32,
    process_locks: Arc<Memory>,
    has_claimed_locks: AtomicBool,
}

impl Deployment {
    pub fn read(host: Arc<dyn Host>, vars: Vars) -> Result<Self> {
        let subrequest_limit =
            vars.number("SUBREQUEST_LIMIT", DEFAULT_SUBREQUEST_LIMIT..=10_000_000)?;
        let mut deployment = Self {
            host,
            settings: Ok(Settings::default()),
            redis: redis::read_one(vars)?,
            redlock: redis::read_redlock(vars),
            instance: vars.text("INSTANCE").unwrap_or_else(|| "a".into()),
            log_requests: vars.flag("LOG_REQUESTS")?.unwrap_or(true),
            tokens: Tokens::read(vars)?,
            lanes: vars.number("LANES", 1..=MOST_LANES)?.unwrap_or(1) as u32,
            subrequest_limit: subrequest_limit.unwrap_or(DEFAULT_SUBREQUEST_LIMIT) as u32,
            process_locks: Arc::default(),
            has_claimed_locks: AtomicBool::default(),
        };
        deployment.settings = deployment.read_settings(vars);
        Ok(deployment)
    }

    fn read_settings(&self, vars: Vars) -> Result<Settings> {
        let strategy = vars.word("STRATEGY").map(|name| safe_strategy(&name));
        let strategy = strategy.transpose()?.unwrap_or_default();
        let database = vars.word("DATABASE").map(|name| database(&name));
        let database = database.transpose()?.unwrap_or_default();
        if let Some(obstacle) = self.obstacle(strategy, database) {
            return Err(Error::unavailable(format!(
                "STRATEGY {} cannot run on DATABASE {}: {obstacle}",
                strategy.name(),
                database.name()
            )));
        }
        let wait_ms = vars.number("WAIT_MS", 0..=LONGEST_WAIT_MS)?;
        Ok(Settings {
            strategy,
            database,
            lease_ms: vars.number("LEASE_MS", 10..=60_000)?,
            wait_ms: wait_ms.unwrap_or(DEFAULT_WAIT_MS),
            ..Settings::default()
        })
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
            Strategy::DurableObject | Strategy::EarlyUnlock => drop(self.host.lock_objects()?),
            _ if strategy.has_lanes() => _ = self.host.lanes()?,
            _ => {}
        }
        if needs.server && kind == DatabaseKind::D1 {
            return Err(missing(
                "PostgreSQL or MySQL, since D1 cannot lock rows or names",
            ));
        }
        let session = self
            .host
            .database(kind, strategy, &runtime::system())?
            .session;
        match session.and_then(|session| session.server().named_lock_obstacle()) {
            Some(obstacle) if needs.direct_connection => Err(Error::unavailable(obstacle)),
            _ => Ok(()),
        }
    }

    /// The kinds of database that it names.
    pub fn databases(&self) -> impl DoubleEndedIterator<Item = DatabaseKind> {
        (DatabaseKind::ALL.into_iter()).filter(|kind| self.host.has_database(*kind))
    }

    /// A database that has not been connected to yet.
    pub fn database(&self, kind: DatabaseKind, runtime: &Arc<dyn Runtime>) -> Result<Database> {
        self.host.database(kind, Strategy::default(), runtime)
    }

    /// Must pass before a lock of `/v1/locks` is granted. It fails if another kind of host on the same
    /// database keeps those locks.
    pub async fn claim_locks(&self, caller: &Caller, runtime: &Arc<dyn Runtime>) -> Result<()> {
        if self.surely_keeps_locks(caller) {
            return Ok(());
        }
        let (home, database) = (
            self.host.lock_queues()?.home(),
            self.database(caller.settings.database, runtime)?,
        );
        let is_ours = database.claim_locks(home).await;
        database.close().await;
        let refusal = match (is_ours, home) {
            (Ok(true), _) => {
                self.has_claimed_locks.store(true, Relaxed);
                return Ok(());
            }
            (Ok(false), LockHome::Objects) => {
                "a server on this database keeps its locks: send /v1/locks there"
            }
            (Ok(false), LockHome::Database) => {
                "a Worker on this database keeps its locks, in Durable Objects: send /v1/locks there"
            }
            // Its words can name its user, and a page may hold LOCKS_TOKEN.
            (Err(error), _) => {
                self.log(true, "backend", &json!({ "detail": error.detail }));
                "the database, which says where the locks are kept, failed; the log has the cause"
            }
        };
        Err(Error::unavailable(refusal))
    }

    /// The same for a look at the locks, which must not decide where they are kept. Without it, a lock
    /// that the other host has granted would look free here.
    pub async fn check_locks(&self, caller: &Caller, runtime: &Arc<dyn Runtime>) -> Result<()> {
        if self.surely_keeps_locks(caller) {
            return Ok(());
        }
        let database = self.database(caller.settings.database, runtime)?;
        let home = database.lock_home().await;
        database.close().await;
        match home {
            Ok(Some(_)) => self.claim_locks(caller, runtime).await,
            // A Worker's locks can be looked at while its database is down.
            _ => Ok(()),
        }
    }

    /// Both kinds of host can share only a database server, and never a sandbox.
    fn surely_keeps_locks(&self, caller: &Caller) -> bool {
        caller.settings.database == DatabaseKind::D1
            || caller.tenant.is_sandbox()
            || self.has_claimed_locks.load(Relaxed)
    }
}

fn safe_strategy(name: &str) -> Result<Strategy> {
    let safe = Strategy::ALL
        .into_iter()
        .filter(|strategy| strategy.is_safe());
    let choices = format!(
        "one of {}",
        safe.map(Strategy::name).collect::<Vec<_>>().join(", ")
    );
    match name.parse::<Strategy>() {
        Ok(strategy) if strategy.is_safe() => Ok(strategy),
        Ok(_) => Err(Error::unavailable(format!(
            "the variable STRATEGY is \"{name}\", which is unsafe and only for sandboxes: \
             choose {choices}"
        ))),
        Err(_) => Err(vars::wrong("STRATEGY", &choices, name)),
    }
}

fn database(name: &str) -> Result<DatabaseKind> {
    let found = DatabaseKind::ALL
        .into_iter()
        .find(|database| database.name() == name);
    found.ok_or_else(|| vars::wrong("DATABASE", "one of d1, postgres, mysql", name))
}
