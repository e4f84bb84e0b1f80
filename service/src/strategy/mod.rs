//! The strategies that run each write by itself, under a lock or none.

pub(crate) mod countdown;
mod leases;
pub(crate) mod sessions;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use fencepost::Locks;
use fencepost::platform::{BoxFuture, MaybeSend, MaybeSync};
use fencepost::redis::Redis;

use self::sessions::{under_named_locks, under_row_locks};
use crate::pipeline::{Attempt, Batch, Exclusion};
use crate::settings::{Settings, Strategy};
use crate::value::Result;

/// Two requests a lock, within the free plan's 50.
const MOST_KEYS_LOCKED_OUTRIGHT: usize = 20;
const MOST_CONTESTED_KEYS_LOCKED: usize = 8;
/// With nothing to order them, a crowd gets through only if its retries are spread wide. This many
/// of the longest pauses fit in a wait, so a longer wait serves a larger crowd.
const OPTIMISTIC_PAUSES_A_WAIT: u64 = 6;
/// Where others are kept away, a conflict is rare, and those behind wait for the pause.
const LONGEST_PAUSE_MS: u64 = 20;

/// What strategies use besides the database. Each is asked for only when it is needed.
pub trait Stores: MaybeSend + MaybeSync {
    /// A lock client on `store`.
    fn locks(&self, store: LockStore) -> Result<Locks>;

    /// The Redis of `redis-lua` and `expired-lease`.
    fn redis(&self) -> Result<Redis>;
}

/// Where a strategy keeps its locks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStore {
    /// Memory that every request of this process shares.
    Process,
    DurableObject,
    SqlLease,
    RedisSpin,
    RedisPubsub,
    RedisFair,
    Redlock,
}

/// Takes the locks of one write.
pub(crate) struct Locking {
    pub settings: Settings,
    pub stores: Arc<dyn Stores>,
    /// What its attempts have spent of the settings' `call_budget`.
    spent_calls: AtomicU32,
}

impl Locking {
    pub fn new(settings: Settings, stores: Arc<dyn Stores>) -> Self {
        Self {
            settings,
            stores,
            spent_calls: 0.into(),
        }
    }

    /// Takes the leases, and releases them only when the commit has ended.
    async fn under_leases(&self, batch: &mut Batch, store: LockStore) -> Attempt {
        let guard = self.acquire(batch, store).await?;
        let attempt = match self.settings.strategy {
            Strategy::RedisPessimistic => under_row_locks(batch).await,
            _ => unlocked(batch).await,
        };
        self.release(batch, guard).await;
        attempt
    }
}

impl Exclusion for Locking {
    fn attempt<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Attempt> {
        use Strategy::*;
        let store = match self.settings.strategy {
            _ if batch.keys.is_empty() => return unlocked(batch),
            Pessimistic => return under_row_locks(batch),
            NamedLock => return Box::pin(under_named_locks(batch)),
            SqlLease => LockStore::SqlLease,
            RedisSpin => LockStore::RedisSpin,
            RedisPubsub => LockStore::RedisPubsub,
            RedisFair | RedisPessimistic => LockStore::RedisFair,
            Redlock => LockStore::Redlock,
            DurableObject => LockStore::DurableObject,
            _ => return unlocked(batch),
        };
        Box::pin(self.under_leases(batch, store))
    }

    fn longest_pause_ms(&self, conflicts: u32, attempt_ms: u64) -> Option<u64> {
        let longest_ms = match self.settings.strategy {
            Strategy::Optimistic => self.settings.wait_ms / OPTIMISTIC_PAUSES_A_WAIT,
            _ if conflicts == 1 => 0,
            _ => LONGEST_PAUSE_MS,
        };
        // In units of what the attempt took, since that is how long it is open to others.
        Some(longest_ms.min(attempt_ms.max(1) << conflicts.min(16)))
    }
}

/// Boxed, so that the steps are compiled once however they are wrapped.
fn unlocked(batch: &mut Batch) -> BoxFuture<'_, Attempt> {
    let sql = batch.pipeline.database.sql.clone();
    Box::pin(async move { batch.attempt(&*sql).await })
}

/// The locks to take for a batch, in order. Each costs requests, and the commit guards every key
/// anyway. So of many keys it locks only those that others turn out to write, or else the first.
pub(crate) fn lock_names(batch: &Batch) -> Vec<String> {
    let (keys, most) = match batch.keys.len() {
        count @ ..=MOST_KEYS_LOCKED_OUTRIGHT => (&batch.keys, count),
        _ if batch.contested.is_empty() => (&batch.keys, 1),
        _ => (&batch.contested, MOST_CONTESTED_KEYS_LOCKED),
    };
    let names = keys.iter().map(|key| key.of(&batch.pipeline.tenant));
    names.take(most).collect()
}

/// If this fails, the keys run out by themselves.
pub(crate) async fn try_to_delete(redis: &Redis, keys: &[String]) {
    let delete = Vec::from_iter(["DEL"].into_iter().chain(keys.iter().map(String::as_str)));
    drop(redis.command(&delete).await);
}
