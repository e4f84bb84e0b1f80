use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits::{MOST_PERMITS, check_lease};
use crate::store::Capabilities;
use crate::{Error, ErrorKind, Result, millis};

/// Who else may hold a lock at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Nobody.
    Exclusive,
    /// Any number of other shared holders.
    Shared,
    /// Up to this many holders in all: a semaphore.
    Permits(u32),
}

impl Mode {
    /// How many holders this mode tolerates, itself included.
    pub fn capacity(self) -> u32 {
        match self {
            Self::Exclusive => 1,
            Self::Shared => u32::MAX,
            Self::Permits(permits) => permits,
        }
    }

    /// The mode that tolerates this many holders.
    pub fn from_capacity(capacity: u32) -> Self {
        match capacity {
            1 => Self::Exclusive,
            u32::MAX => Self::Shared,
            permits => Self::Permits(permits),
        }
    }
}

/// How to ask for a lock. Durations are rounded up to whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) wait_ms: u64,
    pub(super) lease_ms: u64,
    pub(super) renew: bool,
    pub(super) mode: Mode,
    pub(super) steal: bool,
    pub(super) call_budget: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// An exclusive lock, waited for without limit, with a 10-second lease that is renewed.
    pub const fn new() -> Self {
        Self {
            wait_ms: u64::MAX,
            lease_ms: 10_000,
            renew: true,
            mode: Mode::Exclusive,
            steal: false,
            call_budget: u32::MAX,
        }
    }

    /// Gives up with [`ErrorKind::Busy`] after this long. Zero tries once.
    pub fn wait(self, wait: Duration) -> Self {
        let wait_ms = millis(wait);
        Self { wait_ms, ..self }
    }

    /// How long the lock outlives a holder that has died.
    pub fn lease(self, lease: Duration) -> Self {
        let lease_ms = millis(lease);
        Self { lease_ms, ..self }
    }

    /// Whether to renew the lease in the background, each time a third of it has passed.
    pub fn renew(self, renew: bool) -> Self {
        Self { renew, ..self }
    }

    /// Who else may hold the lock. Modes other than exclusive need a store with a queue.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Short for [`Mode::Shared`].
    pub fn shared(self) -> Self {
        self.mode(Mode::Shared)
    }

    /// Short for [`Mode::Permits`].
    pub fn permits(self, permits: u32) -> Self {
        self.mode(Mode::Permits(permits))
    }

    /// Takes the lock from its holders, ahead of those who wait. It needs a store with a queue.
    pub fn steal(self, steal: bool) -> Self {
        Self { steal, ..self }
    }

    /// Gives up with [`ErrorKind::Busy`] rather than wait with more calls to the store than this,
    /// for hosts that limit subrequests. Every name still gets one try, and one release.
    pub fn call_budget(self, call_budget: u32) -> Self {
        Self {
            call_budget,
            ..self
        }
    }

    pub(super) fn check(&self, store: Capabilities) -> Result<()> {
        check_lease(self.lease_ms)?;
        if let Mode::Permits(permits) = self.mode
            && !(1..=MOST_PERMITS).contains(&permits)
        {
            return Err(Error::invalid(format!(
                "permits must be from 1 to {MOST_PERMITS}, not {permits}"
            )));
        }
        let is_exclusive = self.mode.capacity() == 1;
        if self.steal && !is_exclusive {
            return Err(Error::invalid("only an exclusive request can steal"));
        }
        if !store.queue && (self.steal || !is_exclusive) {
            let message = "shared mode, permits and steal need a store that keeps a queue";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }
}
