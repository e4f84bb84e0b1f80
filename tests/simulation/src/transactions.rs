//! `Locks::transaction` on one store: deposits in a user's own tables, and the checks on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fencepost::platform::lock;
use fencepost::sql::{Sql, Statement};
use fencepost::{Batch, ErrorKind, Lease, Locks, Options, Result};
use fencepost_service::LockStore;
use futures_util::future::join_all;

use crate::servers::Cluster;
use crate::world::{Host, Process, World};
use crate::{Branch, Broken, nemesis};

const ACCOUNTS: [&str; 2] = ["a", "b"];
const TELLERS_AN_INSTANCE: usize = 2;
const MOST_TURNS: usize = 6;
const LONGEST_THOUGHT_US: u64 = 500_000;

/// Whether each deposit was committed, by its id, for those whose caller was told.
type Verdicts = Arc<Mutex<BTreeMap<String, bool>>>;

#[derive(Clone)]
struct Teller {
    process: Arc<Process>,
    locks: Locks,
    database: Arc<dyn Sql>,
    verdicts: Verdicts,
}

pub fn simulate(world: &Arc<World>, store: LockStore) {
    let cluster = Cluster::new(world, false);
    let (hosts, verdicts) = (cluster.client_hosts(), Verdicts::default());
    for account in ACCOUNTS {
        let open = Statement::write("INSERT INTO user_balances VALUES (?, 0)");
        cluster.database.query(open.bind(account));
    }
    drop(world.start(None, nemesis::torment(cluster.clone(), hosts.clone())));

    world.run(async move {
        let instance = |host: Arc<Host>| {
            host.keep_running(|process| {
                let locks = Locks::with_store(cluster.connect_store(store, &process));
                let teller = Teller {
                    locks: locks.with_runtime(process.runtime()),
                    database: Arc::new(cluster.database.connect(&process)),
                    verdicts: verdicts.clone(),
                    process,
                };
                let start = move |_| teller.process.start(teller.clone().work());
                join_all((0..TELLERS_AN_INSTANCE).map(start))
            })
        };
        join_all(hosts.into_iter().map(instance)).await;
        cluster.world.calm().await;
        audit(&cluster, &verdicts);
    });
}

impl Teller {
    fn world(&self) -> &World {
        &self.process.host.world
    }

    async fn work(self) {
        let world = self.world();
        for _ in 0..MOST_TURNS {
            world.sleep_us(world.between(0..=LONGEST_THOUGHT_US)).await;
            if !world.is_stormy() {
                return;
            }
            self.deposit().await;
        }
    }

    async fn deposit(&self) {
        let (world, lease_ms) = (self.world(), self.world().scenario.lease_ms);
        let accounts = &ACCOUNTS[world.pick(&[0..1, 0..1, 1..2, 0..2]).clone()];
        let id = self.process.runtime().unique_id();
        let options = Options::new().lease(Duration::from_millis(lease_ms));
        let mut loss_seen = None;
        let work = async |batch: &mut Batch<'_>, lease: Lease| {
            add_one(batch, accounts, &id).await?;
            let longest_ms = *world.pick(&[10, 50, lease_ms / 2, lease_ms * 3 / 2]);
            world.sleep_us(world.between(0..=longest_ms * 1000)).await;
            loss_seen = Some(!lease.is_held());
            Result::<_>::Ok(())
        };
        let database = &*self.database;
        let outcome = self.locks.transaction(accounts, database, options, work);
        let outcome = outcome.await;
        let host = &self.process.host.name;
        world.log(format_args!("{host} {id} in {accounts:?}: {outcome:?}"));

        match outcome.as_ref().map_err(|error| error.kind()) {
            Ok(()) => world.reach(Branch::TransactionCommitted),
            Err(ErrorKind::OutcomeUnknown) => return world.reach(Branch::TransactionInDoubt),
            Err(ErrorKind::Lost) => world.reach_if(loss_seen == Some(false), Branch::Overtaken),
            Err(_) => {}
        }
        if let Err(error) = &outcome
            && world.scenario.is_faultless()
        {
            world.fail(Broken::NeedlessFailure, error.to_string());
        }
        lock(&self.verdicts).insert(id, outcome.is_ok());
    }
}

async fn add_one(batch: &mut Batch<'_>, accounts: &[&str], id: &str) -> Result<()> {
    for &account in accounts {
        let select = Statement::read("SELECT balance FROM user_balances WHERE account = ?");
        let balance = batch.read(select.bind(account)).await?[0].int(0)?;
        let update = Statement::write("UPDATE user_balances SET balance = ? WHERE account = ?");
        batch.add(update.bind(balance + 1).bind(account));
        let insert = Statement::write("INSERT INTO user_deposits VALUES (?, ?)");
        batch.add(insert.bind(id).bind(account));
    }
    Ok(())
}

fn audit(cluster: &Cluster, verdicts: &Verdicts) {
    let (world, database) = (&cluster.world, &cluster.database);
    let astray = database.query(Statement::read(
        "SELECT account, balance FROM user_balances AS it \
         WHERE balance <> (SELECT COUNT(*) FROM user_deposits WHERE account = it.account)",
    ));
    if let Some(row) = astray.first() {
        let detail = format!("a balance differs from its deposits: {row:?}");
        world.fail(Broken::LostUpdate, detail);
    }
    for (id, &was_confirmed) in lock(verdicts).iter() {
        let select = Statement::read("SELECT 1 FROM user_deposits WHERE id = ?").bind(id);
        if database.query(select).is_empty() == was_confirmed {
            let detail = format!("the caller of {id} was wrongly told {was_confirmed}");
            world.fail(Broken::NotExactlyOnce, detail);
        }
    }
}
