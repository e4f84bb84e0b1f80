//! Five classic mistakes, made for real. Their commits have the version check taken out.

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, Statement};

use crate::observer::{Event, Step};
use crate::pipeline::{Attempt, Batch, Exclusion, Fault, versions};
use crate::settings::Strategy;
use crate::strategy::sessions::{RowLocks, session};
use crate::strategy::{LockStore, Locking, lock_names, try_to_delete};
use crate::value::{Error, Result};

const LONGEST_POLL_MS: u64 = 250;

pub(crate) struct Teaching(pub Locking);

impl Exclusion for Teaching {
    fn attempt<'a>(&'a self, batch: &'a mut Batch) -> BoxFuture<'a, Attempt> {
        Box::pin(async move {
            let sql = batch.pipeline.database.sql.clone();
            let sql = &Unguarded(&*sql);
            let attempt = match self.0.settings.strategy {
                _ if batch.keys.is_empty() => batch.attempt(sql).await,
                Strategy::Mutex => self.mutex(batch, sql).await,
                Strategy::EarlyUnlock => self.early_unlock(batch, sql).await,
                Strategy::ExpiredLease => self.expired_lease(batch, sql).await,
                Strategy::ShareLock => share_lock(batch).await,
                _ => batch.attempt(sql).await,
            };
            attempt.map_err(|fault| match fault {
                // A retry would hide it.
                Fault::Deadlock(error) => Fault::Outage(error),
                fault => fault,
            })
        })
    }

    fn longest_pause_ms(&self, conflicts: u32, attempt_ms: u64) -> Option<u64> {
        self.0.longest_pause_ms(conflicts, attempt_ms)
    }
}

impl Teaching {
    /// A lock that other processes cannot see. It calls no store.
    async fn mutex(&self, batch: &mut Batch, sql: &dyn Sql) -> Attempt {
        let guard = self.0.acquire(batch, LockStore::Process).await?;
        let (attempt, start_ms) = (batch.attempt(sql).await, batch.now_ms());
        drop(guard.release().await);
        batch.note(Event::Ended(Step::Release, start_ms));
        attempt
    }

    /// A correct lock inside the transaction, as when a locking method is wrapped in a transactional
    /// one. The next holder reads while this one has yet to finish and commit.
    async fn early_unlock(&self, batch: &mut Batch, sql: &dyn Sql) -> Attempt {
        let guard = self.0.acquire(batch, LockStore::DurableObject).await?;
        let commit = batch.decide(sql).await;
        self.0.release(batch, guard).await;
        finish_work(batch, self.0.settings.work_ms.div_ceil(2)).await;
        batch.commit(sql, commit?).await
    }

    /// The first Redis lock that everyone writes: `SET NX PX`, no renewal, and a bare `DEL`, which
    /// frees the lock of whoever came in after the lease ran out.
    async fn expired_lease(&self, batch: &mut Batch, sql: &dyn Sql) -> Attempt {
        let (redis, names) = (self.0.stores.redis()?, lock_names(batch).into_iter());
        let keys = Vec::from_iter(names.map(|name| format!("fencepost:expired-lease:{name}")));

        let start_ms = batch.now_ms();
        let taken = self.set_all(batch, &redis, &keys).await;
        batch.note(Event::Ended(Step::Wait, start_ms));
        taken?;
        let (attempt, start_ms) = (batch.attempt(sql).await, batch.now_ms());
        try_to_delete(&redis, &keys).await;
        batch.note(Event::Ended(Step::Release, start_ms));
        batch.note(Event::StoreCalls(1));
        attempt
    }

    async fn set_all(&self, batch: &Batch, redis: &Redis, keys: &[String]) -> Result<()> {
        let (runtime, settings) = (&batch.pipeline.runtime, self.0.settings);
        let lease_ms = settings.lease_ms.unwrap_or(settings.work_ms / 3).max(1);
        let lease = lease_ms.to_string();
        for key in keys {
            let mut poll_ms = lease_ms;
            loop {
                batch.note(Event::StoreCalls(1));
                let set = ["SET", key, "1", "NX", "PX", &lease];
                if !redis.command(&set).await?.is_null() {
                    break;
                }
                if batch.now_ms() >= batch.deadline_ms() {
                    return Err(Error::busy());
                }
                poll_ms = (poll_ms + poll_ms.div_ceil(2)).min(LONGEST_POLL_MS);
                runtime.sleep(runtime.between(1, poll_ms)).await;
            }
        }
        Ok(())
    }
}

/// Each holder's update waits for the other's shared lock.
async fn share_lock(batch: &mut Batch) -> Attempt {
    let session = session(batch)?;
    let clause = match session.dialect() {
        // MariaDB knows only the older spelling.
        Dialect::Mysql => "LOCK IN SHARE MODE",
        _ => "FOR SHARE",
    };
    let locks = RowLocks::take(&session, batch, clause).await?;
    let attempt = batch.attempt(&Unguarded(&locks)).await;
    locks.release(batch).await;
    attempt
}

/// The half of the work that is left when the lock is released.
async fn finish_work(batch: &Batch, work_ms: u64) {
    if work_ms > 0 {
        let start_ms = batch.now_ms();
        batch.pipeline.runtime.sleep(work_ms).await;
        batch.note(Event::Ended(Step::Work, start_ms));
    }
}

/// A database whose commits raise versions without checking them.
struct Unguarded<'a>(&'a dyn Sql);

impl Sql for Unguarded<'_> {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        let (guard, mut statements) = (versions::guard(self.dialect()), statements.to_vec());
        for Statement { sql, .. } in &mut statements {
            *sql = sql.replace(&guard, "version = key_versions.version + 1");
        }
        Box::pin(async move { self.0.batch(&statements).await })
    }
}
