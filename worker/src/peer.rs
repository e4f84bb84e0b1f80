//! The second instance: a copy of this Worker on the same storage, bound as `PEER`.

use fencepost_service::{Code, Error, Result};
use worker::web_sys::Response;
use worker::worker_sys::Fetcher;

use crate::host;
use crate::http::{Incoming, JSON, Reply};

/// Keeps the other instance from passing a request back. It earns no trust, as anyone can send it.
pub const FORWARDED_HEADER: &str = "fencepost-forwarded";

/// Has the other instance answer `request`.
pub async fn forward(peer: &Fetcher, request: &Incoming) -> Result<Reply> {
    let response = send(peer, request).await?;
    let headers = response.headers();
    let media_type = host::header(&headers, "content-type").unwrap_or_else(|| JSON.into());
    let text = host::text(response.text())
        .await
        .map_err(|thrown| silent(&host::message(&thrown)))?;
    let mut reply = Reply::text(response.status(), &media_type, text);
    for name in ["idempotent-replayed", "retry-after"] {
        if let Some(value) = host::header(&headers, name) {
            reply = reply.header(name, value);
        }
    }
    Ok(reply)
}

pub async fn send(peer: &Fetcher, request: &Incoming) -> Result<Response> {
    let headers = [
        (FORWARDED_HEADER, Some("true")),
        ("x-request-id", Some(request.id.as_str())),
        ("authorization", request.authorization.as_deref()),
        ("idempotency-key", request.idempotency_key.as_deref()),
    ];
    let headers = headers
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?.into())));
    let init = host::object([
        ("method", request.method.as_str().into()),
        ("headers", host::object(headers).into()),
        ("body", request.body.as_str().into()),
    ]);
    let sent = host::fetch(peer, &request.target, init).await;
    sent.map_err(|thrown| silent(&host::message(&thrown)))
}

pub fn silent(cause: &str) -> Error {
    Error::new(
        Code::OutcomeUnknown,
        format!("the second instance did not answer: {cause}"),
    )
}
