//! What the work of one invocation can reach, and the service that is made from it.

use std::rc::Rc;
use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Memory, Redlock, SingleKey, SqlLease, Store};
use fencepost::{Locks, Runtime};
use fencepost_service::{
    Backends, Database, DatabaseKind, HotKeys, LockStore, Parcel, Receipt, Result, Service,
    Settings, Strategy, Tenant,
};

use crate::config::Config;
use crate::objects;

/// What even the free plan allows towards Cloudflare's own services.
const INTERNAL_SUBREQUEST_LIMIT: u32 = 1000;

// Requests share these, so they hold plain data and no waker.
thread_local! {
    static HOT_KEYS: Arc<HotKeys> = Arc::default();
    static PROCESS_LOCKS: Arc<Memory> = Arc::default();
}

#[derive(Clone)]
pub struct Scope {
    pub config: Rc<Config>,
    pub runtime: Arc<dyn Runtime>,
}

impl Scope {
    pub fn database(&self, kind: DatabaseKind) -> Result<Database> {
        self.config
            .backends
            .database(kind, Strategy::default(), &self.runtime)
    }

    pub fn service(&self, tenant: &Tenant, settings: &Settings) -> Result<Service> {
        let database =
            self.config
                .backends
                .database(settings.database, settings.strategy, &self.runtime)?;
        Ok(Service {
            tenant: tenant.clone(),
            settings: Settings {
                call_budget: Some(self.call_budget(settings.strategy)),
                ..*settings
            },
            backends: Arc::new(Stores {
                scope: self.clone(),
                database: database.clone(),
            }),
            database,
            runtime: self.runtime.clone(),
            hot_keys: HOT_KEYS.with(Arc::clone),
        })
    }

    /// The subrequests that waiting may spend. The rest are for the commit, renewals and release.
    fn call_budget(&self, strategy: Strategy) -> u32 {
        let limit = match strategy {
            Strategy::DurableObject | Strategy::Mutex => {
                self.config.subrequest_limit.max(INTERNAL_SUBREQUEST_LIMIT)
            }
            _ => self.config.subrequest_limit,
        };
        limit / 5 * 3
    }
}

struct Stores {
    scope: Scope,
    database: Database,
}

impl Backends for Stores {
    fn locks(&self, store: LockStore) -> Result<Locks> {
        let (configured, runtime) = (&self.scope.config.backends, &self.scope.runtime);
        let store: Arc<dyn Store> = match store {
            LockStore::Process => PROCESS_LOCKS.with(Arc::clone),
            LockStore::DurableObject => Arc::new(configured.lock_objects()?),
            LockStore::SqlLease => {
                Arc::new(SqlLease::new(self.database.sql()).with_runtime(runtime.clone()))
            }
            LockStore::RedisSpin => Arc::new(SingleKey::spin(self.redis()?)),
            LockStore::RedisPubsub => Arc::new(SingleKey::pubsub(self.redis()?)),
            LockStore::RedisFair => Arc::new(Fair::new(self.redis()?)),
            LockStore::Redlock => {
                let nodes = configured
                    .redlock()?
                    .into_iter()
                    .map(|node| node.with_runtime(runtime.clone()));
                Arc::new(Redlock::new(nodes.collect::<Vec<_>>())?)
            }
        };
        Ok(Locks::with_store(store).with_runtime(runtime.clone()))
    }

    fn redis(&self) -> Result<Redis> {
        Ok(self
            .scope
            .config
            .backends
            .redis()?
            .with_runtime(self.scope.runtime.clone()))
    }

    fn send<'a>(&'a self, parcel: &'a Parcel) -> BoxFuture<'a, Result<Receipt, String>> {
        Box::pin(async {
            let batch_objects = self
                .scope
                .config
                .backends
                .batch_objects()
                .map_err(|error| error.detail)?;
            objects::ask(&batch_objects, &parcel.address(), parcel).await
        })
    }
}
