//! `/v1/locks`, in the database's table of leases.
//!
//! The API holds a waiter's request until its turn has come, and a table tells nobody. So the wait is
//! here: a hand-off that this server sees wakes the waiter at once, and polls find those of others.

use std::sync::Arc;
use std::time::Duration;

use fencepost::platform::BoxFuture;
use fencepost::queue::{NamedOperation, Operation, Outcome};
use fencepost::sql::Sql;
use fencepost::store::{Attempt, Bid, QueueHost, SqlLease, Waking};
use fencepost::{Error, ErrorKind, Result};
use fencepost_api::LockQueues;
use fencepost_service::LockHome;
use futures_util::StreamExt;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// Between two polls, for the waiter itself and for each that is ahead of it.
const POLL_MS: u64 = 100;

pub struct DatabaseLocks {
    table: SqlLease,
    stopping: CancellationToken,
}

impl DatabaseLocks {
    pub fn new(sql: Arc<dyn Sql>, stopping: CancellationToken) -> Self {
        let table = SqlLease::new(sql);
        Self { table, stopping }
    }

    async fn wait(&self, name: &str, bid: Bid) -> Result<Outcome> {
        let mut handoffs = (self.table.handoffs(&bid.owner)).expect("the table has local waiters");
        let after = |ms| Instant::now() + Duration::from_millis(ms);
        let (received, patient_until) = (Instant::now(), after(bid.patience_ms));
        while !self.stopping.is_cancelled() {
            let waited_ms = received.elapsed().as_millis() as u64;
            let outcome = (self.table.apply(name, Operation::Acquire(bid.clone()))).await?;
            let hint = match outcome {
                Outcome::Attempt(Attempt::Wait(hint)) if !hint.is_full && !hint.was_robbed => hint,
                // The caller counts from when it sent the bid, and not from this attempt.
                Outcome::Attempt(Attempt::Granted { fence, valid_ms }) => {
                    let valid_ms = valid_ms + waited_ms;
                    return Ok(Outcome::Attempt(Attempt::Granted { fence, valid_ms }));
                }
                _ => return Ok(outcome),
            };
            let poll_ms = POLL_MS * (u64::from(hint.ahead.unwrap_or(0)) + 1);
            let poll_at = after(poll_ms.min(hint.expires_in_ms.unwrap_or(u64::MAX)));
            tokio::select! {
                _ = handoffs.next() => {}
                () = self.stopping.cancelled() => {}
                () = sleep_until(poll_at.min(patient_until)) => if poll_at >= patient_until {
                    return Ok(outcome);
                }
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "the server is stopping"))
    }
}

impl QueueHost for DatabaseLocks {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        match operation {
            Operation::Acquire(bid) if bid.enqueue && bid.patience_ms > 0 => {
                Box::pin(self.wait(name, bid))
            }
            _ => self.table.apply(name, operation),
        }
    }

    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        self.table.apply_each(batch)
    }

    fn names_in_use<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        self.table.names_in_use(prefix)
    }
}

impl LockQueues for DatabaseLocks {
    fn home(&self) -> LockHome {
        LockHome::Database
    }

    fn release_grant<'a>(
        &'a self,
        name: &'a str,
        owner: String,
        fence: u64,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.table.release_grant(name, owner, fence))
    }
}
