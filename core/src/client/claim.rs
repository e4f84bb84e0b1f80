//! The state of one request for one name, from the call to the release.

use std::sync::{Arc, Mutex, MutexGuard};

use super::renewal::Schedule;
use super::{Locks, Options};
use crate::platform::lock;
use crate::store::{Attempt, Bid, Renewal};
use crate::{Error, ErrorKind, Notify, Result};

/// Why a store has no grant for a holder.
pub const GONE: &str = "it expired, was stolen, or the store lost its data";

/// Plain data, since other requests of a Worker may look at it and change it.
pub struct Claim {
    pub name: String,
    pub options: Options,
    pub locks: Locks,
    pub schedule: Arc<Schedule>,
    /// Tells of a change of phase, a nudge, and a renewal that failed.
    pub notify: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub phase: Phase,
    pub bid: Bid,
    /// Its place among this client's claims.
    pub number: u64,
    /// When its wait ends.
    pub deadline_ms: u64,
    /// The most calls that its wait may take.
    pub call_budget: u32,
    /// When another claim sent its first bid along, and the store's answer.
    pub carried: Option<(u64, Attempt)>,
    /// The fence of the store's grant.
    pub fence: Option<u64>,
    /// The fence that the holder works under, if another of its names has a greater one.
    pub used_fence: Option<u64>,
    /// The first owner of the first name of its lease.
    pub lease_id: String,
    /// Whether the store is known to keep a grant or a place in its queue for this owner.
    pub is_at_store: bool,
    /// Acquires that the store may have acted on, or may yet act on.
    pub unanswered_acquires: u32,
    /// Releases that the store has acted on, or may have.
    pub possible_releases: u32,
    /// Once it is withdrawn: whether it was held to the end.
    pub verdict: Option<Result<()>>,
    /// No renewal is due before this, since one is under way or has just failed.
    pub retry_ms: u64,
    /// Its key in the schedule of renewals.
    pub scheduled_ms: Option<u64>,
    pub store_calls: u32,
    /// Whether a release by this client has made it worth asking again at once.
    pub nudged: bool,
    /// A task that shows no life by then has vanished with its request.
    pub expected_by_ms: u64,
}

#[derive(Clone, Default)]
pub enum Phase {
    /// Behind an earlier request of this client.
    #[default]
    Lined,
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
    /// The claims of one request.
    pub fn for_each(locks: &Locks, names: Vec<String>, options: Options) -> Arc<[Arc<Self>]> {
        // One request of a Worker must not keep alive the leases of another, which may have vanished.
        let schedule = match locks.runtime.is_request_scoped() {
            true => Arc::default(),
            false => locks.shared.renewals.clone(),
        };
        let claim = |name| {
            let bid = Bid {
                owner: locks.runtime.unique_id(),
                lease_ms: options.lease_ms,
                capacity: options.mode.capacity(),
                steal: options.steal,
                label: locks.label.to_string(),
                ..Bid::default()
            };
            let state = State {
                bid,
                expected_by_ms: u64::MAX,
                ..State::default()
            };
            Arc::new(Self {
                name,
                options,
                locks: locks.clone(),
                schedule: schedule.clone(),
                notify: Notify::default(),
                state: Mutex::new(state),
            })
        };
        names.into_iter().map(claim).collect()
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

    /// For how long the lock is surely held, or why it is not.
    pub fn left_ms(&self) -> Result<u64> {
        Ok(self.valid_until_ms()?.saturating_sub(self.now_ms()))
    }

    /// The fence that the holder is told.
    pub fn fence(&self) -> Option<u64> {
        let state = self.state();
        state.used_fence.or(state.fence)
    }

    /// Counts an attempt as sent, and gives its bid.
    pub fn next_bid(&self, state: &mut State, patience_ms: u64) -> Bid {
        let left_ms = state.deadline_ms.saturating_sub(self.now_ms());
        // The worst is counted until the reply tells better.
        state.store_calls = state
            .store_calls
            .saturating_add(self.locks.calls_per_attempt());
        state.unanswered_acquires += 1;
        state.nudged = false;
        state.bid.round = state.bid.round.wrapping_add(1);
        // The last attempt takes the lock or leaves the queue, in one step.
        state.bid.enqueue = left_ms > 0 && self.can_afford_more(state);
        state.bid.patience_ms = patience_ms.min(left_ms);
        state.bid.clone()
    }

    pub fn can_afford_more(&self, state: &State) -> bool {
        state
            .store_calls
            .saturating_add(self.locks.calls_per_attempt())
            <= state.call_budget
    }

    /// Asks that the grant last `lease_ms`, or its usual length.
    pub fn renewal(&self, lease_ms: Option<u64>) -> Renewal {
        let state = self.state();
        Renewal {
            name: self.name.clone(),
            owner: state.bid.owner.clone(),
            round: state.bid.round,
            fence: state.fence,
            lease_ms: lease_ms.unwrap_or(self.options.lease_ms),
        }
    }

    /// Counts the requests of one step.
    pub fn count_call(&self) {
        let nodes = self.locks.store.capabilities().nodes;
        let mut state = self.state();
        state.store_calls = state.store_calls.saturating_add(nodes);
    }

    /// Moves on to `phase`, unless the claim has ended.
    pub fn enter(&self, phase: Phase) {
        let mut state = self.state();
        if !matches!(state.phase, Phase::Ended(_)) {
            state.phase = phase;
            drop(state);
            self.notify.notify_waiters();
        }
    }

    pub fn hold(&self, fence: Option<u64>, valid_until_ms: u64) {
        self.state().fence = fence;
        self.enter(Phase::Held { valid_until_ms });
    }

    /// Lets a lined claim ask the store.
    pub fn take_turn(&self) {
        let mut state = self.state();
        if matches!(state.phase, Phase::Lined) {
            state.phase = Phase::Asking { answered: false };
            drop(state);
            self.notify.notify_waiters();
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
        self.notify.until(reason).await
    }

    /// Waits until the lock can no longer be counted on.
    pub async fn lost(&self) -> Error {
        loop {
            match self.left_ms() {
                Ok(left_ms) => self.locks.runtime.timeout(left_ms, self.ended()).await,
                Err(loss) => return loss,
            };
        }
    }
}

/// Until when a holder may count on a grant of `valid_ms` that it asked for at `sent_ms`.
/// The margin allows for clocks that run 2% apart, and for rounding.
pub fn surely_valid_until(sent_ms: u64, valid_ms: u64) -> u64 {
    sent_ms.saturating_add((valid_ms - valid_ms / 50).saturating_sub(2))
}
