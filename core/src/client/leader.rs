//! One leader among many candidates.

use super::{Guard, Lease, Locks, Options};
use crate::{ErrorKind, Result};

/// After an outage the candidates come back spread over this time.
const RETRY_MS: (u64, u64) = (100, 500);

impl Locks {
    /// Waits for the name and runs `work`, which should end when [`Lease::lost`] does. It stands
    /// again after a loss or an outage, and ends when `work` ends while it leads. To withdraw,
    /// drop the future.
    ///
    /// ```
    /// # use fencepost::{Lease, Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> fencepost::Result<()> {
    /// # let (locks, schedule_jobs) = (Locks::new(Memory::new()), async || {});
    /// let term = |lease: Lease| async move {
    ///     tokio::select! {
    ///         () = schedule_jobs() => {}
    ///         _ = lease.lost() => {}
    ///     }
    /// };
    /// locks.lead("scheduler", Options::new(), term).await
    /// # }
    /// ```
    pub async fn lead<Work: Future>(
        &self,
        name: &str,
        options: Options,
        mut work: impl FnMut(Lease) -> Work,
    ) -> Result<Work::Output> {
        loop {
            let guard = self.stand(name, options).await?;
            let output = work(Lease::clone(&guard)).await;
            if guard.conclude().await.is_ok() {
                return Ok(output);
            }
        }
    }

    /// Takes the name, through any outage. What will not pass, such as a wrong token, is an error.
    #[doc(hidden)]
    pub async fn stand(&self, name: &str, options: Options) -> Result<Guard> {
        let options = options.exclusive("lead")?;
        loop {
            match self.acquire(name, options).await {
                Err(error) if error.kind() == ErrorKind::Unavailable && error.is_transient() => {
                    tracing::warn!(name, %error, "a candidate cannot reach the store");
                }
                outcome => return outcome,
            }
            let pause_ms = self.runtime.between(RETRY_MS.0, RETRY_MS.1);
            self.runtime.sleep(pause_ms).await;
        }
    }
}
