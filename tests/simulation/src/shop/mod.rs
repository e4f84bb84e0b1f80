//! The command pipeline under one strategy: customers of one trade, and a follower of the feed, and an
//! audit of the books.

mod audit;
mod books;
mod customer;
mod feed;
mod follower;
mod history;
mod instance;
mod trades;

use std::sync::Arc;

use fencepost_service::{Settings, Strategy};
use futures_util::future::{OptionFuture, join, join_all};

use self::customer::Customer;
use self::follower::Follower;
use self::history::History;
use self::instance::Instance;
use crate::nemesis;
use crate::servers::Cluster;
use crate::world::{Host, World};

const CUSTOMERS_AN_INSTANCE: usize = 2;

pub fn simulate(world: &Arc<World>, strategy: Strategy) {
    let cluster = Cluster::new(
        world,
        strategy.needs().server || world.scenario.prefers_postgres,
    );
    let history = Arc::new(History::default());
    let settings = Settings {
        strategy,
        work_ms: world.scenario.work_ms,
        // A lease of a few round trips can run out by itself, so it counts as a fault.
        lease_ms: (!world.scenario.is_faultless()).then_some(world.scenario.lease_ms),
        ..Settings::default()
    };
    world.run(do_business(cluster.clone(), settings, history.clone()));
    audit::audit(world, &cluster.database, &history);
    if world.has_failed() {
        return;
    }
    let follower = Follower {
        instance: owner(&cluster),
        settings: owners_settings(),
        history: history.clone(),
    };
    world.run(follower.catch_up());
    feed::audit(world, &cluster.database, &history);
}

/// An instance that no fault strikes.
fn owner(cluster: &Arc<Cluster>) -> Arc<Instance> {
    Instance::new(cluster, Host::sheltered(&cluster.world).process(false))
}

fn owners_settings() -> Settings {
    Settings {
        strategy: Strategy::Optimistic,
        ..Settings::default()
    }
}

async fn do_business(cluster: Arc<Cluster>, settings: Settings, history: Arc<History>) {
    let (world, hosts) = (&cluster.world, cluster.client_hosts());
    let owner = owner(&cluster).service(owners_settings());
    owner.write(trades::opening(), None).await.result.unwrap();
    drop(world.start(None, nemesis::torment(cluster.clone(), hosts.clone())));

    // A follower records expiries as they come, which hides those that nobody has seen.
    let followers_host =
        (settings.strategy.is_safe() && world.one_in(2)).then(|| hosts[0].name.clone());
    let instance = |host: Arc<Host>| {
        host.keep_running(|process| {
            let has_follower = followers_host.as_ref() == Some(&process.host.name);
            let customer = Customer {
                instance: Instance::new(&cluster, process),
                history: history.clone(),
                settings,
            };
            let follower = has_follower.then(|| Follower {
                instance: customer.instance.clone(),
                settings,
                history: history.clone(),
            });
            async move {
                let customers = join_all((0..CUSTOMERS_AN_INSTANCE).map(|_| customer.start()));
                join(
                    customers,
                    OptionFuture::from(follower.map(Follower::follow)),
                )
                .await;
                customer
            }
        })
    };
    let survivors = join_all(hosts.into_iter().map(instance)).await;
    world.calm().await;
    join_all(survivors.into_iter().map(Customer::probe)).await;
}
