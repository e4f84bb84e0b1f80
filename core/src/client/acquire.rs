//! Waiting for one name: ask, rest, and ask again, until a grant, the deadline or an outage.

use std::future::pending;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};

use super::claim::{Claim, Phase, surely_valid_until};
use super::pacing::Pacing;
use crate::limits::MOST_WAITERS;
use crate::platform::{BoxFuture, BoxStream};
use crate::runtime::first;
use crate::store::{Attempt, Bid, Hint, Wakeup};
use crate::{Error, ErrorKind, Result};

/// How long a call may take, if the wait allows it. The one try of a wait of zero always may.
const CALL_TIMEOUT_MS: u64 = 5_000;
/// However short the wait, the store is given this long to answer.
const SHORTEST_PATIENCE_MS: u64 = 1_000;
/// How far past the deadline the last call may run.
pub const GRACE_MS: u64 = 500;
/// A store that has never answered is given up after this many failures.
const FIRST_CONTACT_TRIES: u32 = 3;
/// One that has answered is given this long to come back.
const OUTAGE_MS: u64 = 10_000;
/// How often a claim behind others looks whether they have vanished.
const LINE_CHECK_MS: u64 = 1_000;

/// Waits until `claim` is held, with at most `call_budget` calls to the store but at least one.
pub async fn acquire(claim: &Arc<Claim>, deadline_ms: u64, call_budget: u32) -> Result<()> {
    let locks = &claim.locks;
    let store = locks.store.capabilities();
    let owner = {
        let mut state = claim.state();
        (state.deadline_ms, state.call_budget) = (deadline_ms, call_budget);
        state.bid.owner.clone()
    };
    let listen = || locks.store.wakeups(&claim.name, &owner);
    let started_ms = claim.now_ms();
    let mut wait = Wait {
        claim,
        deadline_ms,
        started_ms,
        give_up_ms: (deadline_ms.saturating_add(GRACE_MS)).max(started_ms + SHORTEST_PATIENCE_MS),
        pacing: Pacing::new(&*locks.runtime, store.waking, claim.options.lease_ms),
        // In a queue, another claim may send the first bid before this one's turn.
        wakeups: store.queue.then(listen).flatten(),
        last_miss: None,
        failures: 0,
        failing_since_ms: 0,
    };
    wait.expect_life_within(0);
    locks.roster.join(claim);
    let granted = async {
        if matches!(claim.phase(), Phase::Lined) {
            wait.for_turn().await?;
            claim.take_turn();
        }
        wait.wakeups = wait.wakeups.take().or_else(listen);
        wait.for_grant().await
    };
    first(claim.ended().map(Err), granted).await?;
    if claim.options.steal {
        locks.roster.announce_theft(claim);
    }
    locks.roster.advance(claim);
    Ok(())
}

struct Wait<'a> {
    claim: &'a Claim,
    deadline_ms: u64,
    started_ms: u64,
    /// No call is waited for, or repeated, after this.
    give_up_ms: u64,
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
        let overtake_ms = deadline_ms.max(self.started_ms + SHORTEST_PATIENCE_MS);
        let verdict = || match claim.phase() {
            Phase::Lined if claim.now_ms() < deadline_ms => None,
            Phase::Lined if roster.is_known_busy(claim) => Some(Err(busy(claim, deadline_ms))),
            Phase::Lined if claim.now_ms() < overtake_ms => None,
            _ => Some(Ok(())),
        };
        loop {
            let now_ms = claim.now_ms();
            let next_ms = if now_ms < deadline_ms {
                deadline_ms
            } else {
                overtake_ms
            };
            let check_ms = next_ms.saturating_sub(now_ms).min(LINE_CHECK_MS);
            self.expect_life_within(check_ms);
            let turn = claim.notify.until(verdict);
            match claim.locks.runtime.timeout(check_ms, turn).await {
                Some(verdict) => return verdict,
                None => roster.advance(claim),
            }
        }
    }

    async fn for_grant(&mut self) -> Result<()> {
        while let Continue(pause_ms) = self.ask().await? {
            if self.rest(pause_ms).await.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// One attempt. Unless it wins the lock, it gives how long to rest before the next.
    async fn ask(&mut self) -> Result<ControlFlow<(), u64>> {
        let claim = self.claim;
        let carried = claim.state().carried.take();
        let (sent_ms, reply) = match carried {
            Some((sent_ms, attempt)) => (sent_ms, Ok(attempt)),
            None => self.send().await?,
        };
        let Bid {
            enqueue,
            patience_ms,
            ..
        } = claim.state().bid;
        self.note(&reply, enqueue);

        let now_ms = claim.now_ms();
        let took_ms = now_ms - sent_ms;
        match reply {
            Ok(Attempt::Granted { fence, valid_ms }) => {
                let valid_until_ms = surely_valid_until(sent_ms, valid_ms);
                if valid_until_ms > now_ms {
                    claim.hold(fence, valid_until_ms);
                    return Ok(Break(()));
                }
                let cause = format!("the store took {took_ms} ms, which leaves none of the lease");
                self.failed(Error::outage(cause), sent_ms).map(Continue)
            }
            Ok(Attempt::Wait(hint)) if hint.is_full => {
                let name = &claim.name;
                let message = format!("the lock \"{name}\" has {MOST_WAITERS} waiters already");
                Err(Error::new(ErrorKind::Busy, message))
            }
            Ok(Attempt::Wait(_)) if !enqueue => Err(busy(claim, self.deadline_ms)),
            Ok(Attempt::Wait(hint)) => {
                self.missed(sent_ms, hint);
                let pause_ms = self.pacing.after_miss(hint, took_ms, patience_ms);
                Ok(Continue(pause_ms))
            }
            Err(error) => self.failed(error, sent_ms).map(Continue),
        }
    }

    /// Sends a bid, and gives the time at which it did with the reply.
    async fn send(&mut self) -> Result<(u64, Result<Attempt>)> {
        let (claim, locks) = (self.claim, &self.claim.locks);
        let is_try = claim.options.wait_ms == Some(0);
        let patience_ms = self.pacing.patience_ms();
        // A long poll would keep its turn from the others for as long as it lasts.
        let _permit = match patience_ms {
            0 => {
                let until_ms = if is_try { u64::MAX } else { self.deadline_ms };
                locks.shared.acquires.enter(&*locks.runtime, until_ms).await
            }
            _ => None,
        };
        let sent_ms = claim.now_ms();
        if is_try && self.failures == 0 {
            self.give_up_ms = sent_ms + CALL_TIMEOUT_MS;
        }
        let bid = claim.next_bid(&mut claim.state(), patience_ms);
        let timeout_ms = self.give_up_ms.saturating_sub(sent_ms);
        let timeout_ms = timeout_ms.clamp(GRACE_MS, CALL_TIMEOUT_MS + bid.patience_ms);
        self.expect_life_within(timeout_ms);
        let call = match locks.roster.followers(claim) {
            followers if followers.is_empty() => locks.store.acquire(&claim.name, &bid),
            followers => carry(claim, bid.clone(), followers),
        };
        let is_last = self.deadline_ms <= sent_ms + GRACE_MS;
        match locks.runtime.timeout(timeout_ms, call).await {
            Some(reply) => Ok((sent_ms, reply)),
            // A store that has said "wait" all along is only too slow to say it once more.
            None if is_last && self.failures == 0 && self.last_miss.is_some() => {
                Err(busy(claim, self.deadline_ms))
            }
            None => Ok((sent_ms, Err(Error::unanswered(timeout_ms)))),
        }
    }

    /// Keeps track of what was spent, and of what a release would have to undo.
    fn note(&self, reply: &Result<Attempt>, enqueued: bool) {
        let store = self.claim.locks.store.capabilities();
        let mut state = self.claim.state();
        let (is_at_store, clean_up_calls) = match reply {
            Ok(Attempt::Granted { .. }) => (true, 0),
            Ok(Attempt::Wait(hint)) => {
                let has_place = enqueued && store.queue && !hint.is_full;
                (has_place, hint.clean_up_calls)
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => return,
            Err(_) => return state.unanswered_acquires -= 1,
        };
        state.is_at_store = is_at_store;
        state.unanswered_acquires -= 1;
        state.store_calls -= store.calls_per_attempt() - store.nodes - clean_up_calls;
    }

    fn missed(&mut self, sent_ms: u64, hint: Hint) {
        self.failures = 0;
        if self.last_miss.replace((sent_ms, hint)).is_none() {
            self.claim.enter(Phase::Asking { answered: true });
            self.claim.locks.roster.announce_miss(self.claim);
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
            && self.claim.can_afford_more(&self.claim.state());
        // Whatever the store did is released or runs out, so the caller surely has no lock.
        let unavailable = || Error::outage(error.to_string());
        is_worth_it.then_some(pause_ms).ok_or_else(unavailable)
    }

    /// Rests until it is time to ask again, or the lock is handed over, which ends the wait.
    async fn rest(&mut self, pause_ms: u64) -> ControlFlow<()> {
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
                return Continue(());
            }
            let sooner_ms = match claim.locks.runtime.timeout(left_ms, self.news()).await {
                None => continue,
                Some(None) => return Continue(()),
                Some(Some(Wakeup::Granted {
                    fence,
                    expires_at_ms,
                })) => {
                    let Some(valid_until_ms) = self.handed_over_until(expires_at_ms) else {
                        return Continue(());
                    };
                    claim.hold(Some(fence), valid_until_ms);
                    return Break(());
                }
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
        let nudged = claim.notify.until(|| claim.state().nudged.then_some(None));
        first(pushed, nudged).await
    }

    /// Reads a pushed grant's expiry by the local clock. A doubtful one is left to the next ask.
    fn handed_over_until(&self, expires_at_ms: u64) -> Option<u64> {
        let (sent_ms, hint) = self.last_miss?;
        let (lease_ms, now_ms) = (self.claim.options.lease_ms, self.claim.now_ms());
        let valid_ms = expires_at_ms.checked_sub(hint.store_now_ms?)?;
        // Either the store has said "wait" since, so the grant is gone, or it is only an offer.
        if valid_ms < lease_ms {
            return None;
        }
        let valid_until_ms =
            surely_valid_until(sent_ms, valid_ms).min(surely_valid_until(now_ms, lease_ms));
        (valid_until_ms > now_ms + lease_ms / 2).then_some(valid_until_ms)
    }

    fn expect_life_within(&self, ms: u64) {
        if self.claim.locks.runtime.is_request_scoped() {
            self.claim.state().expected_by_ms = self.claim.now_ms() + ms + LINE_CHECK_MS;
        }
    }
}

/// Sends `bid` together with the first bids of the claims that are lined up behind it, so that they
/// keep their order without a round trip each. Each finds its answer when its turn comes.
fn carry(
    claim: &Claim,
    bid: Bid,
    followers: Vec<(Arc<Claim>, Bid)>,
) -> BoxFuture<'_, Result<Attempt>> {
    Box::pin(async move {
        let (sent_ms, mut bids) = (claim.now_ms(), vec![bid]);
        bids.extend(followers.iter().map(|(_, bid)| bid.clone()));
        let mut replies = claim.locks.store.acquire_each(&claim.name, &bids).await;
        let own = replies.remove(0);
        for ((follower, _), reply) in followers.iter().zip(replies) {
            let mut state = follower.state();
            if let (Phase::Lined, Ok(attempt)) = (&state.phase, reply) {
                state.carried = Some((sent_ms, attempt));
            }
        }
        own
    })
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
