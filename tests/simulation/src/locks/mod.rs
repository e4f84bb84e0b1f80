//! The lock client on one store: callers that use every feature, and the checks on them.

mod caller;
mod monitor;
mod tap;

use std::sync::Arc;
use std::time::Duration;

use fencepost::{Locks, Options};
use fencepost_service::LockStore;
use futures_util::future::join_all;

use self::caller::Caller;
use self::monitor::Monitor;
use self::tap::Tap;
use crate::servers::Cluster;
use crate::world::{Host, World};
use crate::{Broken, nemesis};

const NAMES: [&str; 2] = ["a", "b"];
const CALLERS_AN_INSTANCE: usize = 2;
/// The longest that a waiter rests, and a few round trips.
const POLL_MS: u64 = 1_400;

pub fn simulate(world: &Arc<World>, store: LockStore) {
    let cluster = Cluster::new(world, false);
    let auditor = cluster.connect_store(store, &Host::sheltered(world).process(false));
    let (monitor, hosts) = (Monitor::new(world), cluster.client_hosts());
    let has_steals = auditor.capabilities().queue && world.one_in(5);
    drop(world.start(None, nemesis::torment(cluster.clone(), hosts.clone())));

    world.run(async move {
        let instance = |host: Arc<Host>| {
            host.keep_running(|process| {
                let store = cluster.connect_store(store, &process);
                let tap = Arc::new(Tap::new(store, &auditor, &cluster.world));
                let caller = Caller {
                    locks: Locks::with_store(tap.clone()).with_runtime(process.runtime()),
                    monitor: monitor.clone(),
                    process,
                    tap,
                    has_steals,
                };
                async move {
                    join_all((0..CALLERS_AN_INSTANCE).map(|_| caller.start())).await;
                    caller
                }
            })
        };
        let survivors = join_all(hosts.into_iter().map(instance)).await;
        cluster.world.calm().await;
        let probe = |(name, caller): (_, Caller)| caller.process.clone().start(probe(name, caller));
        join_all(NAMES.into_iter().zip(survivors).map(probe)).await;
    });
}

/// Whatever the storm left behind, `name` can be had after the lease of one dead holder, that of
/// one dead waiter, and a poll. With no storm, it is free.
async fn probe(name: &str, caller: Caller) {
    let world = &caller.process.host.world;
    let lease_ms = world.scenario.lease_ms;
    let limit_ms = if world.scenario.is_faultless() {
        POLL_MS / 10
    } else {
        2 * lease_ms + POLL_MS
    };
    let options = Options::new().lease(Duration::from_millis(lease_ms));
    let acquire = caller.locks.acquire(name, options);
    let ask = caller.monitor.ask(&[name], false);
    match caller.process.runtime().timeout(limit_ms, acquire).await {
        Some(Ok(guard)) => caller.monitor.grant(&guard, &ask),
        outcome => {
            let detail = format!("\"{name}\" was not to be had in {limit_ms} ms: {outcome:?}");
            world.fail(Broken::Stuck, detail);
        }
    }
}
