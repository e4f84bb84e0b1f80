//! Many requests at once from inside the Worker, since a browser opens only six connections.

use std::pin::pin;

use fencepost_service::{Error, Id, Result, Whole};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use worker::worker_sys::Fetcher;

use super::route::Body;
use super::{Access, Call, Route};
use crate::http::{self, Incoming, LineWriter, Reply, Source, to_json};
use crate::scope::Scope;
use crate::{host, peer, sandboxes};

const NDJSON: &str = "application/x-ndjson";
const MOST_SHOTS: usize = 500;

pub fn route() -> Route {
    Route::raw::<_, VolleyReply>("POST /v1/volleys", "fireVolley", fire)
        .about(
            "Send many requests at the same moment. Only a sandbox may, and each counts against \
             its cap. The reply has one line of JSON for each, in the order that they end.",
        )
        .access(Access::Sandbox)
        .media_type(NDJSON)
}

/// Requests that start together.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Volley {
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
    idempotency_key: Option<Id>,
    /// How long after the others it starts.
    #[schema(inline)]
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
        lengths.map(sandboxes::cost).sum()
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

impl VolleyReply {
    fn new(index: usize, reply: Reply, start_ms: u64, end_ms: u64) -> Self {
        let body = match reply.body {
            http::Body::Text(text) => RawValue::from_string(text).ok(),
            _ => None,
        };
        Self {
            index,
            status: reply.status,
            start_ms,
            end_ms,
            body,
        }
    }

    /// A caller's `metadata` may hold line breaks. In JSON they can only stand between tokens.
    fn to_line(&self) -> String {
        to_json(self).replace(['\n', '\r'], " ")
    }
}

async fn fire(call: &Call<'_>, Body(mut own): Body<Volley>) -> Result<Reply> {
    let (scope, caller, count) = (call.scope, call.caller()?, own.requests.len());
    if !(1..=MOST_SHOTS).contains(&count) {
        return Err(Error::invalid(format!(
            "requests: must have from 1 to {MOST_SHOTS} entries, not {count}"
        )));
    }
    let whole_cost = own.cost();
    let is_shared = caller.has_two_instances && call.request.source == Source::Caller && count > 1;
    let shared = scope
        .config
        .peer
        .clone()
        .filter(|_| is_shared)
        .map(|peer| (peer, own.split_off_odd()));
    // The other instance charges for its own half.
    sandboxes::list(scope)?
        .charge(&caller.tenant, own.cost(), whole_cost)
        .await?;

    let (lines, stream) = LineWriter::new();
    let stride = 1 + usize::from(shared.is_some());
    if let Some((peer, half)) = shared {
        let request = part_of(call.request, "POST", call.route.path.into(), to_json(&half));
        scope.runtime.spawn(Box::pin(relay(
            scope.clone(),
            peer,
            request,
            half.requests.len(),
            lines.clone(),
        )));
    }
    for (place, asked) in own.requests.into_iter().enumerate() {
        let method = match asked.method {
            Method::Get => "GET",
            Method::Post => "POST",
            Method::Put => "PUT",
        };
        let body = asked.body.map(|body| body.get().into()).unwrap_or_default();
        let mut request = part_of(call.request, method, asked.path, body);
        request.idempotency_key = asked.idempotency_key.map(|key| key.to_string());
        let delay_ms = asked.delay_ms.map_or(0, |ms| ms.get() as u64);
        scope.runtime.spawn(Box::pin(shoot(
            scope.clone(),
            request,
            place * stride,
            delay_ms,
            lines.clone(),
        )));
    }
    // A proxy that compressed the lines would hold them back.
    Ok(Reply::stream(NDJSON, stream).header("cache-control", "no-transform"))
}

fn part_of(volley: &Incoming, method: &str, target: String, body: String) -> Incoming {
    Incoming {
        id: volley.id.clone(),
        method: method.into(),
        target,
        authorization: volley.authorization.clone(),
        idempotency_key: None,
        source: Source::Volley,
        body,
        hang_up: volley.hang_up.clone(),
    }
}

async fn shoot(scope: Scope, request: Incoming, index: usize, delay_ms: u64, lines: LineWriter) {
    if delay_ms > 0 {
        scope.runtime.sleep(delay_ms).await;
    }
    let start_ms = scope.runtime.now_ms();
    let reply = super::dispatch(&scope, &request).await;
    lines.write(&VolleyReply::new(index, reply, start_ms, scope.runtime.now_ms()).to_line());
}

/// Has the other instance fire its half as one volley: the host allows few calls to a binding.
async fn relay(scope: Scope, peer: Fetcher, half: Incoming, count: usize, lines: LineWriter) {
    let start_ms = scope.runtime.now_ms();
    let mut unanswered = vec![true; count];
    let relayed = async {
        let response = peer::send(&peer, &half).await?;
        if !response.ok() {
            return Err(serde_json::from_str(
                &host::text(response.text()).await.unwrap_or_default(),
            )?);
        }
        let mut arriving = pin!(http::lines(response.body()));
        while let Some(line) = arriving.next().await {
            let mut reply: VolleyReply = serde_json::from_slice(&line)?;
            if let Some(unanswered) = unanswered.get_mut(reply.index) {
                *unanswered = false;
            }
            reply.index = reply.index * 2 + 1;
            lines.write(&reply.to_line());
        }
        Ok(())
    };
    let error: Error = relayed
        .await
        .err()
        .unwrap_or_else(|| peer::silent("its stream ended early"));
    for place in (0..count).filter(|place| unanswered[*place]) {
        lines.write(
            &VolleyReply::new(
                place * 2 + 1,
                error.clone().into(),
                start_ms,
                scope.runtime.now_ms(),
            )
            .to_line(),
        );
    }
}
