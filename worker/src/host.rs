//! Cloudflare, as the API's host.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{Request, Response};
use fencepost::Runtime;
use fencepost::platform::BoxFuture;
use fencepost::store::Store;
use fencepost_api::{Api, Host, Lanes, LockQueues, Peer, missing};
use fencepost_service::{Database, DatabaseKind, Result, Strategy, Tenant};
use futures_util::StreamExt;
use send_wrapper::SendWrapper;
use worker::Env;
use worker::web_sys::{AbortController, console};
use worker::worker_sys::Fetcher;

use crate::bindings::{Databases, binding, with_vars};
use crate::objects::lane::LaneObjects;
use crate::objects::lock::LockObjects;
use crate::{js, request, response};

struct Cloudflare {
    databases: Databases,
    lanes: Option<LaneObjects>,
    locks: Option<Arc<LockObjects>>,
    peer: Option<PeerWorker>,
}

pub fn api(env: &Env) -> Result<Api> {
    let databases = Databases::read(env);
    let host = Cloudflare {
        lanes: LaneObjects::read(env, databases.identity.clone())?,
        databases,
        locks: binding(env, "LOCKS").map(LockObjects).map(Arc::new),
        peer: binding(env, "PEER").map(PeerWorker),
    };
    Ok(with_vars(env, |vars| Api::new(Arc::new(host), vars)))
}

impl Cloudflare {
    fn locks(&self) -> Result<Arc<LockObjects>> {
        (self.locks.clone()).ok_or_else(|| missing("the Durable Object binding LOCKS"))
    }
}

impl Host for Cloudflare {
    fn has_database(&self, kind: DatabaseKind) -> bool {
        self.databases.has(kind)
    }

    fn database(
        &self,
        kind: DatabaseKind,
        strategy: Strategy,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<Database> {
        self.databases.open(kind, strategy, runtime)
    }

    fn lanes(&self) -> Result<&dyn Lanes> {
        Ok((self.lanes.as_ref()).ok_or_else(|| missing("the Durable Object binding BATCHES"))?)
    }

    fn lock_objects(&self) -> Result<Arc<dyn Store>> {
        Ok(self.locks()?)
    }

    fn lock_queues(&self) -> Result<Arc<dyn LockQueues>> {
        Ok(self.locks()?)
    }

    fn deployment(&self, tenant: &Tenant) -> &str {
        self.databases.identity.name(tenant)
    }

    fn peer(&self) -> Option<&dyn Peer> {
        Some(self.peer.as_ref()?)
    }

    fn log(&self, is_error: bool, line: &str) {
        match is_error {
            true => console::error_1(&line.into()),
            false => console::log_1(&line.into()),
        }
    }
}

/// A copy of this Worker on the same storage.
struct PeerWorker(Fetcher);

/// Goes with a reply's body. The host does not tell the peer of a reader that just stops reading.
struct HangUp(AbortController);

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Peer for PeerWorker {
    fn send(&self, request: Request<String>) -> BoxFuture<'_, Result<Response<Body>, String>> {
        Box::pin(async move {
            let hang_up = HangUp(AbortController::new().map_err(|thrown| js::message(&thrown))?);
            let init = js::object([
                ("method", request.method().as_str().into()),
                ("headers", response::headers_to_js(request.headers()).into()),
                ("body", request.body().into()),
                ("signal", hang_up.0.signal().into()),
            ]);
            let sent = js::fetch(&self.0, &request.uri().to_string(), init).await;
            let sent = sent.map_err(|thrown| js::message(&thrown))?;
            let chunks = request::streamed(sent.body()).into_data_stream();
            let chunks = chunks.inspect(move |_| _ = &hang_up);
            let mut response = Response::new(Body::from_stream(SendWrapper::new(chunks)));
            *response.status_mut() = sent.status().try_into().unwrap_or_default();
            *response.headers_mut() = request::headers(&sent.headers());
            Ok(response)
        })
    }
}
