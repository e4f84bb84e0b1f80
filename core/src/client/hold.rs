//! Keeping a granted name: renewal, loss and release.

use std::sync::Arc;

use super::claim::{Claim, Phase, surely_valid_until};
use crate::platform::BoxFuture;
use crate::queue::{LONG_TOMBSTONE_MS, SHORT_TOMBSTONE_MS};
use crate::runtime::first;
use crate::store::Bid;
use crate::{Error, Result};

const SLOWEST_RETRY_MS: u64 = 500;
const GONE: &str = "it expired, was stolen, or the store lost its data";

impl Claim {
    /// Renews in the background until the claim ends.
    pub fn start_renewing(self: &Arc<Self>) {
        let claim = self.clone();
        self.locks.runtime.spawn(Box::pin(async move {
            first(claim.ended(), claim.renew_until_lost()).await;
        }));
    }

    pub async fn renew_until_lost(&self) -> Error {
        let runtime = &self.locks.runtime;
        let due_with_ms_left = self.options.lease_ms * 2 / 3;
        loop {
            let left_ms = match self.valid_until_ms() {
                Ok(valid_until_ms) => valid_until_ms.saturating_sub(self.now_ms()),
                Err(loss) => return loss,
            };
            if left_ms > due_with_ms_left {
                runtime.sleep(left_ms - due_with_ms_left).await;
                continue;
            }
            // A slow call is not given up, since it may still succeed. A second one joins it.
            let second = async {
                runtime.sleep(left_ms / 2).await;
                self.prolong(self.options.lease_ms).await
            };
            let calls = Box::pin(first(self.prolong(self.options.lease_ms), second));
            if let Err(error) = self.locks.within(left_ms, calls).await {
                tracing::warn!(name = self.name, %error, "a renewal failed");
                runtime
                    .sleep((left_ms / 8).clamp(1, SLOWEST_RETRY_MS))
                    .await;
            }
        }
    }

    /// Makes the lease last at least `lease_ms` from now.
    pub fn prolong(&self, lease_ms: u64) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.valid_until_ms()?;
            let valid_until_ms = self.confirm(lease_ms).await?;
            let valid_until_ms = valid_until_ms.max(self.valid_until_ms()?);
            self.enter(Phase::Held { valid_until_ms });
            Ok(())
        })
    }

    /// Renews at the store, and tells until when the lock is then surely held.
    pub fn confirm(&self, lease_ms: u64) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            let (bid, fence) = (self.next_call(), self.state().fence);
            let bid = Bid { lease_ms, ..bid };
            let sent_ms = self.now_ms();
            if self.locks.store.renew(&self.name, &bid, fence).await? {
                return Ok(surely_valid_until(sent_ms, lease_ms));
            }
            self.lose(GONE);
            Err(self.loss(GONE))
        })
    }

    /// Waits until the lock can no longer be counted on.
    pub async fn lost(&self) -> Error {
        loop {
            let left_ms = match self.valid_until_ms() {
                Ok(valid_until_ms) => valid_until_ms.saturating_sub(self.now_ms()),
                Err(loss) => return loss,
            };
            self.locks.runtime.timeout(left_ms, self.ended()).await;
        }
    }

    /// Ends the claim in this client, and tells whether it was held up to now.
    pub fn withdraw(&self, cause: &str) -> Result<()> {
        let held = self.valid_until_ms().map(drop);
        self.lose(cause);
        self.locks.roster.leave(self);
        held
    }

    pub fn needs_release(&self) -> bool {
        let state = self.state();
        state.is_at_store || state.unanswered > 0
    }

    /// Leaves whatever the store keeps for this claim to its lease, or to another client.
    pub fn disown(&self) {
        let mut state = self.state();
        (state.is_at_store, state.unanswered) = (false, 0);
    }

    /// Gives up the grant or the place in the queue. It fails with "lost" if there was no grant.
    pub async fn release(&self) -> Result<()> {
        if !self.needs_release() {
            return Ok(());
        }
        let tombstone_ms = match self.state().unanswered {
            0 => SHORT_TOMBSTONE_MS,
            _ => LONG_TOMBSTONE_MS,
        };
        let send = |is_resend| -> BoxFuture<'_, Result<bool>> {
            Box::pin(async move {
                let bid = self.next_call();
                let released = self.locks.store.release(&self.name, &bid, tombstone_ms);
                // A resend finds nothing if the first send got through.
                Ok(released.await? || is_resend)
            })
        };
        let released = self.locks.resending(send).await;
        self.disown();
        self.locks.roster.announce_release(self);
        match released {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.loss(GONE)),
            Err(error) => {
                tracing::warn!(name = self.name, %error, "a release failed; the lease will run out");
                Err(error)
            }
        }
    }

    fn next_call(&self) -> Bid {
        let mut state = self.state();
        state.store_calls = state.store_calls.saturating_add(1);
        state.bid.clone()
    }
}
