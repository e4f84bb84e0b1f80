//! Many requests at once from inside the API, since a browser opens only six connections.

use std::sync::{Arc, Mutex};

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{Request, Response};
use fencepost::platform::{BoxFuture, lock};
use fencepost_service::{Error, Id, Result, Whole, bounded_list, optional};
use futures_channel::mpsc::UnboundedSender;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::lines::Lines;
use super::{Lab, peer};
use crate::deployment::{Access, bearer};
use crate::http::upload::InMemory;
use crate::http::{Admission, Content, Reply, Served, problem, target, to_json};
use crate::route::{Body, Call, Route};

const NDJSON: &str = "application/x-ndjson";
const MOST_SHOTS: usize = 500;
/// What each request of a volley counts for besides its text, since each is a task of its own.
const EXTRA_BYTES_A_SHOT: usize = 256;

pub fn route(lab: Arc<Lab>) -> Route {
    let fire = move |call, Body(volley)| fire(lab.clone(), call, volley);
    Route::raw::<_, VolleyReply, _>("POST /v1/volleys", "fireVolley", fire)
        .about(
            "Send many requests at the same moment. Only a sandbox may, and each counts against \
             its cap. The reply has one line of JSON for each, in the order that they end. \
             Hanging up abandons those that have not ended.",
        )
        .access(Access::Sandbox)
        .media_type(NDJSON)
}

/// An extension of each request that a volley makes.
#[derive(Clone)]
struct Shot;

pub fn is_shot(head: &Parts) -> bool {
    head.extensions.get::<Shot>().is_some()
}

/// Keeps a volley to the routes that reach its sandbox's data.
pub fn check_route(head: &Parts, route: &Route) -> Result<()> {
    if is_shot(head) && matches!(route.access, Access::Open | Access::Sandbox) {
        return Err(Error::invalid(format!(
            "path: a volley cannot call {}",
            route.path
        )));
    }
    Ok(())
}

/// Requests that start together.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Volley {
    #[serde(deserialize_with = "bounded_list::<_, _, MOST_SHOTS>")]
    #[schema(min_items = 1, max_items = 500)]
    requests: Vec<VolleyRequest>,
}

/// One request of a volley.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct VolleyRequest {
    #[schema(inline)]
    method: Method,
    /// With its query, percent-encoded.
    #[schema(example = "/v1/stock/tea/decrease")]
    path: String,
    #[schema(value_type = Option<Value>)]
    body: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "optional")]
    idempotency_key: Option<Id>,
    /// How long after the others it starts.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    delay_ms: Option<Whole<0, 10_000>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
}

/// The reply to one request of a volley.
#[derive(Serialize, Deserialize, ToSchema)]
struct VolleyReply {
    /// The request's place in the volley, from 0.
    index: usize,
    status: u16,
    /// In epoch milliseconds, as in traces.
    start_ms: u64,
    end_ms: u64,
    #[schema(value_type = Value)]
    body: Option<Box<RawValue>>,
}

impl Volley {
    fn cost(&self) -> u32 {
        let lengths = self
            .requests
            .iter()
            .map(|request| request.body.as_ref().map_or(0, |body| body.get().len()));
        lengths.map(super::cost).sum()
    }

    /// Takes out the requests at odd places.
    fn split_off_odd(&mut self) -> Self {
        let mut is_odd = true;
        let odd = self.requests.extract_if(.., |_| {
            is_odd = !is_odd;
            is_odd
        });
        Self {
            requests: odd.collect(),
        }
    }
}

/// A volley that is being fired. Its reply ends, and its room comes free, with the last of its tasks.
struct Firing {
    call: Arc<Call>,
    lines: UnboundedSender<String>,
    /// Those of its large replies.
    rooms: Mutex<Vec<Arc<Admission>>>,
}

async fn fire(lab: Arc<Lab>, call: Arc<Call>, mut own: Volley) -> Result<Reply> {
    let (scope, count, whole_cost) = (&call.scope, own.requests.len(), own.cost());
    call.admission.add(count * EXTRA_BYTES_A_SHOT)?;
    let sandbox = lab.find(scope, bearer(&call.head.headers)?).await?;
    let is_shared = (sandbox.has_two_instances && count > 1)
        && scope.deployment.host.peer().is_some()
        && peer::arrived_ms(&call).is_none();
    let half = is_shared.then(|| own.split_off_odd());
    // The other instance charges for its own half.
    let (list, tenant) = (lab.list(scope)?, &sandbox.caller.tenant);
    list.charge(tenant, own.cost(), whole_cost).await?;

    let (lines, mut body) = Lines::new(count, scope.runtime.clone());
    let firing = Arc::new(Firing {
        call: call.clone(),
        lines,
        rooms: Mutex::default(),
    });
    if let Some(half) = half {
        body.spawn(Box::pin(firing.clone().relay(half)));
    }
    for (place, asked) in own.requests.into_iter().enumerate() {
        let index = place * (1 + usize::from(is_shared));
        body.spawn(firing.clone().shoot(asked, index));
    }
    let reply = Reply::new(200, Content::Stream(body.into())).header("content-type", NDJSON);
    // A proxy that compressed the lines would hold them back.
    Ok(reply.header("cache-control", "no-transform"))
}

impl Firing {
    fn shoot(self: Arc<Self>, asked: VolleyRequest, index: usize) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut scope = self.call.scope.clone();
            if let Some(delay_ms) = asked.delay_ms.filter(|ms| ms.get() > 0) {
                scope.runtime.sleep(delay_ms.get() as u64).await;
            }
            let start_ms = scope.runtime.now_ms();
            scope.arrived_ms = start_ms;
            let response = match self.request(asked) {
                Ok(request) => scope.dispatch(request).await,
                Err(error) => problem(error),
            };
            self.report(index, response, start_ms).await;
        })
    }

    fn request(&self, asked: VolleyRequest) -> Result<Request<axum::body::Body>> {
        let method = match asked.method {
            Method::Get => "GET",
            Method::Post => "POST",
            Method::Put => "PUT",
            Method::Patch => "PATCH",
            Method::Delete => "DELETE",
        };
        let body = asked.body.map(|body| body.get().into()).unwrap_or_default();
        let mut request = (Request::builder().method(method).uri(target(&asked.path)?))
            .header(AUTHORIZATION, &self.call.head.headers[AUTHORIZATION])
            .extension(Shot)
            .extension(InMemory(body));
        if let Some(key) = asked.idempotency_key {
            request = request.header("idempotency-key", key.as_str().as_bytes());
        }
        (request.body(Default::default())).map_err(|cause| Error::invalid(cause.to_string()))
    }

    async fn report(&self, index: usize, response: Response<axum::body::Body>, start_ms: u64) {
        let (mut head, body) = response.into_parts();
        lock(&self.rooms).extend(head.extensions.remove::<Served>().and_then(|it| it.room));
        let text = peer::text(body).await.unwrap_or_default();
        self.write(&VolleyReply {
            index,
            status: head.status.as_u16(),
            start_ms,
            end_ms: self.call.scope.runtime.now_ms(),
            body: RawValue::from_string(text).ok(),
        });
    }

    fn write(&self, reply: &VolleyReply) {
        // A caller's `metadata` may hold line breaks. In JSON they can only stand between tokens.
        let line = to_json(reply).replace(['\n', '\r'], " ");
        drop(self.lines.unbounded_send(line + "\n"));
    }

    /// Has the other instance fire its half as one volley: Cloudflare allows few calls to a binding.
    async fn relay(self: Arc<Self>, half: Volley) {
        let (start_ms, mut unanswered) = (
            self.call.scope.runtime.now_ms(),
            vec![true; half.requests.len()],
        );
        let relayed = self.pass_lines_on(to_json(&half), &mut unanswered).await;
        let error = relayed
            .err()
            .unwrap_or_else(|| peer::silent("its stream ended early"));
        for (place, is_unanswered) in unanswered.into_iter().enumerate() {
            if is_unanswered {
                self.report(place * 2 + 1, problem(error.clone()), start_ms)
                    .await;
            }
        }
    }

    async fn pass_lines_on(&self, half: String, unanswered: &mut [bool]) -> Result<()> {
        let peer = self.call.scope.deployment.host.peer();
        let response = peer::send(peer.expect("it has a half"), &self.call, half).await?;
        if !response.status().is_success() {
            return Err(serde_json::from_str(
                &peer::text(response.into_body()).await?,
            )?);
        }
        let (mut chunks, mut pending) = (response.into_body().into_data_stream(), Vec::new());
        while let Some(Ok(chunk)) = chunks.next().await {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let mut reply: VolleyReply =
                        serde_json::from_slice(&std::mem::take(&mut pending))?;
                    if let Some(unanswered) = unanswered.get_mut(reply.index) {
                        *unanswered = false;
                    }
                    reply.index = reply.index * 2 + 1;
                    self.write(&reply);
                }
            }
        }
        Ok(())
    }
}
