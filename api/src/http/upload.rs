//! Reads a request's body, within limits of size, time and room.

use std::sync::Arc;

use axum::body::{Body, BodyDataStream};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use bytes::Bytes;
use fencepost::Runtime;
use fencepost_service::{Code, Error, Result};
use futures_util::StreamExt;

use super::Admission;

/// Holds a full import whose every identifier is 200 characters of four bytes each.
pub const MOST_BODY_BYTES: usize = 2 * 1024 * 1024;
const LONGEST_PAUSE_MS: u64 = 10_000;
/// Ends an upload that trickles, and so never pauses for long.
const LONGEST_UPLOAD_MS: u64 = 60_000;
const LONGEST_DISCARD_MS: u64 = 1000;

/// An extension of a request whose body is in memory already, and counted elsewhere.
#[derive(Clone)]
pub struct InMemory(pub String);

/// Reads the body as text, and stops as soon as it is known to be too long or to have no room.
/// The request counts for `extra_bytes` besides.
pub async fn read(
    (head, body): (&mut Parts, Body),
    (most_bytes, extra_bytes): (usize, usize),
    admission: &Arc<Admission>,
    runtime: &dyn Runtime,
) -> Result<String> {
    if let Some(InMemory(text)) = head.extensions.remove() {
        return admission.add(extra_bytes).map(|()| text);
    }
    // A length that overflows is too long as well.
    let declared = head.headers.get(CONTENT_LENGTH);
    let declared =
        declared.map(|length| length.to_str().unwrap_or("").parse().unwrap_or(usize::MAX));
    let admit = |had: usize, more: usize| match had.saturating_add(more) {
        total if total <= most_bytes => admission.add(more),
        _ => Err(Error::new(
            Code::TooLarge,
            format!("the body must be at most {most_bytes} bytes"),
        )),
    };
    let mut chunks = body.into_data_stream();
    let bytes = async {
        admission.add(extra_bytes)?;
        admit(0, declared.unwrap_or(0))?;
        let mut bytes = Vec::with_capacity(declared.unwrap_or(0));
        let deadline_ms = runtime.now_ms() + LONGEST_UPLOAD_MS;
        while declared != Some(bytes.len())
            && let Some(chunk) = next(&mut chunks, deadline_ms, runtime).await?
        {
            if declared.is_none() {
                admit(bytes.len(), chunk.len())?;
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok::<_, Error>(bytes)
    };
    let bytes = bytes.await;
    if bytes.as_ref().is_err_and(|error| error.code == Code::Busy) {
        // Many clients read no reply until they have sent all, and would see only a broken connection.
        admission.clear();
        let deadline_ms = runtime.now_ms() + LONGEST_DISCARD_MS;
        while let Ok(Some(_)) = next(&mut chunks, deadline_ms, runtime).await {}
    }
    String::from_utf8(bytes?).map_err(|error| {
        let at = error.utf8_error().valid_up_to();
        Error::invalid(format!("the body must be UTF-8, and byte {at} is not"))
    })
}

async fn next(
    chunks: &mut BodyDataStream,
    deadline_ms: u64,
    runtime: &dyn Runtime,
) -> Result<Option<Bytes>> {
    let left_ms = deadline_ms.checked_sub(runtime.now_ms());
    let wait_ms = left_ms.ok_or_else(stalled)?.min(LONGEST_PAUSE_MS);
    let chunk = runtime.timeout(wait_ms, chunks.next()).await;
    let chunk = chunk.ok_or_else(stalled)?.transpose();
    chunk.map_err(|cause| Error::invalid(format!("the body was cut off: {cause}")))
}

fn stalled() -> Error {
    let detail = format!(
        "the body must arrive within {LONGEST_UPLOAD_MS} ms, with no pause of {LONGEST_PAUSE_MS} ms; \
         nothing was done"
    );
    Error::new(Code::RequestTimeout, detail)
}
