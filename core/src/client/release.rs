//! Giving up a grant, or a place in the queue.

use super::claim::{Claim, GONE};
use crate::platform::BoxFuture;
use crate::queue::{LONG_TOMBSTONE_MS, SHORT_TOMBSTONE_MS};
use crate::store::Release;
use crate::{ErrorKind, Result};

impl Claim {
    /// Ends the claim in this client, and tells whether it was held up to the first such call.
    pub fn withdraw(&self, cause: &str) -> Result<()> {
        if let Some(verdict) = &self.state().verdict {
            return verdict.clone();
        }
        let held = self.valid_until_ms().map(drop);
        self.state().verdict = Some(held.clone());
        self.lose(cause);
        self.locks.roster.leave(self);
        held
    }

    pub fn needs_release(&self) -> bool {
        let state = self.state();
        state.is_at_store || state.unanswered_acquires > 0
    }

    /// Leaves whatever the store keeps for this claim to its lease, or to another client.
    pub fn disown(&self) {
        let mut state = self.state();
        (state.is_at_store, state.unanswered_acquires) = (false, 0);
    }

    /// It fails with "lost" if there was no grant. After any other failure it can be called again.
    pub async fn release(&self) -> Result<()> {
        if !self.needs_release() {
            return Ok(());
        }
        let locks = &self.locks;
        let _permit = locks.shared.releases.enter(&*locks.runtime, u64::MAX).await;
        let was_held = locks.resending(|| self.send_release()).await;
        let was_held = was_held.inspect_err(|error| {
            tracing::warn!(name = self.name, %error, "a release failed");
        })?;
        self.disown();
        locks.roster.announce_release(self);
        if !was_held {
            self.state().verdict = Some(Err(self.loss(GONE)));
            return Err(self.loss(GONE));
        }
        Ok(())
    }

    fn send_release(&self) -> BoxFuture<'_, Result<bool>> {
        self.count_call();
        let mut state = self.state();
        let release = Release {
            tombstone_ms: match state.unanswered_acquires {
                0 => SHORT_TOMBSTONE_MS,
                _ => LONG_TOMBSTONE_MS,
            },
            is_resend: state.possible_releases > 0,
            used_fence: state.used_fence.unwrap_or(0),
        };
        state.possible_releases += 1;
        let bid = state.bid.clone();
        Box::pin(async move {
            let reply = self.locks.store.release(&self.name, &bid, release).await;
            if matches!(&reply, Err(error) if error.kind() != ErrorKind::OutcomeUnknown) {
                self.state().possible_releases -= 1;
            }
            reply
        })
    }
}
