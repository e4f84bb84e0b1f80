//! Every case against every store, on real servers. Each pair is a test, named `STORE::CASE`.
//!
//! Cases mostly wait for leases, so many run at once, each on a name of its own. The standard
//! harness would run only one for each core.

mod conformance;
mod crowds;
mod faults;
mod jobs;
mod runner;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use fencepost_tests::from_root;
use fencepost_tests::locks::rig::Kind;
use fencepost_tests::locks::{link, rig, runtimes};
use libtest_mimic::{Arguments, Trial};
use runner::Way::{self, Http, Tcp};

/// The slow ones stand apart, so that they do not run at the same time.
const STORES: &[(&str, Kind, Way)] = &[
    ("sql_lease_on_mysql", Kind::Mysql, Http),
    ("memory", Kind::Memory, Http),
    ("fair", Kind::Fair, Http),
    ("fair_without_pushes", Kind::FairWithoutPushes, Http),
    ("spin", Kind::Spin, Http),
    ("sql_lease_on_d1", Kind::D1, Http),
    ("pubsub", Kind::PubSub, Http),
    ("pubsub_without_pushes", Kind::PubSubWithoutPushes, Http),
    ("sql_lease_on_postgres", Kind::Postgres, Http),
    ("redlock", Kind::Redlock, Http),
    ("remote", Kind::Remote, Http),
    ("fair_over_tcp", Kind::Fair, Tcp),
    (
        "pubsub_without_pushes_over_tcp",
        Kind::PubSubWithoutPushes,
        Tcp,
    ),
    ("redlock_over_tcp", Kind::Redlock, Tcp),
];

const STORES_AT_ONCE: usize = 5;
const TESTS_AT_ONCE: usize = 64;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(TESTS_AT_ONCE);
    let mut tests = vec![Trial::test("no_store_is_left_out", || {
        no_store_is_left_out();
        Ok(())
    })];
    let together = [faults::CASES, jobs::CASES, conformance::CASES].concat();
    let alone = [crowds::CASES, faults::OF_ALL_NAMES].concat();
    for group in STORES.chunks(STORES_AT_ONCE) {
        let of_store = |&(store, kind, way)| runner::tests(store, kind, way, &together, &alone);
        let each = group
            .iter()
            .flat_map(|store| of_store(store).into_iter().enumerate());
        let mut in_turn = Vec::from_iter(each);
        in_turn.sort_by_key(|(place, _)| *place);
        tests.extend(in_turn.into_iter().map(|(_, test)| test));
    }
    libtest_mimic::run(&arguments, tests).exit_code()
}

fn no_store_is_left_out() {
    let covered: BTreeSet<String> = STORES
        .iter()
        .map(|(_, kind, _)| kind.store_type().into())
        .collect();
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
