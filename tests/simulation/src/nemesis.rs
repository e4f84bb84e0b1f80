//! The faults that strike whole machines.

use std::sync::Arc;

use crate::Fault::{self, *};
use crate::Subject;
use crate::servers::{Cluster, Server};
use crate::world::{Host, World};

pub const FAULTS: [Fault; 8] = [
    ClientPaused,
    ClientCutOff,
    ClientCrashed,
    ServerPaused,
    ServerCrashed,
    DataWiped,
    DataRolledBack,
    ClockStepped,
];

const LONGEST_GAP_US: u64 = 300_000;
const LONGEST_REPLICA_LAG_US: u64 = 200_000;
const LONGEST_CLOCK_STEP_US: u64 = 2_000_000;

/// Strikes `clients` and the cluster's servers until the storm ends.
pub async fn torment(cluster: Arc<Cluster>, clients: Vec<Arc<Host>>) {
    let world = &*cluster.world;
    while world.is_stormy() {
        world.sleep_us(world.between(1..=LONGEST_GAP_US)).await;
        for fault in FAULTS {
            if !world.threatens(fault) {
                continue;
            }
            match fault {
                ClientPaused | ClientCutOff | ClientCrashed => {
                    strike_client(fault, world.pick::<Arc<Host>>(&clients));
                }
                DataRolledBack => fail_over(&cluster).await,
                ClockStepped => step_clock(&cluster),
                _ => strike_server(fault, &cluster),
            }
        }
    }
}

fn strike_client(fault: Fault, client: &Host) {
    let world = &client.world;
    world.count_fault(fault, client);
    match fault {
        ClientPaused => client.pause_until(spell_end_us(world)),
        ClientCutOff => client.cut_off_until(spell_end_us(world)),
        _ => client.crash(),
    }
}

fn strike_server(fault: Fault, cluster: &Cluster) {
    let (world, servers) = (&cluster.world, cluster.servers_in_use());
    if servers.is_empty() {
        return;
    }
    let server = *world.pick(&servers);
    let host = server.host();
    if fault == DataWiped {
        if server.wipe_locks() {
            note_data_loss(fault, host);
        }
        return;
    }
    world.count_fault(fault, host);
    let until_us = spell_end_us(world);
    note_server_trouble(world, until_us);
    if fault == ServerPaused {
        host.pause_until(until_us);
    } else {
        host.crash();
        host.cut_off_until(until_us);
        server.restart();
    }
}

async fn fail_over(cluster: &Cluster) {
    let (world, redis) = (&cluster.world, &cluster.redis[0]);
    let replica = redis.replica();
    let lag_us = world.between(1..=LONGEST_REPLICA_LAG_US);
    world.sleep_us(lag_us).await;
    if world.is_stormy() && redis.host().is_in_use() {
        redis.promote(replica);
        note_data_loss(DataRolledBack, redis.host());
    }
}

/// A lease cannot survive a step of its store's clock, but the data must.
fn step_clock(cluster: &Cluster) {
    let (world, host) = (&cluster.world, cluster.database.host());
    if !matches!(world.scenario.subject, Subject::Locks(_)) {
        world.count_fault(ClockStepped, host);
        let step_us = world.between(1..=LONGEST_CLOCK_STEP_US);
        host.step_clock(step_us as i64 * world.pick(&[-1, 1]));
        world.troubled_for(step_us);
    }
}

/// When a pause or an outage that starts now ends: mostly around a lease later, and now and then
/// after the queue has forgotten a silent waiter.
fn spell_end_us(world: &World) -> u64 {
    let longest_ms = if world.one_in(20) {
        20_000
    } else {
        3 * world.scenario.lease_ms
    };
    world.troubled_for(world.between(1..=longest_ms * 1000))
}

fn note_data_loss(fault: Fault, host: &Host) {
    let world = &host.world;
    world.count_fault(fault, host);
    world.trouble().data_lost_at_us = Some(world.now_us());
    note_server_trouble(world, world.now_us());
}

fn note_server_trouble(world: &World, until_us: u64) {
    let mut trouble = world.trouble();
    trouble.of_servers_until_us = trouble.of_servers_until_us.max(Some(until_us));
}
