//! What a seed chooses before its run starts.

use std::fmt;

use fastrand::Rng;
use fencepost_service::{LockStore, Strategy};

use crate::Fault::{self, *};
use crate::{Bug, nemesis};

const STORES: [LockStore; 6] = [
    LockStore::RedisFair,
    LockStore::RedisSpin,
    LockStore::RedisPubsub,
    LockStore::Redlock,
    LockStore::DurableObject,
    LockStore::SqlLease,
];

/// Stock comes most often, since it has the most paths.
const TRADES: [Trade; 7] = {
    use Trade::*;
    [Sales, Sales, Carts, Carts, Rooms, Money, Checkout]
};

/// The faults that strike single messages and requests.
const MISHAPS: [Fault; 9] = [
    RequestDropped,
    RequestDuplicated,
    RequestLate,
    ReplyDropped,
    ReplyLate,
    PushDropped,
    PushLate,
    StreamCut,
    RequestVanished,
];

/// What is under test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// The lock client, on one store.
    Locks(LockStore),
    /// A user's own transactions, under the locks of one store.
    Transactions(LockStore),
    /// The command pipeline, under one strategy.
    Shop(Strategy),
}

/// What the customers of a shop mostly come for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trade {
    Sales,
    Carts,
    Rooms,
    Money,
    /// Transactions across all of those.
    Checkout,
}

/// The setting of one run.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub subject: Subject,
    pub trade: Trade,
    /// Whether a shop is on PostgreSQL, though its strategy would run on D1.
    pub prefers_postgres: bool,
    /// How many client processes there are.
    pub instances: usize,
    pub lease_ms: u64,
    /// The pause between a write's load and its commit.
    pub work_ms: u64,
    /// The longest that a message takes when no fault strikes it.
    pub latency_us: u64,
    /// The faults that may strike, each with its chance.
    pub faults: Vec<(Fault, f64)>,
    pub bug: Option<Bug>,
    pub keeps_log: bool,
    /// Seeds every choice made during the run.
    pub entropy: u64,
}

impl Scenario {
    /// A lock store or a safe strategy, and in nine seeds of ten some faults.
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let safe = Vec::from_iter(Strategy::ALL.into_iter().filter(|it| it.is_safe()));
        let subject = if rng.bool() {
            match rng.choice(STORES).unwrap() {
                store if store != LockStore::Redlock && seed.is_multiple_of(5) => {
                    Subject::Transactions(store)
                }
                store => Subject::Locks(store),
            }
        } else {
            Subject::Shop(rng.choice(safe).unwrap())
        };
        // Each run leaves some kinds of fault out. All at once, they would mask each other.
        let share = if rng.u8(..10) == 0 { 0.0 } else { 0.4 };
        let mut faults = Vec::new();
        for fault in MISHAPS.into_iter().chain(nemesis::FAULTS) {
            if rng.f64() < share {
                faults.push((fault, rng.choice([0.02, 0.06, 0.2]).unwrap()));
            }
        }
        let mut scenario = Self {
            subject,
            instances: rng.usize(2..=3),
            lease_ms: rng.choice([150, 400, 1200]).unwrap(),
            work_ms: rng.choice([0, 5, 30]).unwrap(),
            latency_us: rng.choice([2_000, 6_000, 15_000]).unwrap(),
            faults,
            bug: None,
            keeps_log: false,
            entropy: rng.u64(..),
            trade: rng.choice(TRADES).unwrap(),
            prefers_postgres: rng.u8(..4) == 0,
        };
        // A write under sql-lease renews one key and asks for the next on one connection, in two
        // round trips each. A lease that is shorter than those cannot be kept.
        if matches!(subject, Subject::Shop(Strategy::SqlLease)) {
            scenario.lease_ms = scenario.lease_ms.max(scenario.latency_us / 50);
        }
        scenario
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.faults.iter().any(|(it, _)| *it == fault)
    }

    pub(crate) fn is_faultless(&self) -> bool {
        self.faults.is_empty()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Locks(store) => write!(out, "lock client on {store:?}"),
            Self::Transactions(store) => write!(out, "transactions on {store:?}"),
            Self::Shop(strategy) => write!(out, "pipeline under {}", strategy.name()),
        }
    }
}
