//! What the queue does at exact moments, which a real clock cannot show.

use fencepost::queue::{Operation, Outcome, Queue};
use fencepost::store::{Attempt, Bid};

const LEASE_MS: u64 = 3_000;

fn is_granted(queue: &mut Queue, owner: &str, at_ms: u64) -> bool {
    let bid = Bid {
        owner: owner.into(),
        round: 0,
        lease_ms: LEASE_MS,
        capacity: 1,
        steal: false,
        enqueue: true,
        patience_ms: 0,
    };
    let (outcome, _) = queue.apply(&Operation::Acquire(bid), at_ms * 1000);
    matches!(outcome, Outcome::Attempt(Attempt::Granted { .. }))
}

/// Whether the second waiter gets the lock as soon as a dead holder's lease ends.
fn passes_a_waiter_last_heard_at(heard_ms: u64) -> bool {
    let mut queue = Queue::default();
    assert!(is_granted(&mut queue, "holder", 0));
    assert!(!is_granted(&mut queue, "first", heard_ms));
    assert!(!is_granted(&mut queue, "second", heard_ms));
    is_granted(&mut queue, "second", LEASE_MS)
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
