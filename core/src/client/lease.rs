use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;

use super::Names;
use super::claim::Claim;
use super::renewal::prolong;
use crate::limits::{MOST_OPERATIONS, check_lease};
use crate::{Error, Mode, Result, millis};

/// What the work under a lock knows of it. Clones are cheap, and none of them releases the lock.
#[derive(Clone)]
pub struct Lease {
    /// Sorted by name, and never empty.
    pub(super) claims: Arc<[Arc<Claim>]>,
}

impl Lease {
    /// A number below 2^53 that is greater than that of every earlier grant of any of its names.
    /// A lock on several names counts as granted when its last name is. Redlock has none.
    pub fn fence(&self) -> Option<u64> {
        self.claims[0].fence()
    }

    /// Each name with the [`fence`](Self::fence), in sorted order.
    pub fn fences(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.claims
            .iter()
            .map(|claim| (&*claim.name, claim.fence()))
    }

    /// The names, in sorted order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.claims.iter().map(|claim| &*claim.name)
    }

    /// Who else may hold these names.
    pub fn mode(&self) -> Mode {
        self.claims[0].options.mode
    }

    /// Whether every name can still be counted on. Once false, it stays false.
    pub fn is_held(&self) -> bool {
        self.check().is_ok()
    }

    /// The same as [`is_held`](Self::is_held), with the reason.
    pub fn check(&self) -> Result<()> {
        let mut claims = self.claims.iter();
        claims.try_for_each(|claim| claim.valid_until_ms().map(drop))
    }

    /// For how long every name can be counted on, even if no renewal gets through.
    #[doc(hidden)]
    pub fn remaining(&self) -> Duration {
        let left_ms = self.claims.iter().map(|claim| claim.left_ms().unwrap_or(0));
        Duration::from_millis(left_ms.min().unwrap_or(0))
    }

    /// Waits until a name is lost or released. A lease that cannot be renewed counts as lost a
    /// little before the store would grant the lock to another.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use fencepost::{ErrorKind, Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// # let locks = Locks::new(Memory::new());
    /// # let long_job = std::future::pending::<()>;
    /// let brief = Options::new().lease(Duration::from_millis(200)).renew(false);
    /// let result = locks.with_lock("job", brief, |lease| async move {
    ///     tokio::select! {
    ///         () = long_job() => println!("done"),
    ///         reason = lease.lost() => println!("stopped: {reason}"),
    ///     }
    /// });
    /// assert_eq!(result.await.unwrap_err().kind(), ErrorKind::Lost);
    /// # }
    /// ```
    pub async fn lost(&self) -> Error {
        let losses = self.claims.iter().map(|claim| Box::pin(claim.lost()));
        select_all(losses).map(|(reason, ..)| reason).await
    }

    /// Makes the lease last at least this long from now. It never shortens or revives one.
    pub async fn extend(&self, lease: Duration) -> Result<()> {
        let lease_ms = millis(lease);
        check_lease(lease_ms)?;
        for claims in self.claims.chunks(MOST_OPERATIONS) {
            self.check()?;
            let renew = || prolong(claims, Some(lease_ms));
            claims[0].locks.resending(renew).await?;
        }
        Ok(())
    }

    /// Runs `work`, which needs `names` to itself, under this lease. Asking the client for them
    /// again would wait for this very lease. No call is made to the store.
    pub async fn reenter<Work: Future>(
        &self,
        names: impl Into<Names>,
        work: impl FnOnce(Lease) -> Work,
    ) -> Result<Work::Output> {
        self.reenter_as(names, Mode::Exclusive, work).await
    }

    /// The same for work that needs `names` only in `mode`. It fails with
    /// [`ErrorKind::Invalid`](crate::ErrorKind::Invalid) if this lease allows more holders.
    pub async fn reenter_as<Work: Future>(
        &self,
        names: impl Into<Names>,
        mode: Mode,
        work: impl FnOnce(Lease) -> Work,
    ) -> Result<Work::Output> {
        let inner = self.part(names.into())?;
        if self.mode().capacity() > mode.capacity() {
            return Err(Error::invalid(format!(
                "this lease shares \"{}\" with more holders than the mode of the re-entry allows",
                inner.claims[0].name
            )));
        }
        inner.check()?;
        let output = work(inner.clone()).await;
        inner.check().map(|()| output)
    }

    /// How many requests to the store this lease has taken so far, the wait included.
    pub fn store_calls(&self) -> u32 {
        let calls = self.claims.iter().map(|claim| claim.state().store_calls);
        calls.fold(0, u32::saturating_add)
    }

    fn part(&self, names: Names) -> Result<Self> {
        let claim_of = |name: String| {
            let claim = self.claims.iter().find(|claim| claim.name == name);
            let missing = || Error::invalid(format!("this lease does not cover \"{name}\""));
            claim.cloned().ok_or_else(missing)
        };
        let claims = names.checked()?.into_iter().map(claim_of);
        let claims = claims.collect::<Result<_>>()?;
        Ok(Self { claims })
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(self.fences()).finish()
    }
}
