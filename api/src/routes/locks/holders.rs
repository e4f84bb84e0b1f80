//! For operators: who holds a lock, and ending their leases.

use std::sync::Arc;

use fencepost::limits::SHORTEST_LEASE_MS;
use fencepost::queue::{NamedOperation, Operation, Outcome};
use fencepost::store::{Bid, Holder, Status};
use fencepost_service::Code::OutcomeUnknown;
use fencepost_service::{Error, Result};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Lock, Mode, check_home};
use crate::route::Call;

/// Who holds a lock, and how many wait for it.
#[derive(Serialize, ToSchema)]
pub struct LockStatus {
    /// In the order of their grants. Empty if the lock is free.
    holders: Vec<LockHolder>,
    waiting: u32,
}

/// The holders whose leases were ended.
#[derive(Serialize, ToSchema)]
pub struct Unlocked {
    /// Empty if the lock was free.
    ended: Vec<LockHolder>,
}

/// One holder of a lock.
#[derive(Serialize, ToSchema)]
pub struct LockHolder {
    /// A permit of a semaphore counts as `shared`.
    #[schema(inline)]
    mode: Mode,
    /// The size of the semaphore, or null if it is none.
    #[schema(required)]
    permits: Option<u32>,
    fence: u64,
    /// What is left of its lease.
    expires_in_ms: u64,
    /// How long ago it was granted the lock.
    held_for_ms: u64,
    /// The `owner` that it gave, or null.
    #[schema(required)]
    label: Option<String>,
}

impl From<Status> for LockStatus {
    fn from(status: Status) -> Self {
        let mut holders = Vec::new();
        // They come nearly in order, and a sort would add kilobytes to the Worker.
        for holder in status.holders.into_iter().map(LockHolder::from) {
            let place = holders.partition_point(|it: &LockHolder| it.fence < holder.fence);
            holders.insert(place, holder);
        }
        let waiting = status.waiting.unwrap_or(0);
        Self { holders, waiting }
    }
}

/// A store with a queue leaves none of the numbers out.
impl From<Holder> for LockHolder {
    fn from(holder: Holder) -> Self {
        let (mode, permits) = match holder.mode {
            fencepost::Mode::Exclusive => (Mode::Exclusive, None),
            fencepost::Mode::Shared => (Mode::Shared, None),
            fencepost::Mode::Permits(permits) => (Mode::Shared, Some(permits)),
        };
        Self {
            mode,
            permits,
            fence: holder.fence.unwrap_or(0),
            expires_in_ms: holder.expires_in_ms.unwrap_or(0),
            held_for_ms: holder.held_for_ms.unwrap_or(0),
            label: holder.label,
        }
    }
}

pub async fn get(call: Arc<Call>, (): ()) -> Result<LockStatus> {
    inspect(&call).await.map(LockStatus::from)
}

/// It steals the lock and releases it, in one step. So the holders learn of it as of any theft, and
/// the next fence is greater than theirs.
pub async fn unlock(call: Arc<Call>, (): ()) -> Result<Unlocked> {
    let ended = LockStatus::from(inspect(&call).await?).holders;
    if ended.is_empty() {
        return Ok(Unlocked { ended });
    }
    let (Lock { queues, name }, owner) = (Lock::of(&call)?, call.scope.runtime.unique_id());
    let theft = Operation::Acquire(Bid {
        owner: owner.clone(),
        lease_ms: SHORTEST_LEASE_MS,
        capacity: 1,
        steal: true,
        ..Bid::default()
    });
    let steps = [theft, Operation::release(owner, 0)].map(|operation| NamedOperation {
        name: name.clone(),
        operation,
    });
    for outcome in queues.apply_each(steps.into()).await {
        outcome.map_err(|error| {
            let advice = "see who holds the lock before you send this again";
            Error::new(OutcomeUnknown, format!("{error}; {advice}"))
        })?;
    }
    Ok(Unlocked { ended })
}

pub async fn inspect(call: &Call) -> Result<Status> {
    let Lock { queues, name } = Lock::of(call)?;
    let Outcome::Status(status) = queues.apply(&name, Operation::Inspect).await? else {
        return Err(Error::unavailable("the lock store answered something else"));
    };
    if status.holders.is_empty() {
        check_home(call).await?;
    }
    Ok(status)
}
