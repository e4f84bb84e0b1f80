use std::ops::Deref;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tracing::Instrument;

use super::acquire::acquire;
use super::claim::Claim;
use super::{Lease, Locks, Names, Options};
use crate::platform::BoxFuture;
use crate::runtime::first;
use crate::{ErrorKind, Result};

/// A held lock. Dropping it releases the lock in the background;
/// [`release`](Self::release) waits for that, and tells whether the lock was held to the end.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct Guard(pub(super) Lease);

impl Guard {
    pub(super) fn acquire(
        locks: Locks,
        names: Names,
        options: Options,
    ) -> BoxFuture<'static, Result<Self>> {
        let span = tracing::debug_span!("lock.acquire", ?names, ?options);
        let acquired = async move {
            let names = names.checked()?;
            options.check(locks.store.capabilities())?;
            let deadline_ms = locks.runtime.now_ms().saturating_add(options.wait_ms);
            let claim = |name| Claim::new(&locks, name, options, deadline_ms);
            let claims = names.into_iter().map(claim).collect();
            // The guard exists before anything is sent, so that dropping this future cleans up.
            let guard = Self(Lease { claims });
            match guard.take_each(deadline_ms).await {
                Ok(()) => {
                    tracing::debug!(
                        fence = guard.fence(),
                        calls = guard.store_calls(),
                        "granted"
                    );
                    Ok(guard)
                }
                Err(error) => {
                    // When the store is in trouble, the caller is not kept waiting for it again.
                    if error.kind() == ErrorKind::Busy {
                        drop(guard.release().await);
                    }
                    Err(error)
                }
            }
        };
        Box::pin(acquired.instrument(span))
    }

    async fn take_each(&self, deadline_ms: u64) -> Result<()> {
        // Without background renewal, the first names are renewed only until the last is granted.
        let mut kept = FuturesUnordered::new();
        for (taken, claim) in self.claims.iter().enumerate() {
            let later_names = (self.claims.len() - taken - 1) as u32;
            let spoken_for = self.store_calls().saturating_add(later_names);
            let call_budget = claim.options.call_budget.saturating_sub(spoken_for);
            let earlier_lost = async {
                match kept.next().await {
                    Some(loss) => Err(loss),
                    None => std::future::pending().await,
                }
            };
            first(earlier_lost, acquire(claim, deadline_ms, call_budget)).await?;
            kept.push(first(claim.ended(), claim.renew_until_lost()));
        }
        self.keep_renewed();
        Ok(())
    }

    pub(super) fn keep_renewed(&self) {
        let renewed = self.claims.iter().filter(|claim| claim.options.renew);
        renewed.for_each(Claim::start_renewing);
    }

    /// Releases the lock. It fails with [`ErrorKind::Lost`] if the lock was not held to the end,
    /// and with the store's error if it is left to run out.
    pub fn release(self) -> BoxFuture<'static, Result<()>> {
        let span = tracing::debug_span!("lock.release", lease = ?self.0);
        let held = self.withdraw("it was released");
        let released = async move { held.and(release_each(&self.claims).await) };
        Box::pin(released.instrument(span))
    }

    pub(super) fn withdraw(&self, cause: &str) -> Result<()> {
        let mut held = Ok(());
        for claim in self.claims.iter() {
            held = held.and(claim.withdraw(cause));
        }
        held
    }
}

async fn release_each(claims: &[Arc<Claim>]) -> Result<()> {
    let mut releases = FuturesUnordered::new();
    for claim in claims {
        releases.push(claim.release());
    }
    let mut worst = Ok(());
    while let Some(outcome) = releases.next().await {
        if worst.is_ok() || outcome.as_ref().is_err_and(|e| e.kind() == ErrorKind::Lost) {
            worst = outcome;
        }
    }
    worst
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.0
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        drop(self.withdraw("its guard was dropped"));
        if self.claims.iter().any(|claim| claim.needs_release()) {
            let claims = self.claims.clone();
            let cleanup = async move { drop(release_each(&claims).await) };
            self.claims[0].locks.runtime.spawn(Box::pin(cleanup));
        }
    }
}
