//! What the queue does at exact moments, which a real clock cannot show.

use fencepost::limits::{MOST_PERMITS, MOST_WAITERS};
use fencepost::queue::{OFFER_MS, Operation, Outcome, Queue};
use fencepost::store::{Attempt, Bid};

use crate::rig::bid;

const LEASE_MS: u64 = 3_000;
const TEN_MINUTES_MS: u64 = 600_000;

fn attempt(queue: &mut Queue, bid: Bid, at_ms: u64) -> Attempt {
    match queue.apply(&Operation::Acquire(bid), at_ms * 1000).outcome {
        Outcome::Attempt(attempt) => attempt,
        other => panic!("{other:?}"),
    }
}

fn is_granted(queue: &mut Queue, bid: Bid, at_ms: u64) -> bool {
    matches!(attempt(queue, bid, at_ms), Attempt::Granted { .. })
}

/// Whether the second waiter gets the lock as soon as a dead holder's lease ends.
fn passes_a_waiter_last_heard_at(heard_ms: u64) -> bool {
    let queue = &mut Queue::default();
    assert!(is_granted(queue, bid("holder", LEASE_MS), 0));
    assert!(!is_granted(queue, bid("first", LEASE_MS), heard_ms));
    assert!(!is_granted(queue, bid("second", LEASE_MS), heard_ms));
    is_granted(queue, bid("second", LEASE_MS), LEASE_MS)
}

#[test]
fn a_waiter_that_died_with_the_holder_costs_no_second_lease() {
    // The latest that a holder can die without having renewed.
    assert!(passes_a_waiter_last_heard_at(LEASE_MS / 3));
}

#[test]
fn a_live_waiter_keeps_its_place_when_the_holder_dies() {
    assert!(!passes_a_waiter_last_heard_at(LEASE_MS * 2 / 3));
}

/// A queue whose first waiter has been offered the lock at time 0.
fn with_an_offer() -> Queue {
    let mut queue = Queue::default();
    for owner in ["holder", "first", "second"] {
        attempt(&mut queue, bid(owner, TEN_MINUTES_MS), 0);
    }
    queue.apply(&Operation::release("holder".into(), 0), 0);
    queue
}

#[test]
fn a_grant_that_nobody_claims_lapses_whatever_its_lease() {
    let queue = &mut with_an_offer();
    assert!(!is_granted(
        queue,
        bid("second", TEN_MINUTES_MS),
        OFFER_MS - 1
    ));
    assert!(is_granted(queue, bid("second", TEN_MINUTES_MS), OFFER_MS));
}

#[test]
fn a_grant_that_is_claimed_lasts_its_whole_lease() {
    let queue = &mut with_an_offer();
    assert!(is_granted(
        queue,
        bid("first", TEN_MINUTES_MS),
        OFFER_MS - 1
    ));
    assert!(!is_granted(
        queue,
        bid("second", TEN_MINUTES_MS),
        TEN_MINUTES_MS
    ));
}

#[test]
fn a_full_queue_refuses_and_a_handoff_in_it_writes_two_records() {
    let queue = &mut Queue::default();
    for owner in 0..=MOST_WAITERS + 1 {
        let outcome = attempt(queue, bid(owner, LEASE_MS), 0);
        let is_full = matches!(outcome, Attempt::Wait(hint) if hint.is_full);
        assert_eq!(is_full, owner > MOST_WAITERS);
    }
    let applied = queue.apply(&Operation::release("0".into(), 0), 0);
    assert_eq!(applied.changed, ["0", "1"]);
}

#[test]
fn readers_past_the_most_holders_wait() {
    let queue = &mut Queue::default();
    for owner in 0..=MOST_PERMITS {
        let reader = Bid {
            capacity: u32::MAX,
            ..bid(owner, LEASE_MS)
        };
        assert_eq!(is_granted(queue, reader, 0), owner < MOST_PERMITS);
    }
}

#[test]
fn no_crowd_of_leavers_brings_back_one_that_left() {
    let queue = &mut Queue::default();
    for owner in 0..1_000 {
        queue.apply(&Operation::release(owner.to_string(), LEASE_MS), 0);
    }
    assert!((0..1_000).all(|owner| !is_granted(queue, bid(owner, LEASE_MS), 1)));
}
