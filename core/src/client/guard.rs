use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tracing::Instrument;

use super::acquire::{GRACE_MS, acquire};
use super::claim::Claim;
use super::renewal::worse;
use super::{Lease, Locks, Names, Options};
use crate::limits::check_label;
use crate::platform::BoxFuture;
use crate::runtime::first;
use crate::{ErrorKind, Result};

/// A held lock. Dropping it releases the lock in the background;
/// [`release`](Self::release) waits for that, and tells whether the lock was held to the end.
#[must_use = "dropping the guard releases the lock"]
pub struct Guard(Arc<ReleaseOnDrop>);

/// Shared by a guard and its releases, so that it acts only when the last of them has gone.
struct ReleaseOnDrop(Lease);

type Steps<'a> = FuturesUnordered<BoxFuture<'a, Result<()>>>;

impl Guard {
    pub(super) fn new(claims: Arc<[Arc<Claim>]>) -> Self {
        let lease_id = claims[0].state().bid.owner.clone();
        for claim in claims.iter() {
            claim.state().lease_id = lease_id.clone();
        }
        Self(Arc::new(ReleaseOnDrop(Lease { claims })))
    }

    pub(super) fn acquire(
        locks: Locks,
        names: Names,
        options: Options,
    ) -> BoxFuture<'static, Result<Self>> {
        let span = tracing::debug_span!("lock.acquire", ?names, ?options);
        let acquired = async move {
            let names = names.checked()?;
            options.check(locks.store.capabilities())?;
            check_label(&locks.label)?;
            let wait_ms = options.wait_ms.unwrap_or(u64::MAX);
            let since_ms = (options.waiting_since_ms).unwrap_or_else(|| locks.runtime.now_ms());
            let deadline_ms = since_ms.saturating_add(wait_ms);
            // The guard exists before anything is sent, so that dropping this future cleans up.
            let guard = Self::new(Claim::for_each(&locks, names, options));
            if let Err(error) = guard.take_each(deadline_ms).await {
                // A caller who tries again should not meet its own names. But a store that is in
                // trouble is not waited for: dropping the guard goes on with the release.
                let is_answering = |claim: &Arc<Claim>| claim.state().unanswered_acquires == 0;
                if error.kind() == ErrorKind::Busy && guard.claims.iter().all(is_answering) {
                    locks.runtime.timeout(GRACE_MS, guard.release()).await;
                }
                return Err(error);
            }
            guard.unite_fences();
            guard.start_renewing();
            tracing::debug!(
                fence = guard.fence(),
                calls = guard.store_calls(),
                "granted"
            );
            Ok(guard)
        };
        Box::pin(acquired.instrument(span))
    }

    async fn take_each(&self, deadline_ms: u64) -> Result<()> {
        // Without background renewal, the first names are renewed only until the last is granted.
        let mut kept = Steps::new();
        for (taken, claim) in self.claims.iter().enumerate() {
            let later_names = (self.claims.len() - taken - 1) as u32;
            let later_calls = later_names * claim.locks.calls_per_attempt();
            let spoken_for = self.store_calls().saturating_add(later_calls);
            let call_budget = claim.options.call_budget.saturating_sub(spoken_for);
            let earlier_lost = async {
                match kept.next().await {
                    Some(loss) => loss,
                    None => std::future::pending().await,
                }
            };
            first(earlier_lost, acquire(claim, deadline_ms, call_budget)).await?;
            if later_names > 0 {
                kept.push(Box::pin(claim.renew_until_lost().map(Err)));
            }
        }
        Ok(())
    }

    /// Makes the greatest of the names' fences that of them all.
    fn unite_fences(&self) {
        let fences = self.claims.iter().map(|claim| claim.state().fence);
        let greatest = fences.fold(None, Option::max);
        for claim in self.claims.iter() {
            let mut state = claim.state();
            state.used_fence = greatest.filter(|_| greatest > state.fence);
        }
    }

    pub(super) fn start_renewing(&self) {
        let renewed = self.claims.iter().filter(|claim| claim.options.renew);
        renewed.for_each(Claim::start_renewing);
    }

    /// Releases the lock. It fails with [`ErrorKind::Lost`] if the lock was not held to the end.
    /// After any other error the lock may still be taken, and this can be called again.
    pub fn release(&self) -> BoxFuture<'static, Result<()>> {
        let span = tracing::debug_span!("lock.release", lease = ?self);
        let (held, shared) = (self.withdraw("it was released"), self.0.clone());
        let released = async move { held.and(release_each(&shared.0.claims).await) };
        Box::pin(released.instrument(span))
    }

    /// Releases the lock after work, and fails only if it was lost. If the store cannot be reached
    /// the work was still protected, and the lease runs out by itself.
    pub(super) async fn conclude(self) -> Result<()> {
        match self.release().await {
            Err(error) if error.kind() == ErrorKind::Lost => Err(error),
            _ => Ok(()),
        }
    }

    /// Leaves the lock taken, to its lease or to another client.
    pub(super) fn abandon(self) {
        self.claims.iter().for_each(|claim| claim.disown());
        drop(self.withdraw("it was detached"));
    }
}

impl Lease {
    pub(super) fn withdraw(&self, cause: &str) -> Result<()> {
        let mut held = Ok(());
        for claim in self.claims.iter() {
            held = held.and(claim.withdraw(cause));
        }
        held
    }
}

fn release_each(claims: &[Arc<Claim>]) -> BoxFuture<'_, Result<()>> {
    match claims {
        [claim] => Box::pin(claim.release()),
        _ => Box::pin(all(claims
            .iter()
            .map(|claim| Box::pin(claim.release()) as _)
            .collect())),
    }
}

/// Runs steps at once, each to its end, and gives the worst outcome.
pub(super) async fn all(mut steps: Steps<'_>) -> Result<()> {
    let mut worst = Ok(());
    while let Some(outcome) = steps.next().await {
        worst = worse(worst, outcome);
    }
    worst
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.0.0
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Lease::fmt(self, formatter)
    }
}

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        drop(self.0.withdraw("its guard was dropped"));
        if self.0.claims.iter().any(|claim| claim.needs_release()) {
            let claims = self.0.claims.clone();
            let cleanup = async move { drop(release_each(&claims).await) };
            self.0.claims[0].locks.runtime.spawn(Box::pin(cleanup));
        }
    }
}
