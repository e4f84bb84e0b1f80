//! Fenced locks for any language, kept in Durable Objects.

use std::pin::pin;

use fencepost::limits::{LONGEST_LEASE_MS, MOST_PERMITS, SHORTEST_LEASE_MS};
use fencepost::queue::{LONG_TOMBSTONE_MS, Operation, Outcome};
use fencepost::store::{Attempt, Bid};
use fencepost_service::Code::{LeaseLost, LockBusy, OutcomeUnknown};
use fencepost_service::limits::DEFAULT_WAIT_MS;
use fencepost_service::{Error, Id, Result, Ticket, Time, Whole};
use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::route::Body;
use super::{Access, Call, Group, Route};
use crate::host;
use crate::objects::lock::Message;

const DEFAULT_LEASE_MS: u64 = 10_000;

type LeaseMs = Whole<{ SHORTEST_LEASE_MS as i64 }, { LONGEST_LEASE_MS as i64 }>;
type WaitMs = Whole<0, 60_000>;
type Permits = Whole<1, { MOST_PERMITS as i64 }>;

pub fn routes() -> Group {
    let routes = [
        Route::new("POST /v1/locks/{name}/acquire", "acquireLock", acquire)
            .about(
                "Take a lock. Waiters are served in order of arrival. These names never block \
                 stock, seats or accounts.",
            )
            .refuses(&[LockBusy, OutcomeUnknown]),
        Route::new("POST /v1/locks/{name}/renew", "renewLock", renew)
            .about("Make a lease last longer. One that has ended cannot be brought back.")
            .refuses(&[LeaseLost, OutcomeUnknown]),
        Route::new("POST /v1/locks/{name}/release", "releaseLock", release)
            .about("Give a lock up. `lease_lost` means that the lease had already ended.")
            .refuses(&[LeaseLost, OutcomeUnknown]),
        Route::new("POST /v1/locks/{name}/queue", "stepLockQueue", step)
            .about("Run one step of the queue protocol. It is for Fencepost's own clients.")
            .refuses(&[OutcomeUnknown]),
    ];
    Group {
        name: "Locks",
        routes: routes.map(|route| route.access(Access::Locks)).into(),
    }
}

/// Asks for a lock.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AcquireLock {
    /// Makes a resend safe: a second request of one owner gets the lease of the first.
    owner: Option<Id>,
    /// 10,000 unless given.
    #[schema(inline)]
    lease_ms: Option<LeaseMs>,
    /// 10,000 unless given. With 0, it tries once.
    #[schema(inline)]
    wait_ms: Option<WaitMs>,
    #[schema(inline)]
    mode: Option<Mode>,
    /// Makes it a semaphore with this many holders. Not with `shared`.
    #[schema(inline)]
    permits: Option<Permits>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Exclusive,
    Shared,
}

/// Names a lease to renew.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RenewLock {
    lease: String,
    /// From now. Unless given, as long as the lease was first asked for.
    #[schema(inline)]
    lease_ms: Option<LeaseMs>,
}

/// Names a lease to end.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReleaseLock {
    lease: String,
}

/// A lock that is held.
#[derive(Serialize, ToSchema)]
struct Lease {
    /// What renews and releases it.
    lease: String,
    /// Greater than the fence of every earlier grant of this name.
    fence: u64,
    /// It lasts at least until then.
    expires_at: Time,
}

impl Lease {
    fn new(ticket: Ticket, expires_at_ms: u64) -> Self {
        Self {
            lease: ticket.to_string(),
            fence: ticket.fence,
            expires_at: Time::from_ms(expires_at_ms as i64),
        }
    }
}

/// A lock that was given up.
#[derive(Serialize, ToSchema)]
struct Released {
    fence: u64,
}

/// An operation of the queue protocol. Its form belongs to the `fencepost` crate.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Value)]
struct QueueOperation(Operation);

/// The answer to a `QueueOperation`.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
struct QueueOutcome(Outcome);

async fn acquire(call: &Call<'_>, Body(asked): Body<AcquireLock>) -> Result<Lease> {
    let capacity = match (asked.mode, asked.permits) {
        (Some(Mode::Shared), Some(_)) => {
            return Err(Error::invalid(
                "permits: cannot go with the mode \"shared\"",
            ));
        }
        (Some(Mode::Shared), None) => fencepost::Mode::Shared.capacity(),
        (_, permits) => permits.map_or(1, |permits| permits.get() as u32),
    };
    let runtime = &call.scope.runtime;
    let may_come_back = asked.owner.is_some();
    let owner = asked
        .owner
        .map_or_else(|| runtime.unique_id(), |owner| owner.to_string());
    let lease_ms = asked
        .lease_ms
        .map_or(DEFAULT_LEASE_MS, |ms| ms.get() as u64);
    let wait_ms = asked.wait_ms.map_or(DEFAULT_WAIT_MS, |ms| ms.get() as u64);
    let bid = Bid {
        owner: owner.clone(),
        round: 0,
        lease_ms,
        capacity,
        steal: false,
        enqueue: false,
        patience_ms: 0,
    };
    let sent_ms = runtime.now_ms();
    let outcome = if may_come_back {
        send(call, Message::Acquire { bid, wait_ms }).await?
    } else {
        wait_until_hang_up(call, bid, wait_ms).await?
    };
    match outcome {
        Outcome::Attempt(Attempt::Granted {
            fence: Some(fence),
            valid_ms,
        }) => {
            let ticket = Ticket {
                owner,
                fence,
                lease_ms,
            };
            Ok(Lease::new(ticket, sent_ms + valid_ms))
        }
        _ => Err(Error::new(
            LockBusy,
            format!("others held the lock for the whole wait of {wait_ms} ms"),
        )),
    }
}

/// Nobody else knows the owner of this bid, so a lease granted after a hang-up would only block.
async fn wait_until_hang_up(call: &Call<'_>, bid: Bid, wait_ms: u64) -> Result<Outcome> {
    let leave = Operation::Release {
        owner: bid.owner.clone(),
        tombstone_ms: wait_ms.max(LONG_TOMBSTONE_MS),
    };
    let waiting = pin!(send(call, Message::Acquire { bid, wait_ms }));
    match select(pin!(host::aborted(&call.request.hang_up)), waiting).await {
        Either::Left(_) => send(call, Message::Step(leave)).await,
        Either::Right((outcome, _)) => outcome,
    }
}

async fn renew(call: &Call<'_>, Body(asked): Body<RenewLock>) -> Result<Lease> {
    let ticket = Ticket::parse(&asked.lease)?;
    let lease_ms = asked.lease_ms.map_or(ticket.lease_ms, |ms| ms.get() as u64);
    let renewal = Operation::Renew {
        owner: ticket.owner.clone(),
        fence: ticket.fence,
        lease_ms,
    };
    let sent_ms = call.scope.runtime.now_ms();
    still_held(send(call, Message::Step(renewal)).await?)?;
    Ok(Lease::new(ticket, sent_ms + lease_ms))
}

async fn release(call: &Call<'_>, Body(asked): Body<ReleaseLock>) -> Result<Released> {
    let Ticket { owner, fence, .. } = Ticket::parse(&asked.lease)?;
    still_held(send(call, Message::Release { owner, fence }).await?)?;
    Ok(Released { fence })
}

async fn step(
    call: &Call<'_>,
    Body(QueueOperation(operation)): Body<QueueOperation>,
) -> Result<QueueOutcome> {
    operation
        .validate()
        .map_err(|error| Error::invalid(error.to_string()))?;
    send(call, Message::Step(operation)).await.map(QueueOutcome)
}

async fn send(call: &Call<'_>, message: Message) -> Result<Outcome> {
    let name = call.caller()?.tenant.user_lock(&call.id()?);
    let sent = call
        .scope
        .config
        .backends
        .lock_objects()?
        .send(&name, &message)
        .await;
    sent.map_err(|error| {
        Error::new(
            OutcomeUnknown,
            format!("{error}; send the request again, as the same owner"),
        )
    })
}

fn still_held(outcome: Outcome) -> Result<()> {
    match outcome {
        Outcome::Held(true) => Ok(()),
        _ => Err(Error::new(
            LeaseLost,
            "the lease has ended: it ran out, was released, or is another lock's",
        )),
    }
}
