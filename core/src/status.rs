//! What an inspect reports.

use serde::{Deserialize, Serialize};

use crate::Mode;

/// The store's view of one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// Who holds the lock. Empty if it is free.
    pub holders: Vec<Holder>,
    /// How many wait, on stores with a queue.
    pub waiting: Option<u32>,
}

/// One holder of a lock. Its owner id is left out, since that is enough to release the lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// How it holds the lock.
    pub mode: Mode,
    /// Its fence, on stores with a queue.
    pub fence: Option<u64>,
    /// What is left of its lease. `None` for another program's key that never expires.
    pub expires_in_ms: Option<u64>,
    /// How long ago it was granted the lock, on stores with a queue.
    pub held_for_ms: Option<u64>,
    /// What it calls itself: see `Locks::labelled`.
    pub label: Option<String>,
}
