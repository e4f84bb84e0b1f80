//! Waiting, deadlines, renewal, loss and cancellation, written once for every store.

mod acquire;
mod claim;
mod guard;
mod handover;
mod hold;
mod lease;
mod names;
mod options;
mod pacing;
mod roster;

use std::sync::Arc;

pub use self::guard::Guard;
pub use self::lease::Lease;
pub use self::names::Names;
pub use self::options::{Mode, Options};
pub use self::roster::LocalRequest;
use self::roster::Roster;
use crate::limits::check_name;
use crate::platform::BoxFuture;
use crate::store::{Status, Store};
use crate::{Error, ErrorKind, Result, Runtime, runtime};

/// A lock client. Clones share their state, and tasks on one client exclude each other too.
#[derive(Clone)]
pub struct Locks {
    store: Arc<dyn Store>,
    roster: Arc<Roster>,
    runtime: Arc<dyn Runtime>,
}

impl Locks {
    /// A client of `store`.
    pub fn new(store: impl Store + 'static) -> Self {
        Self::with_store(Arc::new(store))
    }

    /// A client of a store that is chosen at run time, or has other clients too.
    pub fn with_store(store: Arc<dyn Store>) -> Self {
        Self {
            roster: Arc::new(Roster::new(store.capabilities())),
            runtime: runtime::system(),
            store,
        }
    }

    /// The same client, with its timers and background tasks on another runtime.
    #[must_use]
    pub fn with_runtime(&self, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            runtime,
            ..self.clone()
        }
    }

    /// Runs `work` under the lock, and releases it when `work` has ended.
    ///
    /// If the lease is lost meanwhile, [`Lease::lost`] tells the work, which is never cut short.
    /// The result is then [`ErrorKind::Lost`]. A release that cannot reach the store is no error,
    /// since the work was protected and the lease runs out by itself.
    ///
    /// ```
    /// # use fencepost::{Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> fencepost::Result<()> {
    /// # let locks = Locks::new(Memory::new());
    /// let accounts = ["account:bo", "account:al"];
    /// let transfer = |lease: fencepost::Lease| async move { lease.fences().count() };
    /// assert_eq!(locks.with_lock(accounts, Options::new(), transfer).await?, 2);
    /// # Ok(()) }
    /// ```
    pub async fn with_lock<Work: Future>(
        &self,
        names: impl Into<Names>,
        options: Options,
        work: impl FnOnce(Lease) -> Work,
    ) -> Result<Work::Output> {
        let guard = self.acquire(names, options).await?;
        let output = work(Lease::clone(&guard)).await;
        match guard.release().await {
            Err(error) if error.kind() == ErrorKind::Lost => Err(error),
            _ => Ok(output),
        }
    }

    /// Takes all of `names` or none. Dropping the future cancels the wait and leaves the queue.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use fencepost::{ErrorKind, Locks, Options, store::Memory};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> fencepost::Result<()> {
    /// # let locks = Locks::new(Memory::new());
    /// let try_once = Options::new().wait(Duration::ZERO);
    /// let guard = locks.acquire("nightly-report", try_once).await?;
    /// let second = locks.acquire("nightly-report", try_once).await;
    /// assert_eq!(second.unwrap_err().kind(), ErrorKind::Busy);
    /// guard.release().await?;
    /// # Ok(()) }
    /// ```
    pub fn acquire(
        &self,
        names: impl Into<Names>,
        options: Options,
    ) -> BoxFuture<'static, Result<Guard>> {
        Guard::acquire(self.clone(), names.into(), options)
    }

    /// The store's view of a name: its holders, and how many wait.
    pub async fn inspect(&self, name: &str) -> Result<Status> {
        check_name(name)?;
        self.resending(|_| self.store.inspect(name)).await
    }

    /// What this client holds and waits for, by name and then in call order.
    pub fn query(&self) -> Vec<LocalRequest> {
        self.roster.requests()
    }

    /// Cancels every wait, stops renewing, and refuses new requests. Holders are told that their
    /// lease is lost; each lock stays taken until its holder releases it or the lease runs out.
    pub fn close(&self) {
        self.roster.close();
        self.store.close();
    }

    /// Makes a call, and again after a passing failure. `call` is told whether it is a resend.
    async fn resending<'a, T>(&self, call: impl Fn(bool) -> BoxFuture<'a, Result<T>>) -> Result<T> {
        const SENDS: u32 = 3;
        const TIMEOUT_MS: u64 = 2_000;
        const PAUSE_MS: u64 = 25;
        let mut sends = 0;
        loop {
            let reply = self.within(TIMEOUT_MS, call(sends > 0)).await;
            sends += 1;
            match reply {
                Err(error) if error.is_transient() && sends < SENDS => {
                    self.runtime.sleep(PAUSE_MS << sends).await;
                }
                reply => return reply,
            }
        }
    }

    async fn within<T>(&self, timeout_ms: u64, call: BoxFuture<'_, Result<T>>) -> Result<T> {
        let reply = self.runtime.timeout(timeout_ms, call).await;
        reply.unwrap_or_else(|| Err(Error::unanswered(timeout_ms)))
    }
}
