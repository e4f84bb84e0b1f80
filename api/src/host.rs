//! All that the API needs from the place where it runs.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{Request, Response};
use fencepost::Runtime;
use fencepost::platform::{BoxFuture, MaybeSend, MaybeSync};
use fencepost::queue::Outcome;
use fencepost::store::{QueueHost, Store};
use fencepost_service::{
    Database, DatabaseKind, LaneReply, LaneRequest, LockHome, Result, SendError, Strategy, Tenant,
};

/// One deployment's databases, lanes and locks. An error says what is missing or set wrongly.
pub trait Host: MaybeSend + MaybeSync {
    /// Whether the deployment names a database of this kind, rightly or not.
    fn has_database(&self, kind: DatabaseKind) -> bool;

    /// A database for one request, which has not connected yet. `strategy` may prefer one of
    /// several ways to it.
    fn database(
        &self,
        kind: DatabaseKind,
        strategy: Strategy,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<Database>;

    /// Where lanes run.
    fn lanes(&self) -> Result<&dyn Lanes>;

    /// The store of the strategy `durable-object`.
    fn lock_objects(&self) -> Result<Arc<dyn Store>>;

    /// Where `/v1/locks` keeps its queues.
    fn lock_queues(&self) -> Result<Arc<dyn LockQueues>>;

    /// Tells the deployment from any other that reaches the same Redis, as far as `tenant` is
    /// concerned. It holds no secret.
    fn deployment(&self, tenant: &Tenant) -> &str;

    /// A second instance on the same storage, for sandboxes that ask for two.
    fn peer(&self) -> Option<&dyn Peer> {
        None
    }

    /// Writes one line of JSON.
    fn log(&self, is_error: bool, line: &str);
}

/// The way to the deployment's [`LaneServer`](fencepost_service::LaneServer)s.
pub trait Lanes: MaybeSend + MaybeSync {
    /// Hands `request` to the one server for its address.
    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>>;
}

/// The queues of `/v1/locks`, by name. A waiter's acquire is held back for its patience.
pub trait LockQueues: QueueHost {
    /// Hosts with different homes cannot see each other's locks.
    fn home(&self) -> LockHome;

    /// Ends the grant with this owner and fence, and no later one to the same owner. It leaves no
    /// tombstone, so that owner can ask again at once. `Held(true)` if the grant was live.
    fn release_grant<'a>(
        &'a self,
        name: &'a str,
        owner: String,
        fence: u64,
    ) -> BoxFuture<'a, fencepost::Result<Outcome>>;
}

/// The other instance.
pub trait Peer: MaybeSend + MaybeSync {
    /// An error is why it did not answer.
    fn send(&self, request: Request<String>) -> BoxFuture<'_, Result<Response<Body>, String>>;
}

/// The way by which one request came. The host runs the request to its end, whatever its caller does.
pub trait Connection: MaybeSend + MaybeSync {
    /// Its tasks outlive the reply.
    fn runtime(&self) -> Arc<dyn Runtime>;

    /// Whether the caller is on this machine, and named it by a name that only this machine has.
    fn is_loopback(&self) -> bool;

    /// Ends if the caller hangs up before it is answered.
    fn closed(&self) -> BoxFuture<'_, ()>;

    /// Ends when the host wants to stop, and is waiting for this request.
    fn stopping(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}
