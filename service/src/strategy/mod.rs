//! How writes to the same key are kept apart. A strategy wraps the steps of a [`Round`].

mod catalogue;
mod countdown;
mod locks;
mod sessions;
mod teaching;

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;

pub use self::catalogue::{Needs, Strategy};
use self::locks::under_lock;
use self::sessions::{under_named_locks, under_row_locks};
use crate::pipeline::{Fault, Job, Report, Round, Run, settle};
use crate::{LockStore, Service, batch};

/// Boxed, so that the steps are compiled once however they are wrapped.
type Attempt<'a> = BoxFuture<'a, Result<(), Fault>>;

/// Runs `job` where its strategy runs jobs: in a batcher, or here.
pub(crate) async fn dispatch(service: &Service, job: Job) -> Report {
    match service.settings.strategy {
        Strategy::Batched if !job.claims.is_empty() => batch::ask(service, job).await,
        Strategy::RedisLua if !job.claims.is_empty() => countdown::ask(service, job).await,
        _ => {
            let mut run = Run::new(job, service.now_ms());
            settle(service, vec![&mut run], None).await;
            run.into_report()
        }
    }
}

/// Makes one attempt, with other writers kept out.
pub(crate) fn exclude<'a>(round: &'a mut Round<'_>) -> Attempt<'a> {
    use Strategy::*;
    if round.runs.iter().all(|run| run.keys.is_empty()) {
        return unlocked(round);
    }
    match round.service.settings.strategy {
        // A batcher runs one batch at a time.
        Optimistic | Batched | RedisLua | None => unlocked(round),
        Pessimistic => for_update(round),
        NamedLock => Box::pin(under_named_locks(round)),
        SqlLease => under_lock(round, LockStore::SqlLease, unlocked),
        RedisSpin => under_lock(round, LockStore::RedisSpin, unlocked),
        RedisPubsub => under_lock(round, LockStore::RedisPubsub, unlocked),
        RedisFair => under_lock(round, LockStore::RedisFair, unlocked),
        Redlock => under_lock(round, LockStore::Redlock, unlocked),
        RedisPessimistic => under_lock(round, LockStore::RedisFair, for_update),
        DurableObject => under_lock(round, LockStore::DurableObject, unlocked),
        Mutex => under_lock(round, LockStore::Process, unlocked),
        EarlyUnlock => Box::pin(teaching::early_unlock(round)),
        ExpiredLease => Box::pin(teaching::expired_lease(round)),
        // Each holder's update then waits for the other's shared lock.
        ShareLock => under_row_locks(round, "FOR SHARE"),
    }
}

fn unlocked<'a>(round: &'a mut Round<'_>) -> Attempt<'a> {
    Box::pin(async move { round.run(&*round.service.database.sql()).await })
}

fn for_update<'a>(round: &'a mut Round<'_>) -> Attempt<'a> {
    under_row_locks(round, "FOR UPDATE")
}

/// If this fails, the keys run out by themselves.
async fn try_to_delete(redis: &Redis, keys: &[String]) {
    let delete = Vec::from_iter(["DEL"].into_iter().chain(keys.iter().map(String::as_str)));
    drop(redis.command(&delete).await);
}

impl Round<'_> {
    /// The names of the locks to take, in order. Strategies that lock have one run at a time.
    fn lock_names(&self) -> Vec<String> {
        let claims = self.runs.iter().flat_map(|run| &run.job.claims);
        claims.map(|key| key.of(&self.service.tenant)).collect()
    }
}
