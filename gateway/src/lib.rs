//! Gives any Redis the Upstash REST protocol.
//!
//! ```no_run
//! # async fn run() -> std::io::Result<()> {
//! let gateway = fencepost_gateway::Gateway::new("redis://127.0.0.1:6379", "secret")?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8079").await?;
//! gateway.serve(listener, std::future::pending()).await
//! # }
//! ```

mod clients;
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
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::serve::Listener;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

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
        let token = unquote(token);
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
    pub async fn serve(
        self,
        mut listener: TcpListener,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (gateway, mut stop) = (Arc::new(self), pin!(stop));
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                // Unlike tokio's, this `accept` outlasts errors such as too many open files.
                (socket, _) = Listener::accept(&mut listener) => {
                    connections.spawn(clients::serve(gateway.clone(), socket));
                }
                Some(_) = connections.join_next() => {}
                () = &mut stop => break,
            }
        }
        drop(listener);
        gateway.stopping.send_replace(true);
        while connections.join_next().await.is_some() {}
        Ok(())
    }
}

/// A secret read from a file often ends in a newline, and not every loader of `.env` files drops
/// the quotes. Fencepost's client trims its token in the same way.
#[doc(hidden)]
pub fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}
