//! The state of one request for one name, from the call to the release.

use std::sync::{Arc, Mutex, MutexGuard};

use super::{Locks, Options};
use crate::platform::lock;
use crate::store::Bid;
use crate::{Bell, Error, ErrorKind, Result};

/// Plain data and a bell, since other requests of a Worker may look at it and change it.
pub struct Claim {
    pub name: String,
    pub options: Options,
    pub locks: Locks,
    /// Rings when the phase changes, or on a nudge.
    pub bell: Bell,
    state: Mutex<State>,
}

pub struct State {
    pub phase: Phase,
    pub bid: Bid,
    pub fence: Option<u64>,
    /// Whether the store is known to keep a grant or a place in its queue for this owner.
    pub is_at_store: bool,
    /// Acquires that the store may have acted on, or may yet act on.
    pub unanswered: u32,
    pub store_calls: u32,
    /// Whether a release by this client has made it worth asking again at once.
    pub nudged: bool,
    /// A task that shows no life by then has vanished with its request.
    pub expected_by_ms: u64,
}

#[derive(Clone)]
pub enum Phase {
    /// Behind an earlier request of this client.
    Lined {
        deadline_ms: u64,
    },
    /// Asking the store, which may already have told it to wait.
    Asking {
        answered: bool,
    },
    Held {
        valid_until_ms: u64,
    },
    /// For good, with the reason.
    Ended(Error),
}

impl Claim {
    pub fn new(locks: &Locks, name: String, options: Options, deadline_ms: u64) -> Arc<Self> {
        let bid = Bid {
            owner: locks.runtime.unique_id(),
            round: 0,
            lease_ms: options.lease_ms,
            capacity: options.mode.capacity(),
            steal: options.steal,
            enqueue: true,
            patience_ms: 0,
        };
        let state = State {
            phase: Phase::Lined { deadline_ms },
            bid,
            fence: None,
            is_at_store: false,
            unanswered: 0,
            store_calls: 0,
            nudged: false,
            expected_by_ms: u64::MAX,
        };
        Arc::new(Self {
            name,
            options,
            locks: locks.clone(),
            bell: Bell::default(),
            state: Mutex::new(state),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn now_ms(&self) -> u64 {
        self.locks.runtime.now_ms()
    }

    /// The phase as of now. A lease that is once seen to have run out stays lost.
    pub fn phase(&self) -> Phase {
        let phase = self.state().phase.clone();
        if matches!(phase, Phase::Held { valid_until_ms } if valid_until_ms <= self.now_ms()) {
            self.lose("its lease ran out");
            return self.state().phase.clone();
        }
        phase
    }

    /// Until when the lock is surely held, or why it is not.
    pub fn valid_until_ms(&self) -> Result<u64> {
        match self.phase() {
            Phase::Held { valid_until_ms } => Ok(valid_until_ms),
            Phase::Ended(reason) => Err(reason),
            _ => Err(self.loss("it has not been granted")),
        }
    }

    /// Moves on to `phase`, unless the claim has ended.
    pub fn enter(&self, phase: Phase) {
        let mut state = self.state();
        if !matches!(state.phase, Phase::Ended(_)) {
            state.phase = phase;
            drop(state);
            self.bell.ring();
        }
    }

    /// Lets a lined claim ask the store.
    pub fn take_turn(&self) {
        let mut state = self.state();
        if matches!(state.phase, Phase::Lined { .. }) {
            state.phase = Phase::Asking { answered: false };
            drop(state);
            self.bell.ring();
        }
    }

    pub fn lose(&self, cause: &str) {
        self.enter(Phase::Ended(self.loss(cause)));
    }

    pub fn loss(&self, cause: &str) -> Error {
        let message = format!("the lock \"{}\" is no longer held: {cause}", self.name);
        Error::new(ErrorKind::Lost, message)
    }

    /// Waits for an end that is brought about. It does not watch the clock.
    pub async fn ended(&self) -> Error {
        let reason = || match &self.state().phase {
            Phase::Ended(reason) => Some(reason.clone()),
            _ => None,
        };
        self.bell.until(reason).await
    }
}

/// Until when a holder may count on a grant of `valid_ms` that it asked for at `sent_ms`.
/// The margin allows for clocks that run 2% apart, and for rounding.
pub fn surely_valid_until(sent_ms: u64, valid_ms: u64) -> u64 {
    sent_ms.saturating_add((valid_ms - valid_ms / 50).saturating_sub(2))
}
