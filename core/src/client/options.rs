use std::time::Duration;

use crate::limits::{MOST_PERMITS, check_lease};
use crate::store::Capabilities;
use crate::{Error, ErrorKind, Mode, Result, millis};

/// How to ask for a lock. Durations are rounded up to whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) wait_ms: Option<u64>,
    pub(super) waiting_since_ms: Option<u64>,
    pub(super) lease_ms: u64,
    pub(super) renew: bool,
    pub(super) mode: Mode,
    pub(super) steal: bool,
    pub(super) call_budget: u32,
    pub(super) max_hold_ms: Option<u64>,
    /// The marker of [`once`](super::once) may last longer than any lease.
    pub(super) is_marker: bool,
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
            wait_ms: None,
            waiting_since_ms: None,
            lease_ms: 10_000,
            renew: true,
            mode: Mode::Exclusive,
            steal: false,
            call_budget: u32::MAX,
            max_hold_ms: None,
            is_marker: false,
        }
    }

    /// Gives up with [`ErrorKind::Busy`] after this long. Zero tries once.
    pub fn wait(self, wait: Duration) -> Self {
        let wait_ms = Some(millis(wait));
        Self { wait_ms, ..self }
    }

    /// Counts the wait from this time of the runtime's, and not from the first poll.
    #[doc(hidden)]
    pub fn waiting_since(mut self, ms: u64) -> Self {
        self.waiting_since_ms = Some(ms);
        self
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

    /// Stops renewing this long after the grant, so that a holder that hangs cannot keep the lock.
    pub fn max_hold(self, max_hold: Duration) -> Self {
        let max_hold_ms = Some(millis(max_hold));
        Self {
            max_hold_ms,
            ..self
        }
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

    /// Gives up with [`ErrorKind::Busy`] rather than wait with more requests than this, to all nodes together,
    /// for hosts that limit subrequests. Every name still gets one try, and one release.
    pub fn call_budget(self, call_budget: u32) -> Self {
        Self {
            call_budget,
            ..self
        }
    }

    /// These options, unless they would let `what` run beside another holder.
    pub(super) fn exclusive(self, what: &str) -> Result<Self> {
        if self.mode.capacity() > 1 || self.steal {
            return Err(Error::invalid(format!(
                "{what} can neither share a lock nor steal it"
            )));
        }
        Ok(self)
    }

    pub(super) fn check(&self, store: Capabilities) -> Result<()> {
        if !self.is_marker {
            check_lease(self.lease_ms)?;
        }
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
