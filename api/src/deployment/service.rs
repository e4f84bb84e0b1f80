//! The service that one request works on.

use std::sync::{Arc, Weak};

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::sql::Sql;
use fencepost::store::{Fair, Redlock, SingleKey, SqlLease, Store};
use fencepost::{Locks, Runtime};
use fencepost_service::{
    Backends, LaneReply, LaneRequest, LockStore, Result, SendError, Service, Settings, Stores,
    Strategy, Tenant,
};

use super::{Caller, Deployment};
use crate::http::Admission;

/// What even Cloudflare's free plan allows towards its own services.
const INTERNAL_SUBREQUEST_LIMIT: u32 = 1000;

impl Deployment {
    /// The stored data that it works on is counted under `admission`, while that lasts.
    pub fn service(
        self: &Arc<Self>,
        Caller {
            tenant, settings, ..
        }: &Caller,
        runtime: &Arc<dyn Runtime>,
        admission: Weak<Admission>,
    ) -> Result<Service> {
        let database = (self.host).database(settings.database, settings.strategy, runtime)?;
        Ok(Service {
            tenant: tenant.clone(),
            settings: Settings {
                call_budget: Some(self.call_budget(settings.strategy)),
                ..*settings
            },
            lanes: if tenant.is_sandbox() { 1 } else { self.lanes },
            backends: Arc::new(RequestBackends {
                deployment: self.clone(),
                runtime: runtime.clone(),
                tenant: tenant.clone(),
                sql: database.sql.clone(),
                admission,
            }),
            database,
            runtime: runtime.clone(),
        })
    }

    /// The subrequests that waiting may spend. The rest are for the commit, renewals and release.
    fn call_budget(&self, strategy: Strategy) -> u32 {
        let limit = match strategy {
            Strategy::DurableObject | Strategy::Mutex => {
                self.subrequest_limit.max(INTERNAL_SUBREQUEST_LIMIT)
            }
            _ => self.subrequest_limit,
        };
        limit / 5 * 3
    }
}

struct RequestBackends {
    deployment: Arc<Deployment>,
    runtime: Arc<dyn Runtime>,
    tenant: Tenant,
    sql: Arc<dyn Sql>,
    admission: Weak<Admission>,
}

impl Stores for RequestBackends {
    fn locks(&self, store: LockStore) -> Result<Locks> {
        let (deployment, runtime) = (&self.deployment, &self.runtime);
        let store: Arc<dyn Store> = match store {
            LockStore::Process => deployment.process_locks.clone(),
            LockStore::DurableObject => deployment.host.lock_objects()?,
            LockStore::SqlLease => {
                Arc::new(SqlLease::new(self.sql.clone()).with_runtime(runtime.clone()))
            }
            LockStore::RedisSpin => Arc::new(SingleKey::spin(self.redis()?)),
            LockStore::RedisPubsub => Arc::new(SingleKey::pubsub(self.redis()?)),
            LockStore::RedisFair => Arc::new(Fair::new(self.redis()?)),
            LockStore::Redlock => {
                let nodes = deployment.redlock()?.into_iter();
                let nodes = nodes.map(|node| node.with_runtime(runtime.clone()));
                Arc::new(Redlock::new(nodes.collect::<Vec<_>>())?)
            }
        };
        Ok(Locks::with_store(store).with_runtime(runtime.clone()))
    }

    fn redis(&self) -> Result<Redis> {
        Ok(self.deployment.redis()?.with_runtime(self.runtime.clone()))
    }
}

impl Backends for RequestBackends {
    fn deployment(&self) -> &str {
        self.deployment.host.deployment(&self.tenant)
    }

    fn admit(&self, bytes: usize) -> Result<()> {
        (self.admission.upgrade()).map_or(Ok(()), |admission| admission.add(bytes))
    }

    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>> {
        match self.deployment.host.lanes() {
            Ok(lanes) => lanes.send(request),
            Err(error) => Box::pin(async { Err(SendError::TurnedAway(error.detail)) }),
        }
    }
}
