//! Fenced locks for any language.

mod holders;
mod protocol;
mod wait;

use std::sync::Arc;

use fencepost::limits::{LONGEST_LEASE_MS, MOST_PERMITS, SHORTEST_LEASE_MS};
use fencepost::queue::{Operation, Outcome};
use fencepost::store::Bid;
use fencepost_service::Code::{LeaseLost, LockBusy, OutcomeUnknown};
use fencepost_service::limits::DEFAULT_WAIT_MS;
use fencepost_service::{Error, Id, Result, Ticket, Time, Whole, optional};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

pub use self::holders::LockStatus;
use crate::deployment::Access;
use crate::host::LockQueues;
use crate::http::parse;
use crate::route::{Body, Call, Route, Scope};

const DEFAULT_LEASE_MS: u64 = 10_000;

type LeaseMs = Whole<{ SHORTEST_LEASE_MS as i64 }, { LONGEST_LEASE_MS as i64 }>;
type WaitMs = Whole<0, 60_000>;
type Permits = Whole<1, { MOST_PERMITS as i64 }>;

pub fn routes() -> Vec<Route> {
    let routes = [
        Route::new("POST /v1/locks/{name}/acquire", "acquireLock", acquire)
            .about(
                "Take a lock. Waiters are served in order of arrival. These names never block \
                 stock, seats or accounts.",
            )
            .keyed("A repeat gets the same lease while it lasts, or the same place in the queue.")
            .refuses(&[LockBusy, OutcomeUnknown]),
        Route::new("POST /v1/locks/{name}/renew", "renewLock", renew)
            .about("Make a lease last longer. One that has ended cannot be brought back.")
            .refuses(&[LeaseLost, OutcomeUnknown]),
        Route::new("POST /v1/locks/{name}/release", "releaseLock", release)
            .about("Give a lock up. `lease_lost` means that the lease had already ended.")
            .refuses(&[LeaseLost, OutcomeUnknown]),
        Route::new("GET /v1/locks/{name}", "getLock", holders::get)
            .about("See who holds a lock, since when, and how many wait."),
        Route::new(
            "POST /v1/locks/{name}/queue",
            "stepLockQueue",
            protocol::step,
        )
        .about("Run one step of the queue protocol. It is for Fencepost's own clients.")
        .refuses(&[OutcomeUnknown]),
        Route::new(
            "POST /v1/locks/batch",
            "stepLockQueues",
            protocol::step_each,
        )
        .about("Run several steps of the queue protocol. It is for Fencepost's own clients."),
        Route::new("POST /v1/locks/names", "listLockNames", protocol::names)
            .about("List the locks that are in use. It is for Fencepost's own clients."),
    ];
    let unlock = Route::new("DELETE /v1/locks/{name}", "unlock", holders::unlock)
        .about(
            "End the leases of a lock's holders. The next waiter gets it at once, with a greater \
             fence. A holder that still runs learns it only when it next renews or releases.",
        )
        .refuses(&[OutcomeUnknown]);
    let routes = routes.map(|route| route.access(Access::Locks));
    routes.into_iter().chain([unlock]).collect()
}

/// Asks for a lock.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AcquireLock {
    /// A label for the holder, such as its host's name. Two requests with one owner take turns.
    #[serde(default, deserialize_with = "optional")]
    owner: Option<Id>,
    /// 10,000 unless given.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    lease_ms: Option<LeaseMs>,
    /// 10,000 unless given. With 0, it tries once.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    wait_ms: Option<WaitMs>,
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    mode: Option<Mode>,
    /// Makes it a semaphore with this many holders. Not with `shared`.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    permits: Option<Permits>,
}

#[derive(Deserialize, Serialize, ToSchema)]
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
    #[serde(default, deserialize_with = "optional")]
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

async fn acquire(call: Arc<Call>, Body(asked): Body<AcquireLock>) -> Result<Lease> {
    let capacity = match (asked.mode, asked.permits) {
        (Some(Mode::Shared), Some(_)) => {
            return Err(Error::invalid(
                "permits: cannot go with the mode \"shared\"",
            ));
        }
        (Some(Mode::Shared), None) => fencepost::Mode::Shared.capacity(),
        (_, permits) => permits.map_or(1, |permits| permits.get() as u32),
    };
    call.id()?.check_new("name")?;
    let lease_ms = asked
        .lease_ms
        .map_or(DEFAULT_LEASE_MS, |ms| ms.get() as u64);
    let wait_ms = asked.wait_ms.map_or(DEFAULT_WAIT_MS, |ms| ms.get() as u64);
    let label = asked.owner.map_or_else(String::new, |it| it.to_string());
    let key = parse::idempotency_key(&call.head.headers)?;
    let owner = match &key {
        // The same key with other terms is another request, and waits like anyone.
        Some((_, key)) => {
            let digest = Sha256::digest(format!("{key}\n{label}\n{capacity}\n{lease_ms}"));
            format!("{digest:.32x}")
        }
        None => call.scope.runtime.unique_id(),
    };
    let mut bid = Bid {
        owner,
        lease_ms,
        capacity,
        label,
        ..Bid::default()
    };
    claim(&call).await?;
    let (fence, expires_at_ms) = wait::for_grant(&call, &mut bid, wait_ms, key.is_some()).await?;
    let ticket = Ticket {
        owner: bid.owner,
        fence,
        lease_ms,
    };
    Ok(Lease::new(ticket, expires_at_ms))
}

async fn renew(call: Arc<Call>, Body(asked): Body<RenewLock>) -> Result<Lease> {
    let ticket = Ticket::parse(&asked.lease)?;
    let lease_ms = asked.lease_ms.map_or(ticket.lease_ms, |ms| ms.get() as u64);
    let renewal = Operation::Renew {
        owner: ticket.owner.clone(),
        fence: ticket.fence,
        lease_ms,
    };
    let (lock, sent_ms) = (Lock::of(&call)?, call.scope.runtime.now_ms());
    still_held(lock.step(renewal).await?)?;
    Ok(Lease::new(ticket, sent_ms + lease_ms))
}

async fn release(call: Arc<Call>, Body(asked): Body<ReleaseLock>) -> Result<Released> {
    let Ticket { owner, fence, .. } = Ticket::parse(&asked.lease)?;
    let Lock { queues, name } = Lock::of(&call)?;
    still_held(
        queues
            .release_grant(&name, owner, fence)
            .await
            .map_err(in_doubt)?,
    )?;
    Ok(Released { fence })
}

/// The lock that a call's path names.
struct Lock {
    queues: Arc<dyn LockQueues>,
    name: String,
}

impl Lock {
    fn of(call: &Call) -> Result<Self> {
        Ok(Self {
            name: call.caller()?.tenant.user_lock(call.id()?.as_str()),
            queues: call.scope.deployment.host.lock_queues()?,
        })
    }

    async fn step(&self, operation: Operation) -> Result<Outcome> {
        self.queues
            .apply(&self.name, operation)
            .await
            .map_err(in_doubt)
    }
}

/// Only for an acquire, so that a holder can renew and release while the database is down.
async fn claim(call: &Call) -> Result<()> {
    (call
        .scope
        .deployment
        .claim_locks(call.caller()?, &call.scope.runtime))
    .await
}

/// For an answer that says that nobody holds a lock.
async fn check_home(call: &Call) -> Result<()> {
    let Scope {
        deployment,
        runtime,
        ..
    } = &call.scope;
    deployment.check_locks(call.caller()?, runtime).await
}

fn in_doubt(error: fencepost::Error) -> Error {
    Error::new(
        OutcomeUnknown,
        format!("{error}; send the request again, with the same Idempotency-Key if it had one"),
    )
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
