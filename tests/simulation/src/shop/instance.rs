//! One instance of the service, wired to the simulated servers as a Worker is to real ones.

use std::sync::{Arc, OnceLock};

use fencepost::Locks;
use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost_service::{
    Backends, LaneReply, LaneRequest, LockStore, Result, SendError, Service, Settings, Stores,
    Tenant,
};

use crate::servers::{Cluster, Server};
use crate::world::{Link, Process};

pub struct Instance {
    pub process: Arc<Process>,
    cluster: Arc<Cluster>,
    /// A strategy uses one store.
    locks: OnceLock<Locks>,
}

impl Instance {
    pub fn new(cluster: &Arc<Cluster>, process: Arc<Process>) -> Arc<Self> {
        Arc::new(Self {
            process,
            cluster: cluster.clone(),
            locks: OnceLock::new(),
        })
    }

    /// The service for one request, with a database session of its own.
    pub fn service(self: &Arc<Self>, settings: Settings) -> Service {
        Service {
            tenant: Tenant::main(),
            settings,
            database: self.cluster.connect_database(&self.process),
            backends: self.clone(),
            runtime: self.process.runtime(),
            lanes: self.cluster.lanes,
        }
    }

    /// The database's clock, for the checks alone.
    pub fn database_ms(&self) -> i64 {
        self.cluster.database.host().clock_us() as i64 / 1000
    }
}

impl Stores for Instance {
    fn locks(&self, store: LockStore) -> Result<Locks> {
        let connect = || {
            let store = self.cluster.connect_store(store, &self.process);
            Locks::with_store(store).with_runtime(self.process.runtime())
        };
        Ok(self.locks.get_or_init(connect).clone())
    }

    fn redis(&self) -> Result<Redis> {
        Ok(self.cluster.connect_redis(&self.process))
    }
}

impl Backends for Instance {
    fn deployment(&self) -> &str {
        "simulated"
    }

    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>> {
        let (from, to) = (&self.process.host, self.cluster.objects.host());
        let (cluster, request) = (self.cluster.clone(), over_the_wire(&request));
        let handler = async move {
            let lane = cluster.objects.lane(request.address());
            let process = cluster.objects.host().process(false);
            let connect = |_: &Settings| Ok(cluster.connect_database(&process));
            over_the_wire(&lane.serve(request, process.runtime(), connect).await)
        };
        Box::pin(async {
            let reply = Link::new(from, to).call(handler).await;
            reply.map_err(|unanswered| SendError::Unanswered(format!("{unanswered:?}")))
        })
    }
}

fn over_the_wire<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}
