//! One client's claims, which reach the store in call order.
//!
//! A claim may ask once those before it have their place in the store's queue, and the one at the
//! head sends the bids of those behind it along with its own. On a store without a queue a claim
//! waits until they have the lock, so a client has one poller for each name.

use std::sync::{Arc, Mutex};

use super::claim::{Claim, Phase};
use crate::limits::MOST_OPERATIONS;
use crate::platform::lock;
use crate::sorted_map::SortedMap;
use crate::store::{Bid, Capabilities};
use crate::{Error, ErrorKind, Mode, Result};

/// A lock that this client holds or waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalRequest {
    /// The lock's name.
    pub name: String,
    /// The mode that was asked for.
    pub mode: Mode,
    /// False while it waits.
    pub is_held: bool,
}

pub struct Roster {
    store_has_queue: bool,
    state: Mutex<State>,
}

/// By name, and then in call order.
type Claims = SortedMap<(String, u64), Arc<Claim>>;

#[derive(Default)]
struct State {
    all: Claims,
    /// Those that wait for their turn to ask, behind the one whose turn it is.
    line: Claims,
    last_number: u64,
    closed: bool,
}

impl Roster {
    pub fn new(store: Capabilities) -> Self {
        Self {
            store_has_queue: store.queue,
            state: Mutex::default(),
        }
    }

    pub fn check_open(&self) -> Result<()> {
        match lock(&self.state).closed {
            true => Err(closed()),
            false => Ok(()),
        }
    }

    pub fn join(&self, claim: &Arc<Claim>) {
        let mut state = lock(&self.state);
        if state.closed {
            return claim.enter(Phase::Ended(closed()));
        }
        state.last_number += 1;
        claim.state().number = state.last_number;
        state.all.get_or_insert(key(claim), claim.clone());
        state.line.get_or_insert(key(claim), claim.clone());
        drop(state);
        self.advance(claim);
    }

    pub fn leave(&self, claim: &Claim) {
        lock(&self.state).remove(claim);
        self.advance(claim);
    }

    /// Lets the next claim in the line of `claim` ask, if its turn has come.
    pub fn advance(&self, claim: &Claim) {
        let mut state = lock(&self.state);
        if claim.locks.runtime.is_request_scoped() {
            let now_ms = claim.now_ms();
            let vanished = named(&state.all, claim).filter(|other| has_vanished(other, now_ms));
            for other in Vec::from_iter(vanished.cloned()) {
                state.remove(&other);
                // One that was only held up must not wait for a turn in a line that it has left.
                other.take_turn();
            }
        }
        loop {
            let Some(front) = named(&state.line, claim).next().cloned() else {
                return;
            };
            match front.phase() {
                Phase::Lined => return front.take_turn(),
                Phase::Asking { answered } if !(answered && self.store_has_queue) => return,
                _ => state.line.remove(&key(&front)),
            };
        }
    }

    /// If `claim` heads the line to a queue: those behind it that have no answer yet, each with a
    /// bid that `claim` is to send.
    pub fn followers(&self, claim: &Claim) -> Vec<(Arc<Claim>, Bid)> {
        let state = lock(&self.state);
        let mut line = named(&state.line, claim);
        if !self.store_has_queue
            || !line
                .next()
                .is_some_and(|front| std::ptr::eq(&**front, claim))
        {
            return Vec::new();
        }
        let with_bid = |other: &Arc<Claim>| {
            let mut state = other.state();
            let is_unanswered = matches!(state.phase, Phase::Lined) && state.carried.is_none();
            is_unanswered.then(|| (other.clone(), other.next_bid(&mut state, 0)))
        };
        line.take(MOST_OPERATIONS - 1)
            .filter_map(with_bid)
            .collect()
    }

    /// Whether the claim that blocks the line has been told to wait.
    pub fn is_known_busy(&self, claim: &Claim) -> bool {
        let front = self.front(claim).map(|front| front.phase());
        !self.store_has_queue && matches!(front, Some(Phase::Asking { answered: true }))
    }

    /// Tells the line that `claim` must wait. Some in it may be waiting only to learn that.
    pub fn announce_miss(&self, claim: &Claim) {
        if self.store_has_queue {
            return self.advance(claim);
        }
        named(&lock(&self.state).line, claim).for_each(|other| other.notify.notify_waiters());
    }

    /// Without a queue nobody is handed the lock, so the next in line is told to ask.
    pub fn announce_release(&self, claim: &Claim) {
        if !self.store_has_queue
            && let Some(next) = self.front(claim)
        {
            next.state().nudged = true;
            next.notify.notify_waiters();
        }
    }

    /// Spares this client's own holders the wait for their next renewal.
    pub fn announce_theft(&self, thief: &Claim) {
        let fence = thief.state().fence;
        for other in named(&lock(&self.state).all, thief) {
            if other.valid_until_ms().is_ok() && other.state().fence < fence {
                other.lose("it was stolen");
            }
        }
    }

    pub fn requests(&self) -> Vec<LocalRequest> {
        let request = |(_, claim): &(_, Arc<Claim>)| {
            let is_held = match claim.phase() {
                Phase::Ended(_) => return None,
                phase => matches!(phase, Phase::Held { .. }),
            };
            Some(LocalRequest {
                name: claim.name.clone(),
                mode: claim.options.mode,
                is_held,
            })
        };
        lock(&self.state).all.iter().filter_map(request).collect()
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        for (_, claim) in state.all.iter() {
            match claim.phase() {
                Phase::Held { .. } => claim.lose("the client was closed"),
                _ => claim.enter(Phase::Ended(closed())),
            }
        }
    }

    fn front(&self, of: &Claim) -> Option<Arc<Claim>> {
        named(&lock(&self.state).line, of).next().cloned()
    }
}

impl State {
    fn remove(&mut self, claim: &Claim) {
        let key = key(claim);
        self.all.remove(&key);
        self.line.remove(&key);
    }
}

fn key(claim: &Claim) -> (String, u64) {
    (claim.name.clone(), claim.state().number)
}

/// The claims for the same name as `of`.
fn named<'a>(claims: &'a Claims, of: &'a Claim) -> impl Iterator<Item = &'a Arc<Claim>> {
    let rest = claims.iter_from(&(of.name.clone(), 0));
    rest.map_while(|((name, _), claim)| (*name == of.name).then_some(claim))
}

/// A Worker's request can end without dropping anything.
fn has_vanished(claim: &Claim, now_ms: u64) -> bool {
    match claim.phase() {
        Phase::Held { .. } => false,
        Phase::Ended(_) => true,
        _ => claim.state().expected_by_ms < now_ms,
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Cancelled, "the client is closed")
}
