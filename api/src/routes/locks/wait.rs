//! Waiting for a lock on a caller's behalf.
//!
//! The request itself polls the lock's queue. So a waiter shows life exactly as long as its request
//! lives, and keeps its place when its store is reset under it.

use fencepost::queue::{LONG_TOMBSTONE_MS, OVERDUE_MS, Operation, Outcome};
use fencepost::runtime::first;
use fencepost::store::{Attempt, Bid};
use fencepost_service::Code::{LockBusy, OutcomeUnknown};
use fencepost_service::{Error, Result};
use sha2::{Digest, Sha256};

use super::Lock;
use crate::route::Call;

/// Short enough not to be overdue in the queue.
const LONGEST_POLL_MS: u64 = 3_000;
const MOST_FAILURES_IN_A_ROW: u32 = 3;
const RETRY_MS: u64 = 100;

/// Waits until the bid is granted, or its caller hangs up. One that `may_come_back` keeps its place.
/// It gives the fence, and the time until which the lease lasts at least.
pub async fn for_grant(
    call: &Call,
    bid: &mut Bid,
    wait_ms: u64,
    may_come_back: bool,
) -> Result<(u64, u64)> {
    let lock = Lock::of(call)?;
    let hang_up = async {
        call.scope.connection.closed().await;
        Err(Error::new(OutcomeUnknown, "the caller hung up"))
    };
    let outcome = first(hang_up, poll(call, &lock, bid, wait_ms)).await;
    // Nobody else knows this owner, so a grant to it would only block.
    if !may_come_back && (outcome.as_ref()).is_err_and(|error| error.code == OutcomeUnknown) {
        let leave = Operation::release(bid.owner.clone(), LONG_TOMBSTONE_MS);
        drop(lock.step(leave).await);
    }
    outcome
}

async fn poll(call: &Call, lock: &Lock, bid: &mut Bid, wait_ms: u64) -> Result<(u64, u64)> {
    let runtime = &call.scope.runtime;
    let deadline_ms = runtime.now_ms() + wait_ms;
    let poll_ms = (bid.lease_ms / 3).clamp(OVERDUE_MS / 2, LONGEST_POLL_MS);
    let mut failures = 0;
    loop {
        let sent_ms = runtime.now_ms();
        bid.patience_ms = deadline_ms.saturating_sub(sent_ms).min(poll_ms);
        // The last step either takes the lock or leaves the queue.
        bid.enqueue = bid.patience_ms > 0;
        let refusal = match lock.step(Operation::Acquire(bid.clone())).await {
            Ok(Outcome::Attempt(Attempt::Granted {
                fence: Some(fence),
                valid_ms,
            })) => return Ok((fence, sent_ms + valid_ms)),
            Ok(Outcome::Attempt(Attempt::Wait(hint))) if hint.is_full => {
                "the lock has as many waiters as it takes".into()
            }
            // The queue ignores that owner for as long as its lease would have lasted, and a key
            // always gives the same one. Each resend of the key finds the same successor.
            Ok(Outcome::Attempt(Attempt::Wait(hint))) if hint.was_robbed => {
                bid.owner = format!("{:.32x}", Sha256::digest(&bid.owner));
                continue;
            }
            Ok(_) if bid.enqueue => {
                failures = 0;
                continue;
            }
            Ok(_) => format!("others held the lock for the whole wait of {wait_ms} ms"),
            Err(error) => {
                failures += 1;
                if error.code != OutcomeUnknown || failures == MOST_FAILURES_IN_A_ROW {
                    return Err(error);
                }
                runtime.sleep(RETRY_MS << failures).await;
                continue;
            }
        };
        return Err(Error::new(LockBusy, refusal));
    }
}
