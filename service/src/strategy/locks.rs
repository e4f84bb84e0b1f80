//! Locks that are kept outside the database's transactions.

use std::time::Duration;

use fencepost::{ErrorKind, Guard, Lease, Options};

use super::Attempt;
use crate::pipeline::Round;
use crate::{Code, Error, LockStore, Result, Step, Strategy};

/// Takes the lock, runs `inside`, and releases only when that has committed or rolled back.
pub(super) fn under_lock<'a, 'r>(
    round: &'a mut Round<'r>,
    store: LockStore,
    inside: for<'b> fn(&'b mut Round<'r>) -> Attempt<'b>,
) -> Attempt<'a> {
    Box::pin(async move {
        let guard = acquire(round, store).await?;
        let outcome = inside(round).await;
        release(round, guard).await;
        outcome
    })
}

pub(super) async fn acquire(round: &mut Round<'_>, store: LockStore) -> Result<Guard> {
    let (service, start_ms) = (round.service, round.service.now_ms());
    let wait = Duration::from_millis(round.deadline_ms().saturating_sub(start_ms));
    let mut options = Options::new().wait(wait);
    if let Some(lease_ms) = service.settings.lease_ms {
        options = options.lease(Duration::from_millis(lease_ms));
    }
    if let Some(calls) = service.settings.call_budget {
        options = options.call_budget(calls);
    }
    let locks = service.backends.locks(store)?;
    let guard = locks.acquire(round.lock_names(), options).await;
    round.mark(Step::Wait, start_ms);
    guard.map_err(|error| match error.kind() {
        ErrorKind::Busy if service.now_ms() < round.deadline_ms() => Error::new(
            Code::Busy,
            "other writes kept the same keys busy until waiting had spent its share of \
             SUBREQUEST_LIMIT; nothing was written",
        ),
        _ => error.into(),
    })
}

pub(super) async fn release(round: &mut Round<'_>, guard: Guard) {
    let (lease, start_ms) = (Lease::clone(&guard), round.service.now_ms());
    // A lease that was lost changes nothing now: the commit has been judged by its versions.
    drop(guard.release().await);
    round.mark(Step::Release, start_ms);
    if round.service.settings.strategy != Strategy::Mutex {
        round.count_store_calls(lease.store_calls());
    }
}
