//! Waiting, deadlines, renewal, loss and cancellation, written once for every store.

mod acquire;
mod claim;
mod guard;
mod handover;
mod leader;
mod lease;
mod names;
mod once;
mod options;
mod pacing;
mod release;
mod renewal;
mod roster;
mod throttle;
mod transaction;

use std::sync::Arc;

pub use self::guard::Guard;
use self::handover::Successors;
pub use self::lease::Lease;
pub use self::names::Names;
pub use self::options::Options;
use self::renewal::Schedule;
pub use self::roster::LocalRequest;
use self::roster::Roster;
use self::throttle::Throttle;
pub use self::transaction::Batch;
use crate::limits::check_name;
use crate::platform::BoxFuture;
use crate::store::{Status, Store};
use crate::{Error, Result, Runtime, runtime};

const LIST_TIMEOUT_MS: u64 = 60_000;

/// A lock client. Clones share their state, and tasks on one client exclude each other too.
#[derive(Clone)]
pub struct Locks {
    store: Arc<dyn Store>,
    roster: Arc<Roster>,
    runtime: Arc<dyn Runtime>,
    shared: Arc<Shared>,
    label: Arc<str>,
}

#[derive(Default)]
struct Shared {
    renewals: Arc<Schedule>,
    acquires: Throttle,
    releases: Throttle,
    successors: Successors,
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
            shared: Arc::default(),
            label: Arc::default(),
            store,
        }
    }

    /// The same client, with its timers and background tasks on another runtime.
    #[doc(hidden)]
    #[must_use]
    pub fn with_runtime(&self, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            runtime,
            ..self.clone()
        }
    }

    /// The same client, whose holders show this label to [`inspect`](Self::inspect) on a store with
    /// a queue. Like a name, it is up to 1,024 bytes with no control characters.
    #[must_use]
    pub fn labelled(&self, label: &str) -> Self {
        Self {
            label: label.into(),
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
        guard.conclude().await.map(|()| output)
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

    /// The store's view of a name: its holders in the order of their grants, and how many wait.
    pub async fn inspect(&self, name: &str) -> Result<Status> {
        check_name(name)?;
        let mut status = self.resending(|| self.store.inspect(name)).await?;
        // Stores give them nearly in order, and a sort would add kilobytes to the npm package.
        for holder in std::mem::take(&mut status.holders) {
            let place = status.holders.partition_point(|it| it.fence < holder.fence);
            status.holders.insert(place, holder);
        }
        Ok(status)
    }

    /// The names with this prefix that are held or waited for, sorted. `Fair`, `SqlLease`,
    /// `Memory` and the `Remote` of a server can tell; on other stores it is [`ErrorKind::Unsupported`].
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        if !prefix.is_empty() {
            check_name(prefix)?;
        }
        let names = self.store.list(prefix).ok_or_else(Error::cannot_list)?;
        let mut names = self.within(LIST_TIMEOUT_MS, names).await?;
        names.retain(|name| !name.starts_with(once::MARKER_PREFIX));
        Ok(names)
    }

    /// What this client holds and waits for, by name and then in call order.
    pub fn query(&self) -> Vec<LocalRequest> {
        self.roster.requests()
    }

    /// Cancels every wait, stops renewing, and refuses new requests. Holders are told that their
    /// lease is lost; each lock stays taken until its holder releases it or the lease runs out.
    pub fn close(&self) {
        self.roster.close();
    }

    /// The most requests that one try for one name takes.
    #[doc(hidden)]
    pub fn calls_per_attempt(&self) -> u32 {
        self.store.capabilities().calls_per_attempt()
    }

    /// Makes a call, and again after a passing failure.
    async fn resending<'a, T>(&self, call: impl Fn() -> BoxFuture<'a, Result<T>>) -> Result<T> {
        const SENDS: u32 = 3;
        const TIMEOUT_MS: u64 = 2_000;
        const PAUSE_MS: u64 = 25;
        let mut sends = 0;
        loop {
            let reply = self.within(TIMEOUT_MS, call()).await;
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
