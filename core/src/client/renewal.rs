//! Keeping leases alive, many in one request.
//!
//! Each held name has a task that sleeps until its renewal is due. The first to wake sends its own
//! together with all that are nearly due, and the others then find theirs done. No task counts on
//! another: if a renewal has no answer when half of what was left has passed, it is due again.

use std::sync::{Arc, Mutex};

use super::claim::{Claim, GONE, Phase, State, surely_valid_until};
use crate::limits::MOST_OPERATIONS;
use crate::platform::{BoxFuture, lock};
use crate::runtime::first;
use crate::sorted_map::SortedMap;
use crate::{Error, ErrorKind, Result};

const SLOWEST_RETRY_MS: u64 = 500;

/// Claims by the time from which their renewal may be sent, and then by their number.
#[derive(Default)]
pub struct Schedule(Mutex<SortedMap<(u64, u64), Arc<Claim>>>);

impl Schedule {
    fn set(&self, claim: &Arc<Claim>, from_ms: Option<u64>) {
        let mut claims = lock(&self.0);
        let mut state = claim.state();
        if let Some(old_ms) = std::mem::replace(&mut state.scheduled_ms, from_ms) {
            claims.remove(&(old_ms, state.number));
        }
        if let Some(from_ms) = from_ms {
            claims.get_or_insert((from_ms, state.number), claim.clone());
        }
    }

    fn take_ready(&self, now_ms: u64) -> Vec<Arc<Claim>> {
        let (mut claims, mut ready) = (lock(&self.0), Vec::new());
        while ready.len() < MOST_OPERATIONS
            && let Some(key) = { claims.iter().next().map(|(key, _)| *key) }
            && key.0 <= now_ms
            && let Some(claim) = claims.remove(&key)
        {
            if let Ok(left_ms) = claim.left_ms() {
                claim.state().retry_ms = now_ms + left_ms.div_ceil(2);
                ready.push(claim);
            }
        }
        ready
    }
}

/// Takes its claim off the schedule when the renewing ends, in whatever way.
struct Scheduled<'a>(&'a Arc<Claim>);

impl Drop for Scheduled<'_> {
    fn drop(&mut self) {
        self.0.schedule.set(self.0, None);
    }
}

impl Claim {
    /// Renews in the background until the claim ends, or has been held for as long as it may be.
    pub fn start_renewing(self: &Arc<Self>) {
        let claim = self.clone();
        let task = async move {
            let renewing = claim.renew_until_lost();
            match claim.options.max_hold_ms {
                Some(ms) => drop(claim.locks.runtime.timeout(ms, renewing).await),
                None => drop(renewing.await),
            }
        };
        self.locks.runtime.spawn(Box::pin(task));
    }

    pub fn renew_until_lost(self: &Arc<Self>) -> BoxFuture<'_, Error> {
        Box::pin(async move {
            let _scheduled = Scheduled(self);
            loop {
                let due_ms = match self.valid_until_ms() {
                    Ok(valid_until_ms) => self.renewal_due_ms(&self.state(), valid_until_ms),
                    Err(loss) => return loss,
                };
                let pause_ms = due_ms.saturating_sub(self.now_ms());
                let early_ms = (self.options.lease_ms / 12).min(pause_ms / 2);
                self.schedule.set(self, Some(due_ms - early_ms));
                if pause_ms == 0 {
                    self.send_ready();
                    continue;
                }
                let has_moved = || {
                    let state = self.state();
                    let stands = matches!(state.phase, Phase::Held { valid_until_ms }
                        if self.renewal_due_ms(&state, valid_until_ms) == due_ms);
                    (!stands).then_some(())
                };
                let moved = self.notify.until(has_moved);
                self.locks.runtime.timeout(pause_ms, moved).await;
            }
        })
    }

    fn renewal_due_ms(&self, state: &State, valid_until_ms: u64) -> u64 {
        let due_ms = valid_until_ms.saturating_sub(self.options.lease_ms * 2 / 3);
        due_ms.max(state.retry_ms)
    }

    /// In a task of its own, so that this claim's release does not cancel the others' renewals.
    fn send_ready(&self) {
        let claims = self.schedule.take_ready(self.now_ms());
        if claims.is_empty() {
            return;
        }
        self.locks.runtime.spawn(Box::pin(async move {
            let left_ms = claims.iter().filter_map(|claim| claim.left_ms().ok());
            let timeout_ms = left_ms.fold(0, u64::max);
            let all_ended = async {
                for claim in &claims {
                    claim.ended().await;
                }
                Ok(())
            };
            let renewed = Box::pin(first(prolong(&claims, None), all_ended));
            match claims[0].locks.within(timeout_ms, renewed).await {
                Err(error) if error.kind() != ErrorKind::Lost => {
                    tracing::warn!(name = claims[0].name, %error, "a renewal failed");
                }
                _ => {}
            }
        }));
    }

    fn note_renewal(&self, held: Result<bool>, sent_ms: u64, lease_ms: u64) -> Result<()> {
        let valid_until_ms = self.valid_until_ms()?;
        match held {
            Ok(true) => {
                self.state().retry_ms = 0;
                let valid_until_ms = valid_until_ms.max(surely_valid_until(sent_ms, lease_ms));
                self.enter(Phase::Held { valid_until_ms });
                Ok(())
            }
            Ok(false) => {
                self.lose(GONE);
                Err(self.loss(GONE))
            }
            Err(error) => {
                let pause_ms = (self.left_ms()? / 8).clamp(1, SLOWEST_RETRY_MS);
                self.state().retry_ms = self.now_ms() + pause_ms;
                self.notify.notify_waiters();
                Err(error)
            }
        }
    }
}

/// Makes each lease last at least `lease_ms` from now, or its usual length, in one request.
pub fn prolong(claims: &[Arc<Claim>], lease_ms: Option<u64>) -> BoxFuture<'_, Result<()>> {
    Box::pin(async move {
        let renewals = Vec::from_iter(claims.iter().map(|claim| claim.renewal(lease_ms)));
        claims[0].count_call();
        let sent_ms = claims[0].now_ms();
        let replies = claims[0].locks.store.renew(&renewals).await;
        let mut outcome = Ok(());
        for ((claim, renewal), held) in claims.iter().zip(&renewals).zip(replies) {
            outcome = worse(outcome, claim.note_renewal(held, sent_ms, renewal.lease_ms));
        }
        outcome
    })
}

/// A loss outranks any other failure.
pub fn worse(first: Result<()>, second: Result<()>) -> Result<()> {
    match &first {
        Err(error) if error.kind() == ErrorKind::Lost || second.is_ok() => first,
        _ => second,
    }
}
