use serde::{Deserialize, Serialize};

use crate::bid::{Attempt, Bid};
use crate::status::Status;
use crate::{Error, Result, is_default, limits};

/// One step on the queue of one name. Each can be repeated without harm.
///
/// Its JSON is sent to Workers and stored in SQL journals, so the tests pin every name in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    /// Takes the lock or a place in the queue. Sent again, it is the waiter's heartbeat.
    Acquire(Bid),
    /// Makes a grant last at least `lease_ms` from now. With 0, only checks it.
    Renew {
        /// Who holds the grant.
        owner: String,
        /// The grant's fence, which tells it from a later grant to the same owner.
        fence: u64,
        /// The least time that the grant is to have left.
        lease_ms: u64,
    },
    /// Moves a grant, with its fence, to a new owner, and renews it. Only one successor can get it.
    Transfer {
        /// Who held the grant.
        owner: String,
        /// Who is to hold it.
        successor: String,
        /// The grant's fence.
        fence: u64,
        /// The least time that the grant is to have left.
        lease_ms: u64,
    },
    /// Gives up the lock, or the place in the queue.
    Release {
        /// Who leaves.
        owner: String,
        /// For how long to ignore this owner's acquires, which may still be on their way.
        tombstone_ms: u64,
        /// Whether an earlier send may have got through, so that finding no grant is no loss.
        #[serde(default, skip_serializing_if = "is_default")]
        is_resend: bool,
        /// A greater fence than its own that the holder worked under. The next grant's must beat it.
        #[serde(default, skip_serializing_if = "is_default")]
        used_fence: u64,
    },
    /// Reports holders and waiters.
    Inspect,
}

/// An operation in a batch, with the name whose queue it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedOperation {
    /// The lock's name.
    pub name: String,
    /// What to do.
    pub operation: Operation,
}

/// The answer to an [`Operation`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The answer to an acquire.
    Attempt(Attempt),
    /// The answer to a renew, a transfer or a release: whether the owner held the lock.
    Held(bool),
    /// The answer to an inspect.
    Status(Status),
}

/// What an [`Operation`] brought about.
pub struct Applied {
    /// The answer.
    pub outcome: Outcome,
    /// The waiters that are to be told of their grants.
    pub handoffs: Vec<Handoff>,
    /// The owners whose records are to be stored or deleted.
    pub changed: Vec<String>,
}

/// A grant made to a waiter in its absence, of which it should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handoff {
    /// The new holder.
    pub owner: String,
    /// The grant's fence.
    pub fence: u64,
    /// When the grant ends, on the store's clock.
    pub expires_at_ms: u64,
}

impl Operation {
    /// The first release of an owner that has used no fence but its own.
    pub fn release(owner: String, tombstone_ms: u64) -> Self {
        Self::Release {
            owner,
            tombstone_ms,
            is_resend: false,
            used_fence: 0,
        }
    }

    /// Checks an operation that came from outside against [`limits`].
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Acquire(bid) => {
                limits::check_owner(&bid.owner)?;
                limits::check_label(&bid.label)?;
                let (shortest_ms, longest_ms) =
                    (limits::SHORTEST_LEASE_MS, limits::LONGEST_KEEP_MS);
                check_range("lease_ms", bid.lease_ms, shortest_ms, longest_ms)?;
                check_range("capacity", bid.capacity.into(), 1, u32::MAX.into())?;
                check_range("patience_ms", bid.patience_ms, 0, super::SILENCE_MS)
            }
            Self::Renew {
                owner, lease_ms, ..
            } => {
                limits::check_owner(owner)?;
                check_range("lease_ms", *lease_ms, 0, limits::LONGEST_LEASE_MS)
            }
            Self::Transfer {
                owner,
                successor,
                lease_ms,
                ..
            } => {
                limits::check_owner(owner)?;
                limits::check_owner(successor)?;
                limits::check_lease(*lease_ms)
            }
            Self::Release {
                owner,
                tombstone_ms,
                ..
            } => {
                limits::check_owner(owner)?;
                check_range("tombstone_ms", *tombstone_ms, 0, super::LONG_TOMBSTONE_MS)
            }
            Self::Inspect => Ok(()),
        }
    }
}

fn check_range(field: &str, value: u64, least: u64, most: u64) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{field} must be from {least} to {most}, not {value}"
    )))
}
