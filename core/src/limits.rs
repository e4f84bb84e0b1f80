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
/// The most permits that a semaphore may have.
pub const MOST_PERMITS: u32 = 10_000;

pub(crate) fn check_name(name: &str) -> Result<()> {
    check_text("a lock name", name)
}

pub(crate) fn check_owner(owner: &str) -> Result<()> {
    check_text("an owner", owner)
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
