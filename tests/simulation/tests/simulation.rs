//! A short run of the simulation, and proof that its checks can fail.

use fencepost_service::{LockStore, Strategy};
use fencepost_simulation::Broken::*;
use fencepost_simulation::{
    Branch, Broken, Bug, Campaign, Fault, Scenario, Subject, Trade, simulate,
};

const PLAIN_SEEDS: u64 = 100;
const SEEDS_A_ROUND: u64 = 4;
const MOST_SEEDS: u64 = 3000;
/// A search ends at its first catch, so this costs nothing unless a check has gone blind.
const MOST_SEEDS_TO_CATCH: u64 = 1000;

#[test]
fn seeds_pass_and_reach_every_fault_and_branch() {
    let (mut unreached, mut seeds) = ([Fault::LABELS, Branch::LABELS].concat(), 0);
    while let Some(&label) = unreached.first() {
        assert!(seeds < MOST_SEEDS, "never reached: {unreached:?}");
        let round = seeds..PLAIN_SEEDS.max(seeds + SEEDS_A_ROUND);
        seeds = round.end;
        let campaign = Campaign::run(round, |seed| match seed {
            ..PLAIN_SEEDS => Scenario::from_seed(seed),
            _ => aimed_at(label, seed),
        });
        assert!(
            campaign.failed_seeds.is_empty(),
            "aimed at {label:?}: {campaign}"
        );
        unreached.retain(|label| campaign.counts.of(label) == 0);
        println!("unreached after {seeds} seeds: {unreached:?}");
    }
}

/// Plain seeds would take hundreds of runs to reach some branches.
fn aimed_at(label: &str, seed: u64) -> Scenario {
    use Branch::*;
    let is = |branches: &[Branch]| branches.iter().any(|branch| branch.label() == label);
    if is(&[EditedAndConfirmed]) {
        shop(Strategy::Batched, Trade::Carts, seed)
    } else if is(&[TurnedAway, BatchedAcrossKeys, PoisonedAmongOthers]) {
        shop(Strategy::RedisLua, Trade::Sales, seed)
    } else if is(&[LaneTookTurns, LockedRowSkipped]) {
        Scenario {
            prefers_postgres: true,
            faults: vec![(Fault::RequestLate, 0.1)],
            ..shop(Strategy::Batched, Trade::Sales, seed)
        }
    } else if is(&[Overtaken]) {
        overtaking(LockStore::RedisFair, seed)
    } else if is(&[LeasesSwept]) {
        locks(LockStore::SqlLease, seed)
    } else {
        Scenario::from_seed(seed)
    }
}

/// With no fault, and time for writes to meet.
fn shop(strategy: Strategy, trade: Trade, seed: u64) -> Scenario {
    Scenario {
        subject: Subject::Shop(strategy),
        trade,
        work_ms: 30,
        faults: Vec::new(),
        ..Scenario::from_seed(seed)
    }
}

fn locks(store: LockStore, seed: u64) -> Scenario {
    Scenario {
        subject: Subject::Locks(store),
        ..Scenario::from_seed(seed)
    }
}

/// A store that keeps losing its locks, long before their holders renew them.
fn overtaking(store: LockStore, seed: u64) -> Scenario {
    Scenario {
        subject: Subject::Transactions(store),
        lease_ms: 1200,
        faults: vec![(Fault::DataWiped, 0.8)],
        ..Scenario::from_seed(seed)
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..8 {
        let run = move || {
            simulate(Scenario {
                keeps_log: true,
                ..Scenario::from_seed(seed)
            })
        };
        // The second run has an interpreter and a database that no other seed has used.
        let (first, second) = (run(), std::thread::spawn(run).join().unwrap());
        assert!(!first.log.is_empty());
        assert!(first == second, "seed {seed} took two courses");
    }
}

/// The first seed whose scenario breaks `promise`.
fn catch(what: &str, promise: Broken, scenario_of: impl Fn(u64) -> Scenario) -> u64 {
    let breaks = |seed: &u64| {
        let violation = simulate(scenario_of(*seed)).violation;
        violation.is_some_and(|violation| violation.broken == promise)
    };
    let seed = (0..MOST_SEEDS_TO_CATCH).find(breaks);
    let seed = seed.unwrap_or_else(|| panic!("{what} was never caught as {promise:?}"));
    println!("{what}: caught as {promise:?} by seed {seed}");
    seed
}

#[test]
fn each_teaching_strategy_is_caught_with_no_fault_injected() {
    for strategy in Strategy::ALL.into_iter().filter(|it| !it.is_safe()) {
        let lessons: &[_] = match strategy {
            Strategy::ShareLock => &[(Deadlock, Trade::Sales)],
            _ => &[(LostUpdate, Trade::Sales), (Oversold, Trade::Rooms)],
        };
        for &(promise, trade) in lessons {
            catch(strategy.name(), promise, |seed| shop(strategy, trade, seed));
        }
    }
}

#[test]
fn a_mutex_is_right_on_one_instance() {
    let campaign = Campaign::run(0..6, |seed| Scenario {
        instances: 1,
        ..shop(Strategy::Mutex, Scenario::from_seed(seed).trade, seed)
    });
    assert!(campaign.failed_seeds.is_empty(), "{campaign}");
}

/// The seed that catches `bug` must pass without it.
fn assert_caught(bug: Bug, promise: Broken, scenario_of: impl Fn(u64) -> Scenario) {
    let planted = |seed| Scenario {
        bug: Some(bug),
        ..scenario_of(seed)
    };
    let what = format!("{bug:?} in the {}", planted(0).subject);
    let seed = catch(&what, promise, planted);
    assert_eq!(simulate(scenario_of(seed)).violation, None, "{what}");
}

fn assert_caught_in_each_script(bug: Bug, promise: Broken) {
    use LockStore::*;
    for store in [RedisFair, RedisSpin, RedisPubsub] {
        assert_caught(bug, promise, |seed| locks(store, seed));
    }
}

fn assert_caught_in_a_shop(bug: Bug, promise: Broken, trade: Trade) {
    assert_caught(bug, promise, |seed| shop(Strategy::Optimistic, trade, seed));
}

fn with_late_requests(strategy: Strategy, seed: u64) -> Scenario {
    Scenario {
        faults: vec![(Fault::RequestLate, 0.2)],
        ..shop(strategy, Trade::Sales, seed)
    }
}

#[test]
fn a_missing_version_guard_is_caught_even_under_a_lock() {
    for strategy in [Strategy::Optimistic, Strategy::RedisFair, Strategy::Batched] {
        assert_caught(Bug::NoVersionGuard, LostUpdate, |seed| {
            with_late_requests(strategy, seed)
        });
    }
}

#[test]
fn a_refusal_that_binds_no_earlier_send_is_caught() {
    let scenario_of = |seed| with_late_requests(Strategy::Batched, seed);
    assert_caught(Bug::RefusalBindsNothing, NotExactlyOnce, scenario_of);
}

#[test]
fn a_read_that_shows_an_unrecorded_expiry_is_caught() {
    assert_caught_in_a_shop(Bug::ExpiryUnguarded, FalseAnswer, Trade::Sales);
}

#[test]
fn an_edit_whose_lines_are_not_stored_is_caught() {
    assert_caught_in_a_shop(Bug::EditNotStored, LostUpdate, Trade::Carts);
}

#[test]
fn a_sku_that_starts_its_versions_again_is_caught() {
    assert_caught_in_a_shop(Bug::DeletionForgetsVersion, FalseAnswer, Trade::Carts);
}

#[test]
fn a_transfer_that_makes_money_is_caught() {
    assert_caught_in_a_shop(Bug::WithdrawalLost, LostUpdate, Trade::Money);
}

#[test]
fn a_party_that_counts_as_one_seat_is_caught() {
    assert_caught_in_a_shop(Bug::SeatsUncounted, Oversold, Trade::Rooms);
}

#[test]
fn a_feed_that_skips_an_event_or_an_expiry_is_caught() {
    assert_caught_in_a_shop(Bug::EventSkipped, FeedAstray, Trade::Sales);
    assert_caught_in_a_shop(Bug::ExpiryUnannounced, FeedAstray, Trade::Carts);
}

#[test]
fn a_transaction_without_its_check_is_caught() {
    for store in [LockStore::RedisFair, LockStore::SqlLease] {
        assert_caught(Bug::NoFenceCheck, LostUpdate, |seed| {
            overtaking(store, seed)
        });
    }
}

#[test]
fn a_release_without_an_owner_check_is_caught() {
    assert_caught_in_each_script(Bug::ReleaseWithoutOwnerCheck, TwoHolders);
}

#[test]
fn a_renewal_that_revives_an_expired_lock_is_caught() {
    assert_caught_in_each_script(Bug::RenewalRevives, FenceFell);
}

#[test]
fn a_resume_that_can_be_repeated_is_caught() {
    assert_caught_in_each_script(Bug::ResumeKeepsOwner, TwoHolders);
}

#[test]
fn a_missing_tombstone_is_caught() {
    assert_caught_in_each_script(Bug::NoTombstone, HeldAfterRelease);
}
