//! What a client asks for a lock with, and what any store answers.

use serde::{Deserialize, Serialize};

use crate::is_default;

/// A request for a lock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bid {
    /// Made before the first send, so that a resend finds what the first send did.
    pub owner: String,
    /// Counts this owner's attempts.
    pub round: u32,
    /// For how long the lock is to be granted.
    pub lease_ms: u64,
    /// How many holders this bid tolerates, itself included: see [`crate::Mode::capacity`].
    pub capacity: u32,
    /// Whether to take the lock from its holders.
    pub steal: bool,
    /// Whether to keep a place in the queue after a miss.
    pub enqueue: bool,
    /// For how long a long-polling store may hold the reply back.
    pub patience_ms: u64,
    /// What an inspect shows of the holder. It has no other effect.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label: String,
}

/// The answer to a [`Bid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt {
    /// The bidder holds the lock.
    Granted {
        /// Greater than the fence of every earlier grant of this name.
        fence: Option<u64>,
        /// How long the grant lasts, from when the store received the bid.
        valid_ms: u64,
    },
    /// Someone else holds the lock.
    Wait(Hint),
}

/// What a store can tell a waiter, so that it asks again at a good time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    /// How many wait in front.
    pub ahead: Option<u32>,
    /// When the first lease ends, unless it is renewed.
    pub expires_in_ms: Option<u64>,
    /// The store's clock, by which the waiter can read the expiry of a pushed grant.
    pub store_now_ms: Option<u64>,
    /// Whether the bid was given no place, since the queue has its most waiters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_full: bool,
    /// Whether the bid was ignored, since the lock has been stolen from its owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_robbed: bool,
    /// How many requests it took to undo the attempt on the nodes that had granted it.
    #[serde(skip)]
    pub clean_up_calls: u32,
}
