//! Gives any Redis the Upstash REST protocol.
//!
//! ```no_run
//! # async fn run() -> std::io::Result<()> {
//! let gateway = fencepost_gateway::Gateway::new("redis://127.0.0.1:6379", "secret")?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8079").await?;
//! gateway.serve(listener, std::future::pending()).await
//! # }
//! ```

mod command;
mod cors;
mod events;
mod failure;
mod key_locking;
mod link;
mod policy;
mod reply;
mod routes;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::handler::Handler;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// An HTTP front for one Redis.
pub struct Gateway {
    token: String,
    origins: Vec<String>,
    link: link::Link,
    scripts: key_locking::Scripts,
    replies_sent: AtomicU64,
    stopping: watch::Sender<bool>,
}

impl Gateway {
    /// Does not connect yet, so the gateway may start before its Redis.
    ///
    /// # Errors
    /// If the token is empty, or the URL is not `redis://[user:password@]host[:port][/db]`.
    pub fn new(redis_url: &str, token: &str) -> io::Result<Self> {
        if token.is_empty() {
            return Err(io::Error::other("the token must not be empty"));
        }
        Ok(Self {
            token: token.to_owned(),
            origins: Vec::new(),
            link: link::Link::new(redis_url)?,
            scripts: key_locking::Scripts::default(),
            replies_sent: AtomicU64::new(0),
            stopping: watch::Sender::new(false),
        })
    }

    /// Lets pages from `origin`, such as `https://shop.example`, call the gateway; `*` lets any.
    #[must_use]
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(origin.trim_end_matches('/').to_owned());
        self
    }

    /// Serves until `stop` completes, then ends the event streams and finishes requests under way.
    ///
    /// # Errors
    /// If the listener fails.
    pub async fn serve(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<()> {
        let stopping = self.stopping.clone();
        // Failing to set the option only costs latency.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let service = routes::handle.with_state(Arc::new(self));
        axum::serve(listener, service.into_make_service())
            .with_graceful_shutdown(async move {
                stop.await;
                stopping.send_replace(true);
            })
            .await
    }
}
