//! One client's claims, which reach the store in call order.
//!
//! A claim may ask once those before it have their place in the store's queue. On a store without
//! a queue it waits until they have the lock, so a client has one poller for each name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::Mode;
use super::claim::{Claim, Phase};
use crate::platform::lock;
use crate::store::Capabilities;
use crate::{Error, ErrorKind};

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
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    by_name: BTreeMap<String, Vec<Arc<Claim>>>,
    closed: bool,
}

impl Roster {
    pub fn new(store: Capabilities) -> Self {
        Self {
            store_has_queue: store.queue,
            lines: Mutex::default(),
        }
    }

    pub fn join(&self, claim: &Arc<Claim>) {
        let mut lines = lock(&self.lines);
        if lines.closed {
            return claim.enter(Phase::Ended(closed()));
        }
        let line = lines.by_name.entry(claim.name.clone()).or_default();
        line.push(claim.clone());
        drop(lines);
        self.advance(claim);
    }

    pub fn leave(&self, claim: &Claim) {
        self.with_line(claim, |line| line.retain(|c| !std::ptr::eq(&**c, claim)));
        self.advance(claim);
    }

    /// Lets the next claim in the line of `claim` ask, if its turn has come.
    pub fn advance(&self, claim: &Claim) {
        let now_ms = claim.now_ms();
        self.with_line(claim, |line| {
            if claim.locks.runtime.is_request_scoped() {
                // One that was only held up must not wait for a turn in a line that it has left.
                let silent = line.extract_if(.., |other| has_vanished(other, now_ms));
                silent.for_each(|other| other.take_turn());
            }
            let mut is_taken = false;
            for other in line {
                match other.phase() {
                    Phase::Lined { .. } if !is_taken => {
                        other.take_turn();
                        is_taken = true;
                    }
                    // It is waiting only to learn whether the lock is busy.
                    Phase::Lined { deadline_ms } if deadline_ms <= now_ms => other.bell.ring(),
                    Phase::Asking { answered } => is_taken |= !(answered && self.store_has_queue),
                    _ => {}
                }
            }
        });
    }

    /// Whether a claim that blocks the line has been told to wait.
    pub fn is_known_busy(&self, claim: &Claim) -> bool {
        let waits = |other: &Arc<Claim>| matches!(other.phase(), Phase::Asking { answered: true });
        !self.store_has_queue && self.with_line(claim, |line| line.iter().any(waits)) == Some(true)
    }

    /// Without a queue nobody is handed the lock, so the next in line is told to ask.
    pub fn announce_release(&self, claim: &Claim) {
        if self.store_has_queue {
            return;
        }
        self.with_line(claim, |line| {
            let asks = |other: &&Arc<Claim>| matches!(other.phase(), Phase::Asking { .. });
            if let Some(next) = line.iter().find(asks) {
                next.state().nudged = true;
                next.bell.ring();
            }
        });
    }

    /// Spares this client's own holders the wait for their next renewal.
    pub fn announce_theft(&self, thief: &Claim) {
        let fence = thief.state().fence;
        self.with_line(thief, |line| {
            for other in line {
                if other.valid_until_ms().is_ok() && other.state().fence < fence {
                    other.lose("it was stolen");
                }
            }
        });
    }

    pub fn requests(&self) -> Vec<LocalRequest> {
        let lines = lock(&self.lines);
        let claims = lines.by_name.values().flatten();
        let request = |claim: &Arc<Claim>| {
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
        claims.filter_map(request).collect()
    }

    pub fn close(&self) {
        let mut lines = lock(&self.lines);
        lines.closed = true;
        for claim in lines.by_name.values().flatten() {
            match claim.phase() {
                Phase::Held { .. } => claim.lose("the client was closed"),
                _ => claim.enter(Phase::Ended(closed())),
            }
        }
    }

    fn with_line<T>(&self, of: &Claim, act: impl FnOnce(&mut Vec<Arc<Claim>>) -> T) -> Option<T> {
        let mut lines = lock(&self.lines);
        let line = lines.by_name.get_mut(&of.name)?;
        let output = act(line);
        if line.is_empty() {
            lines.by_name.remove(&of.name);
        }
        Some(output)
    }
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
