//! A short run of the simulation, and proof that its checks can fail.

use fencepost_service::{LockStore, Strategy};
use fencepost_simulation::Broken::*;
use fencepost_simulation::{Branch, Broken, Bug, Campaign, Fault, Scenario, Subject, simulate};

const SEEDS_A_ROUND: u64 = 100;
const LEAST_SEEDS: u64 = 200;
const MOST_SEEDS: u64 = 3000;
/// A search ends at its first catch, so this costs nothing unless a check has gone blind.
const MOST_SEEDS_TO_CATCH: u64 = 1000;

#[test]
fn seeds_pass_and_reach_every_fault_and_branch() {
    let (mut unreached, mut seeds) = ([Fault::LABELS, Branch::LABELS].concat(), 0);
    while seeds < LEAST_SEEDS || !unreached.is_empty() {
        assert!(seeds < MOST_SEEDS, "never reached: {unreached:?}");
        let campaign = Campaign::run(seeds..seeds + SEEDS_A_ROUND, Scenario::from_seed);
        assert!(campaign.failed_seeds.is_empty(), "{campaign}");
        unreached.retain(|label| campaign.counts.of(label) == 0);
        seeds += SEEDS_A_ROUND;
    }
    println!("everything was reached within {seeds} seeds");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..15 {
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

fn lesson(strategy: Strategy, seed: u64) -> Scenario {
    Scenario {
        subject: Subject::Shop(strategy),
        work_ms: 30,
        faults: Vec::new(),
        ..Scenario::from_seed(seed)
    }
}

#[test]
fn each_teaching_strategy_is_caught_with_no_fault_injected() {
    for strategy in Strategy::ALL.into_iter().filter(|it| !it.is_safe()) {
        let promises: &[Broken] = match strategy {
            Strategy::ShareLock => &[Deadlock],
            _ => &[LostUpdate, Oversold],
        };
        for &promise in promises {
            catch(strategy.name(), promise, |seed| lesson(strategy, seed));
        }
    }
}

#[test]
fn a_mutex_is_right_on_one_instance() {
    let campaign = Campaign::run(0..10, |seed| Scenario {
        instances: 1,
        ..lesson(Strategy::Mutex, seed)
    });
    assert!(campaign.failed_seeds.is_empty(), "{campaign}");
}

/// The seed that catches `bug` must pass without it.
fn assert_caught(bug: Bug, subject: Subject, promise: Broken) {
    let scenario = |seed, bug| Scenario {
        subject,
        bug,
        ..Scenario::from_seed(seed)
    };
    let what = format!("{bug:?} in the {subject}");
    let seed = catch(&what, promise, |seed| scenario(seed, Some(bug)));
    assert_eq!(simulate(scenario(seed, None)).violation, None, "{what}");
}

fn assert_caught_in_each_script(bug: Bug, promise: Broken) {
    use LockStore::*;
    for store in [RedisFair, RedisSpin, RedisPubsub] {
        assert_caught(bug, Subject::Locks(store), promise);
    }
}

#[test]
fn a_missing_version_guard_is_caught_even_under_a_lock() {
    for strategy in [Strategy::Optimistic, Strategy::RedisFair, Strategy::Batched] {
        assert_caught(Bug::NoVersionGuard, Subject::Shop(strategy), LostUpdate);
    }
}

#[test]
fn a_refusal_that_binds_no_earlier_send_is_caught() {
    let subject = Subject::Shop(Strategy::Batched);
    assert_caught(Bug::RefusalBindsNothing, subject, NotExactlyOnce);
}

#[test]
fn a_read_that_shows_an_unrecorded_expiry_is_caught() {
    let scenario = |seed, bug| Scenario {
        bug,
        ..lesson(Strategy::Optimistic, seed)
    };
    let planted = |seed| scenario(seed, Some(Bug::ExpiryUnguarded));
    let seed = catch("an unrecorded expiry", FalseAnswer, planted);
    assert_eq!(simulate(scenario(seed, None)).violation, None);
}

#[test]
fn a_transaction_without_its_check_is_caught() {
    use LockStore::*;
    for store in [RedisFair, SqlLease] {
        assert_caught(Bug::NoFenceCheck, Subject::Transactions(store), LostUpdate);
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
