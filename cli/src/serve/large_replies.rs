//! A large reply takes up the API's room for others until it has been read. So a client that reads
//! it slowly is cut off, though it never stalls.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::Response;
use fencepost_api::SMALL_REPLY_BYTES;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const LONGEST_READ: Duration = Duration::from_secs(25);

/// Dropped when its last byte has been sent.
struct Unsent {
    bytes: Bytes,
    _sending: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Cancels `connection` unless a large `response` is sent in time.
pub async fn limit(response: Response<Body>, connection: CancellationToken) -> Response<Body> {
    let size = response.body().size_hint().exact();
    if size.is_none_or(|size| size <= SMALL_REPLY_BYTES as u64) {
        return response;
    }
    let ((head, body), (_sending, sent)) = (response.into_parts(), oneshot::channel());
    let bytes = to_bytes(body, usize::MAX).await;
    let bytes = bytes.expect("a body of known size is in memory");
    tokio::spawn(async move {
        if timeout(LONGEST_READ, sent).await.is_err() {
            connection.cancel();
        }
    });
    Response::from_parts(head, Bytes::from_owner(Unsent { bytes, _sending }).into())
}
