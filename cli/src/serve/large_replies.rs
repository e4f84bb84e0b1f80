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

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Whether a client is cut off if it takes this long to read a reply of this size.
    async fn is_cut_off(size: usize, reading: Duration) -> bool {
        let (connection, text) = (CancellationToken::new(), "x".repeat(size));
        let response = limit(Response::new(text.clone().into()), connection.clone()).await;
        // Like hyper, this drops the body at once, and keeps the bytes until it has sent the last.
        let unsent = response.into_body().into_data_stream().next().await;
        let unsent = unsent.unwrap().unwrap();
        assert_eq!(unsent, text);
        sleep(reading).await;
        drop(unsent);
        sleep(LONGEST_READ * 2).await;
        connection.is_cancelled()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_slow_reader_of_a_large_reply_is_cut_off() {
        assert!(is_cut_off(SMALL_REPLY_BYTES + 1, LONGEST_READ + SECOND).await);
        assert!(!is_cut_off(SMALL_REPLY_BYTES + 1, LONGEST_READ - SECOND).await);
        assert!(!is_cut_off(SMALL_REPLY_BYTES, LONGEST_READ + SECOND).await);
    }
}
