//! The second instance: a copy of this deployment on the same storage.

use axum::body::{Body, to_bytes};
use axum::http::{HeaderValue, Request, Response};
use fencepost_service::{Code, Error, Result};

use crate::host::Peer;
use crate::http::{Content, Reply};
use crate::route::Call;

/// Says when the request arrived, and keeps the other instance from passing it back. It earns no
/// trust, as anyone can send it.
const FORWARDED_HEADER: &str = "fencepost-forwarded";
/// More than the longest upload.
const LONGEST_DELAY_MS: u64 = 120_000;

/// When a request that was passed on reached the first instance.
pub fn arrived_ms(call: &Call) -> Option<u64> {
    let (said, now_ms) = (
        call.head.headers.get(FORWARDED_HEADER)?,
        call.scope.arrived_ms,
    );
    let said_ms = said.to_str().ok().and_then(|text| text.parse().ok());
    Some((said_ms.unwrap_or(now_ms)).clamp(now_ms.saturating_sub(LONGEST_DELAY_MS), now_ms))
}

/// Has the other instance answer `call`.
pub async fn forward(peer: &dyn Peer, call: &Call) -> Result<Reply> {
    let (head, body) = send(peer, call, call.body.clone()).await?.into_parts();
    let mut reply = Reply::new(head.status.as_u16(), Content::Text(text(body).await?));
    for name in ["content-type", "idempotent-replayed", "retry-after"] {
        if let Some(value) = head.headers.get(name) {
            reply.headers.insert(name, value.clone());
        }
    }
    reply.room = reply.large_bytes().map(|_| call.admission.clone());
    Ok(reply)
}

/// Sends `call` on, with this body.
pub async fn send(peer: &dyn Peer, call: &Call, body: String) -> Result<Response<Body>> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (call.head.method.clone(), call.head.uri.clone());
    let headers = request.headers_mut();
    for name in ["authorization", "idempotency-key"] {
        for value in call.head.headers.get_all(name) {
            headers.append(name, value.clone());
        }
    }
    headers.insert(FORWARDED_HEADER, call.scope.arrived_ms.into());
    if let Ok(id) = HeaderValue::from_str(&call.scope.request_id) {
        headers.insert("x-request-id", id);
    }
    peer.send(request).await.map_err(silent)
}

/// All of a reply of one of this deployment's instances.
pub async fn text(body: Body) -> Result<String> {
    let bytes = to_bytes(body, usize::MAX).await.map_err(silent)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn silent(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::OutcomeUnknown,
        format!("the second instance did not answer: {cause}"),
    )
}
