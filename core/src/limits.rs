//! The limits on what callers may ask for.

use crate::{Error, Result};

/// The longest lock name, in bytes of UTF-8.
pub const LONGEST_NAME_BYTES: usize = 1024;
/// The most names that one call may take.
pub const MOST_NAMES: usize = 1000;
/// The shortest lease. A lease must also outlast a round trip to the store.
pub const SHORTEST_LEASE_MS: u64 = 10;
/// The longest lease: 30 days.
pub const LONGEST_LEASE_MS: u64 = 30 * 24 * 60 * 60 * 1000;
/// For how long `once` can keep work as done: 400 days.
pub const LONGEST_KEEP_MS: u64 = 400 * 24 * 60 * 60 * 1000;
/// The most permits that a semaphore may have, and the most holders of a shared lock.
pub const MOST_PERMITS: u32 = 10_000;
/// The most waiters that one name may have.
pub const MOST_WAITERS: u32 = 10_000;
/// The most renewals or bids that go to a store in one request.
pub const MOST_OPERATIONS: usize = 250;
/// The most names that a store looks through for one list.
pub const MOST_LISTED: usize = 100_000;

pub(crate) fn check_listed(count: usize) -> Result<()> {
    if count <= MOST_LISTED {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "more than {MOST_LISTED} names were used of late; give a longer prefix"
    )))
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    check_text("a lock name", name)
}

pub(crate) fn check_owner(owner: &str) -> Result<()> {
    check_text("an owner", owner)
}

pub(crate) fn check_label(label: &str) -> Result<()> {
    match label {
        "" => Ok(()),
        label => check_text("a label", label),
    }
}

fn check_text(what: &str, text: &str) -> Result<()> {
    let fault = if text.is_empty() {
        "must not be empty".into()
    } else if text.len() > LONGEST_NAME_BYTES {
        format!(
            "must be at most {LONGEST_NAME_BYTES} bytes, not {}",
            text.len()
        )
    } else if text.contains(char::is_control) {
        "must not contain control characters".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("{what} {fault}")))
}

pub(crate) fn check_lease(lease_ms: u64) -> Result<()> {
    if (SHORTEST_LEASE_MS..=LONGEST_LEASE_MS).contains(&lease_ms) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a lease must be from {SHORTEST_LEASE_MS} ms to 30 days, not {lease_ms} ms"
    )))
}
