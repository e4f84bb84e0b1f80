//! The production lock client and command pipeline, under seeded faults and on virtual time.
//!
//! A seed chooses a [`Scenario`] and every later accident, so it replays exactly. A run has a storm,
//! in which faults strike, and then a calm, in which all work must end and every lock must be had
//! again. Only what lies beyond a socket is modelled: see `servers`.

mod bugs;
mod campaign;
mod counts;
mod locks;
mod nemesis;
mod scenario;
mod servers;
mod shop;
mod transactions;
mod violation;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use bugs::Bug;
pub use campaign::Campaign;
pub use counts::{Branch, Counts, Fault};
pub use scenario::{Scenario, Subject, Trade};
pub use violation::{Broken, Violation};
use world::World;

/// What came of one run.
#[derive(Debug, PartialEq)]
pub struct Report {
    pub violation: Option<Violation>,
    pub counts: Counts,
    /// What happened, if the scenario asked for it.
    pub log: Vec<String>,
}

/// Runs a scenario until nothing is left to happen, or a check fails.
pub fn simulate(scenario: Scenario) -> Report {
    let world = World::new(scenario);
    let run = || match world.scenario.subject {
        Subject::Locks(store) => locks::simulate(&world, store),
        Subject::Transactions(store) => transactions::simulate(&world, store),
        Subject::Shop(strategy) => shop::simulate(&world, strategy),
    };
    if catch_unwind(AssertUnwindSafe(run)).is_err() {
        world.fail(Broken::Panic, "its message is above".into());
    }
    world.end()
}
