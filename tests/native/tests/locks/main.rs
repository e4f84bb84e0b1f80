//! The lock client against every store, on real servers.

mod conformance;
mod differential;
mod faults;
mod interop;
mod link;
mod order;
mod queue;
mod redis_client;
mod redis_faults;
mod rig;
mod runtimes;

use std::collections::BTreeSet;
use std::path::Path;

use fencepost_tests::from_root;
use rig::Kind;

/// Declares the stores, and runs each suite against each of them.
macro_rules! stores {
    ($($module:ident: $kind:ident,)*) => {
        const KINDS: &[Kind] = &[$(Kind::$kind),*];

        $(mod $module {
            use super::*;

            #[tokio::test(flavor = "multi_thread")]
            async fn conforms_and_survives_faults() {
                let rig = rig::Rig::start(Kind::$kind).await;
                rig.run(&[conformance::CASES, &faults::cases_for(&rig)].concat()).await;
                faults::lose_the_data(&rig).await;
            }
        })*
    };
}

stores! {
    memory: Memory,
    fair: Fair,
    fair_without_pushes: FairWithoutPushes,
    spin: Spin,
    pubsub: PubSub,
    pubsub_without_pushes: PubSubWithoutPushes,
    redlock: Redlock,
    sql_lease_on_postgres: Postgres,
    sql_lease_on_mysql: Mysql,
    sql_lease_on_d1: D1,
    remote: Remote,
}

#[test]
fn no_store_is_left_out() {
    let covered: BTreeSet<String> = KINDS.iter().map(|kind| kind.store_type().into()).collect();
    assert_eq!(covered, store_types(&from_root("core/src")));
}

/// The types under `path` that implement `Store` or `QueueHost`.
fn store_types(path: &Path) -> BTreeSet<String> {
    if path.is_dir() {
        let entries = path.read_dir().unwrap();
        return entries
            .flat_map(|entry| store_types(&entry.unwrap().path()))
            .collect();
    }
    let source = std::fs::read_to_string(path).unwrap();
    let implementor = |line: &str| {
        let (_, rest) = line
            .split_once(" Store for ")
            .or(line.split_once(" QueueHost for "))?;
        rest.split([' ', '<']).next().map(String::from)
    };
    let impls = source.lines().filter(|line| line.starts_with("impl"));
    impls
        .filter(|line| !line.contains("H: QueueHost"))
        .filter_map(implementor)
        .collect()
}
