//! One instance of the service, wired to the simulated servers as a Worker is to real ones.

use std::sync::{Arc, OnceLock};

use fencepost::Locks;
use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost_service::{
    Backends, HotKeys, LockStore, Parcel, Receipt, Result, Service, Settings, Tenant,
};

use crate::Branch;
use crate::servers::{Cluster, Server};
use crate::world::{Link, Process};

pub struct Instance {
    pub process: Arc<Process>,
    cluster: Arc<Cluster>,
    hot_keys: Arc<HotKeys>,
    /// A strategy uses one store.
    locks: OnceLock<Locks>,
}

impl Instance {
    pub fn new(cluster: &Arc<Cluster>, process: Arc<Process>) -> Arc<Self> {
        Arc::new(Self {
            process,
            cluster: cluster.clone(),
            hot_keys: Arc::default(),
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
            hot_keys: self.hot_keys.clone(),
        }
    }
}

impl Backends for Instance {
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

    fn send<'a>(&'a self, parcel: &'a Parcel) -> BoxFuture<'a, Result<Receipt, String>> {
        let (from, to) = (&self.process.host, self.cluster.objects.host());
        from.world.reach_if(Arc::ptr_eq(from, to), Branch::PassedOn);
        let (cluster, parcel) = (self.cluster.clone(), over_the_wire(parcel));
        let handler = async move {
            let objects = &cluster.objects;
            let batcher = objects.batcher(parcel.address());
            let instance = Self::new(&cluster, objects.host().process(false));
            let connect = |_: &Tenant, settings: &Settings| Ok(instance.service(*settings));
            over_the_wire(&batcher.submit(parcel, connect).await)
        };
        Box::pin(async {
            let receipt = Link::new(from, to).call(handler).await;
            receipt.map_err(|unanswered| format!("{unanswered:?}"))
        })
    }
}

fn over_the_wire<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}
