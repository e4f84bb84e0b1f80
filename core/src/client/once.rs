//! Work that is done once, however many instances start it.
//!
//! The runner holds the name as any holder does. When it has finished, and before it lets go, it
//! takes a second lock, the *marker*, and leaves that to run out. Whoever gets the name later looks
//! for the marker first. So this needs nothing of a store but locks, and only the store's clock
//! says for how long the work counts as done.

use std::time::Duration;

use super::{Guard, Lease, Locks, Options};
use crate::limits::{LONGEST_KEEP_MS, SHORTEST_LEASE_MS};
use crate::{Error, ErrorKind, Result, millis};

/// In JavaScript no name can start with a dash.
pub const MARKER_PREFIX: &str = "-done:";
/// Time for the clean-up after an earlier try at the marker.
const MARKER_WAIT_MS: u64 = 1_000;
const RETRY_MS: u64 = 250;

impl Locks {
    /// Runs `work`, unless someone is running it under this name or finished it within `keep`.
    /// It then gives `None`. Work that fails leaves the name free for a later call.
    ///
    /// Given a [`wait`](Options::wait), it waits for the runner, takes over if that fails, and is
    /// [`Busy`](ErrorKind::Busy) if it is still running. A crash can repeat work that was partly done.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use fencepost::{Error, Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> fencepost::Result<()> {
    /// # let locks = Locks::new(Memory::new());
    /// let (day, send) = (Duration::from_secs(86_400), async |_| Ok::<_, Error>("sent"));
    /// assert_eq!(locks.once("report:may-4", day, Options::new(), send).await?, Some("sent"));
    /// assert_eq!(locks.once("report:may-4", day, Options::new(), send).await?, None);
    /// # Ok(()) }
    /// ```
    pub async fn once<T, E: From<Error>, Work: Future<Output = Result<T, E>>>(
        &self,
        name: &str,
        keep: Duration,
        options: Options,
        work: impl FnOnce(Lease) -> Work,
    ) -> Result<Option<T>, E> {
        let Some(guard) = self.acquire_unless_done(name, keep, options).await? else {
            return Ok(None);
        };
        let output = work(Lease::clone(&guard)).await;
        let marked = match output {
            Ok(_) => guard.mark_done(keep).await,
            Err(_) => Ok(()),
        };
        guard.conclude().await.and(marked)?;
        output.map(Some)
    }

    /// The first half of [`once`](Self::once).
    #[doc(hidden)]
    pub async fn acquire_unless_done(
        &self,
        name: &str,
        keep: Duration,
        options: Options,
    ) -> Result<Option<Guard>> {
        if !(SHORTEST_LEASE_MS..=LONGEST_KEEP_MS).contains(&millis(keep)) {
            return Err(Error::invalid(format!(
                "the time to keep must be from {SHORTEST_LEASE_MS} ms to 400 days, not {} ms",
                millis(keep)
            )));
        }
        let wait_ms = options.wait_ms.unwrap_or(0);
        let options = Options {
            wait_ms: Some(wait_ms),
            ..options.exclusive("once")?
        };
        let guard = match self.acquire(name, options).await {
            Err(error) if error.kind() == ErrorKind::Busy && wait_ms == 0 => return Ok(None),
            guard => guard?,
        };
        let is_done = self.is_done(name).await;
        if let Ok(false) = is_done {
            return Ok(Some(guard));
        }
        drop(guard.release().await);
        is_done.map(|_| None)
    }

    /// Whether work under this name has finished, and still counts as done.
    #[doc(hidden)]
    pub async fn is_done(&self, name: &str) -> Result<bool> {
        Ok(!self.inspect(&marker(name)).await?.holders.is_empty())
    }
}

impl Lease {
    /// The second half of [`Locks::once`]. It outlasts an outage of up to one lease.
    #[doc(hidden)]
    pub async fn mark_done(&self, keep: Duration) -> Result<()> {
        let claim = &self.claims[0];
        // The work is done even if its client has been closed meanwhile, so another one says so.
        let locks = Locks::with_store(claim.locks.store.clone());
        let locks = locks.with_runtime(claim.locks.runtime.clone());
        let options = Options {
            wait_ms: Some(MARKER_WAIT_MS),
            lease_ms: millis(keep),
            renew: false,
            is_marker: true,
            ..Options::new()
        };
        let (started_ms, mut failure) = (claim.now_ms(), None);
        loop {
            let error = match locks.acquire(marker(&claim.name), options).await {
                Ok(guard) => {
                    guard.abandon();
                    return Ok(());
                }
                // Unless it is that of a failed try, and about to be cleaned up, the marker is of
                // another runner that has finished too, after one of the two lost its lease.
                Err(error) if error.kind() == ErrorKind::Busy => match &failure {
                    Some(failure) => Error::clone(failure),
                    None => return Ok(()),
                },
                Err(error) => error,
            };
            let spent_ms = claim.now_ms() - started_ms;
            if spent_ms >= options.lease_ms {
                // A marker would have run out by now.
                return Ok(());
            } else if !error.is_transient() || spent_ms >= claim.options.lease_ms {
                return Err(error);
            }
            failure = Some(error);
            locks.runtime.sleep(RETRY_MS).await;
        }
    }
}

fn marker(name: &str) -> String {
    format!("{MARKER_PREFIX}{name}")
}
