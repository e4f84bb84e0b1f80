//! Two classic mistakes, made for real. Their commits check no version.

use fencepost::redis::Redis;

use super::locks::{acquire, release};
use crate::pipeline::{Fault, Round};
use crate::{Error, LockStore, Result, Step};

const LONGEST_POLL_MS: u64 = 250;

/// A correct lock inside the transaction, as when a locking method is wrapped in a transactional
/// one. The next holder reads while this one has yet to finish and commit.
pub(super) async fn early_unlock(round: &mut Round<'_>) -> Result<(), Fault> {
    let (sql, work_ms) = (round.service.database.sql(), round.service.settings.work_ms);
    let guard = acquire(round, LockStore::DurableObject).await?;
    let draft = round.decide(&*sql).await;
    if let Ok(draft) = &draft {
        round.work(draft, work_ms / 2).await;
    }
    release(round, guard).await;
    let draft = draft?;
    round.work(&draft, work_ms.div_ceil(2)).await;
    round.commit(&*sql, draft).await
}

/// The first Redis lock that everyone writes: `SET NX PX`, no renewal, and a bare `DEL`, which
/// frees the lock of whoever came in after the lease ran out.
pub(super) async fn expired_lease(round: &mut Round<'_>) -> Result<(), Fault> {
    let service = round.service;
    let redis = service.backends.redis()?;
    let names = round.lock_names().into_iter();
    let keys = Vec::from_iter(names.map(|name| format!("fencepost:expired-lease:{name}")));

    let start_ms = service.now_ms();
    let taken = set_all(round, &redis, &keys).await;
    round.mark(Step::Wait, start_ms);
    taken?;
    let outcome = round.run(&*service.database.sql()).await;

    let start_ms = service.now_ms();
    super::try_to_delete(&redis, &keys).await;
    round.mark(Step::Release, start_ms);
    round.count_store_calls(1);
    outcome
}

async fn set_all(round: &mut Round<'_>, redis: &Redis, keys: &[String]) -> Result<()> {
    let (service, settings) = (round.service, round.service.settings);
    let lease_ms = settings.lease_ms.unwrap_or(settings.work_ms / 3).max(1);
    let lease = lease_ms.to_string();
    for key in keys {
        let mut poll_ms = lease_ms;
        loop {
            round.count_store_calls(1);
            let set = ["SET", key, "1", "NX", "PX", &lease];
            if !redis.command(&set).await?.is_null() {
                break;
            }
            if service.now_ms() >= round.deadline_ms() {
                return Err(Error::busy());
            }
            poll_ms = (poll_ms + poll_ms.div_ceil(2)).min(LONGEST_POLL_MS);
            let pause_ms = service.runtime.between(1, poll_ms);
            service.runtime.sleep(pause_ms).await;
        }
    }
    Ok(())
}
