//! Waiting for one name: ask, rest, and ask again, until a grant, the deadline or an outage.

use std::future::pending;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use futures_util::StreamExt;

use super::claim::{Claim, Phase, surely_valid_until};
use super::pacing::Pacing;
use crate::platform::BoxStream;
use crate::runtime::first;
use crate::store::{Attempt, Hint, Wakeup};
use crate::{Error, ErrorKind, Result};

/// How long a call may take. Even the shortest wait allows the store this long to answer.
const CALL_TIMEOUT_MS: u64 = 5_000;
/// How far past the deadline the last call may run.
const GRACE_MS: u64 = 1_000;
/// A store that has never answered is given up after this many failures.
const FIRST_CONTACT_TRIES: u32 = 3;
/// One that has answered is given this long to come back.
const OUTAGE_MS: u64 = 10_000;
/// How often a claim behind others looks whether they have vanished.
const LINE_CHECK_MS: u64 = 1_000;

/// Waits until `claim` is held, with at most `call_budget` calls to the store but at least one.
pub async fn acquire(claim: &Arc<Claim>, deadline_ms: u64, call_budget: u32) -> Result<()> {
    let locks = &claim.locks;
    let waking = locks.store.capabilities().waking;
    let owner = claim.state().bid.owner.clone();
    let mut wait = Wait {
        claim,
        deadline_ms,
        give_up_ms: deadline_ms,
        call_budget,
        pacing: Pacing::new(&*locks.runtime, waking, claim.options.lease_ms),
        wakeups: None,
        last_miss: None,
        failures: 0,
        failing_since_ms: 0,
    };
    wait.expect_life_within(0);
    locks.roster.join(claim);
    let granted = async {
        wait.for_turn().await?;
        claim.take_turn();
        wait.wakeups = locks.store.wakeups(&claim.name, &owner);
        wait.for_grant().await
    };
    let grant = first(async { Err(claim.ended().await) }, granted).await?;
    claim.state().fence = grant.fence;
    claim.enter(Phase::Held {
        valid_until_ms: grant.valid_until_ms,
    });
    if claim.options.steal {
        locks.roster.announce_theft(claim);
    }
    locks.roster.advance(claim);
    Ok(())
}

struct Grant {
    fence: Option<u64>,
    valid_until_ms: u64,
}

struct Wait<'a> {
    claim: &'a Claim,
    deadline_ms: u64,
    /// No failed call is repeated after this.
    give_up_ms: u64,
    call_budget: u32,
    pacing: Pacing<'a>,
    wakeups: Option<BoxStream<'static, Wakeup>>,
    /// The store's last "wait", and when the bid that it answered was sent.
    last_miss: Option<(u64, Hint)>,
    failures: u32,
    failing_since_ms: u64,
}

impl Wait<'_> {
    async fn for_turn(&mut self) -> Result<()> {
        let (claim, deadline_ms) = (self.claim, self.deadline_ms);
        let roster = &claim.locks.roster;
        // Order yields to the deadline if those ahead get no answer.
        let overtake_ms = deadline_ms.saturating_add(GRACE_MS);
        let verdict = || match claim.phase() {
            Phase::Lined { .. } if claim.now_ms() < deadline_ms => None,
            Phase::Lined { .. } if roster.is_known_busy(claim) => {
                Some(Err(busy(claim, deadline_ms)))
            }
            Phase::Lined { .. } if claim.now_ms() < overtake_ms => None,
            _ => Some(Ok(())),
        };
        loop {
            let check_ms = match deadline_ms.saturating_sub(claim.now_ms()) {
                0 => GRACE_MS,
                left_ms => left_ms.min(LINE_CHECK_MS),
            };
            self.expect_life_within(check_ms);
            let turn = claim.bell.until(verdict);
            match claim.locks.runtime.timeout(check_ms, turn).await {
                Some(verdict) => return verdict,
                None => roster.advance(claim),
            }
        }
    }

    async fn for_grant(&mut self) -> Result<Grant> {
        self.give_up_ms = self.deadline_ms.max(self.claim.now_ms() + CALL_TIMEOUT_MS);
        loop {
            let pause_ms = match self.ask().await? {
                Break(grant) => return Ok(grant),
                Continue(pause_ms) => pause_ms,
            };
            if let Some(grant) = self.rest(pause_ms).await {
                return Ok(grant);
            }
        }
    }

    /// One attempt. It gives the grant, or how long to rest before the next.
    async fn ask(&mut self) -> Result<ControlFlow<Grant, u64>> {
        let claim = self.claim;
        let sent_ms = claim.now_ms();
        let left_ms = self.deadline_ms.saturating_sub(sent_ms);
        let bid = {
            let mut state = claim.state();
            state.store_calls += 1;
            state.unanswered += 1;
            state.nudged = false;
            state.bid.round = state.bid.round.wrapping_add(1);
            // The last attempt takes the lock or leaves the queue, in one step.
            state.bid.enqueue = left_ms > 0 && state.store_calls < self.call_budget;
            state.bid.patience_ms = self.pacing.patience_ms().min(left_ms);
            state.bid.clone()
        };
        let grace_ms = if self.failures == 0 { GRACE_MS } else { 0 };
        let timeout_ms = self.give_up_ms.saturating_sub(sent_ms);
        let timeout_ms = timeout_ms.saturating_add(grace_ms).min(CALL_TIMEOUT_MS) + bid.patience_ms;
        self.expect_life_within(timeout_ms);
        let call = claim.locks.store.acquire(&claim.name, &bid);
        let reply = claim.locks.within(timeout_ms, call).await;
        self.note(&reply, bid.enqueue);

        let took_ms = claim.now_ms() - sent_ms;
        match reply {
            Ok(Attempt::Granted { fence, valid_ms }) => {
                let valid_until_ms = surely_valid_until(sent_ms, valid_ms);
                if valid_until_ms > claim.now_ms() {
                    return Ok(Break(Grant {
                        fence,
                        valid_until_ms,
                    }));
                }
                let cause = format!("the store took {took_ms} ms, which leaves none of the lease");
                self.failed(Error::outage(cause), sent_ms).map(Continue)
            }
            Ok(Attempt::Wait(_)) if !bid.enqueue => Err(busy(claim, self.deadline_ms)),
            Ok(Attempt::Wait(hint)) => {
                self.missed(sent_ms, hint);
                let pause_ms = self.pacing.after_miss(hint, took_ms, bid.patience_ms);
                Ok(Continue(pause_ms))
            }
            Err(error) => self.failed(error, sent_ms).map(Continue),
        }
    }

    /// Keeps track of what a release would have to undo.
    fn note(&self, reply: &Result<Attempt>, enqueued: bool) {
        let has_queue = self.claim.locks.store.capabilities().queue;
        let mut state = self.claim.state();
        match reply {
            Ok(Attempt::Granted { .. }) => state.is_at_store = true,
            Ok(Attempt::Wait(_)) => state.is_at_store = enqueued && has_queue,
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => return,
            Err(_) => {}
        }
        state.unanswered -= 1;
    }

    fn missed(&mut self, sent_ms: u64, hint: Hint) {
        self.failures = 0;
        if self.last_miss.replace((sent_ms, hint)).is_none() {
            self.claim.enter(Phase::Asking { answered: true });
            self.claim.locks.roster.advance(self.claim);
        }
    }

    /// How long to rest after a failure, if it is worth asking again.
    fn failed(&mut self, error: Error, sent_ms: u64) -> Result<u64> {
        if !error.is_transient() {
            return Err(error);
        }
        if self.failures == 0 {
            self.failing_since_ms = sent_ms;
        }
        self.failures += 1;
        let pause_ms = self.pacing.backoff_ms(self.failures + 2);
        let next_ms = self.claim.now_ms() + pause_ms;
        let may_return = self.last_miss.is_some()
            && next_ms < self.deadline_ms.min(self.failing_since_ms + OUTAGE_MS);
        let is_worth_it = (may_return || self.failures < FIRST_CONTACT_TRIES)
            && next_ms < self.give_up_ms
            && self.claim.state().store_calls < self.call_budget;
        // Whatever the store did is released or runs out, so the caller surely has no lock.
        let unavailable = || Error::new(ErrorKind::Unavailable, error.to_string());
        is_worth_it.then_some(pause_ms).ok_or_else(unavailable)
    }

    /// Rests until it is time to ask again, or the lock is handed over.
    async fn rest(&mut self, pause_ms: u64) -> Option<Grant> {
        let claim = self.claim;
        let mut until_ms = claim.now_ms() + pause_ms;
        if self.failures == 0 {
            until_ms = until_ms.min(self.deadline_ms);
        }
        self.expect_life_within(pause_ms);
        let mut has_heard_release = false;
        loop {
            let left_ms = until_ms.saturating_sub(claim.now_ms());
            if left_ms == 0 {
                return None;
            }
            let sooner_ms = match claim.locks.runtime.timeout(left_ms, self.news()).await {
                None => continue,
                Some(None) => return None,
                Some(Some(Wakeup::Granted {
                    fence,
                    expires_at_ms,
                })) => return self.handed_over(fence, expires_at_ms),
                Some(Some(Wakeup::Freed)) if has_heard_release => continue,
                Some(Some(Wakeup::Freed)) => {
                    has_heard_release = true;
                    self.pacing.after_release()
                }
                Some(Some(connection)) => {
                    claim.state().store_calls += 1;
                    self.pacing.is_deaf = connection == Wakeup::Deaf;
                    if self.pacing.is_deaf {
                        self.pacing.backoff_ms(4)
                    } else {
                        0
                    }
                }
            };
            until_ms = until_ms.min(claim.now_ms() + sooner_ms);
        }
    }

    /// The store's next wake-up, or `None` for a nudge by this client.
    async fn news(&mut self) -> Option<Wakeup> {
        let claim = self.claim;
        let pushed = async {
            if let Some(wakeups) = &mut self.wakeups
                && let Some(wakeup) = wakeups.next().await
            {
                return Some(wakeup);
            }
            self.wakeups = None;
            pending().await
        };
        let nudged = claim.bell.until(|| claim.state().nudged.then_some(None));
        first(pushed, nudged).await
    }

    /// Reads a pushed grant's expiry by the local clock. A doubtful one is left to the next ask.
    fn handed_over(&self, fence: u64, expires_at_ms: u64) -> Option<Grant> {
        let (sent_ms, hint) = self.last_miss?;
        let (lease_ms, now_ms) = (self.claim.options.lease_ms, self.claim.now_ms());
        let valid_ms = expires_at_ms.checked_sub(hint.store_now_ms?)?;
        // The store said "wait" after it had made this grant, so the grant is gone.
        if valid_ms < lease_ms {
            return None;
        }
        let valid_until_ms =
            surely_valid_until(sent_ms, valid_ms).min(surely_valid_until(now_ms, lease_ms));
        (valid_until_ms > now_ms + lease_ms / 2).then_some(Grant {
            fence: Some(fence),
            valid_until_ms,
        })
    }

    fn expect_life_within(&self, ms: u64) {
        self.claim.state().expected_by_ms = self.claim.now_ms() + ms + GRACE_MS;
    }
}

fn busy(claim: &Claim, deadline_ms: u64) -> Error {
    let name = &claim.name;
    let message = if claim.now_ms() < deadline_ms {
        format!("the lock \"{name}\" stayed busy until the call budget was spent")
    } else {
        format!("the lock \"{name}\" is busy")
    };
    Error::new(ErrorKind::Busy, message)
}
