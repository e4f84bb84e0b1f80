//! The command pipeline under one strategy: customers of one trade, and an audit of the books.

mod audit;
mod customer;
mod history;
mod instance;
mod trades;

use std::sync::Arc;

use fencepost_service::{Settings, Strategy};
use futures_util::future::join_all;

use self::customer::Customer;
use self::history::History;
use self::instance::Instance;
use self::trades::{TRADES, Trade};
use crate::nemesis;
use crate::servers::Cluster;
use crate::world::{Host, World};

const CUSTOMERS_AN_INSTANCE: usize = 2;

pub fn simulate(world: &Arc<World>, strategy: Strategy) {
    let cluster = Cluster::new(world, strategy.needs().server || world.one_in(4));
    let (trade, history) = (*world.pick(&TRADES), Arc::new(History::default()));
    let settings = Settings {
        strategy,
        work_ms: world.scenario.work_ms,
        // A lease of a few round trips can run out by itself, so it counts as a fault.
        lease_ms: (!world.scenario.is_faultless()).then_some(world.scenario.lease_ms),
        ..Settings::default()
    };
    world.run(do_business(
        cluster.clone(),
        settings,
        trade,
        history.clone(),
    ));
    audit::audit(world, &cluster.database, trade, &history);
}

async fn do_business(
    cluster: Arc<Cluster>,
    settings: Settings,
    trade: &'static Trade,
    history: Arc<History>,
) {
    let (world, hosts) = (&cluster.world, cluster.client_hosts());
    let owner = Instance::new(&cluster, Host::sheltered(world).process(false));
    let owner = owner.service(Settings {
        strategy: Strategy::Optimistic,
        ..Settings::default()
    });
    for command in (trade.opening)() {
        owner.write(command, None).await.result.unwrap();
    }
    drop(world.start(None, nemesis::torment(cluster.clone(), hosts.clone())));

    let instance = |host: Arc<Host>| {
        host.keep_running(|process| {
            let customer = Customer {
                instance: Instance::new(&cluster, process),
                history: history.clone(),
                settings,
                trade,
            };
            async move {
                join_all((0..CUSTOMERS_AN_INSTANCE).map(|_| customer.start())).await;
                customer
            }
        })
    };
    let survivors = join_all(hosts.into_iter().map(instance)).await;
    world.calm().await;
    join_all(survivors.into_iter().map(Customer::probe)).await;
}
