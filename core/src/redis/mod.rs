//! A client for Redis behind Upstash's REST protocol or, with the feature `redis`, at a
//! `redis://` or `rediss://` address.
//!
//! ```no_run
//! # async fn example() -> fencepost::Result<()> {
//! let redis = fencepost::redis::Redis::from_env()?;
//! redis.command(&["SET", "greeting", "hello"]).await?;
//! assert_eq!(redis.command(&["GET", "greeting"]).await?, "hello");
//! # Ok(()) }
//! ```

mod errors;
mod events;
mod rest;
mod script;
#[cfg(all(feature = "redis", not(target_arch = "wasm32")))]
mod tcp;
mod transport;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use serde_json::Value;

pub use self::events::Event;
#[doc(hidden)]
pub use self::events::EventParser;
pub use self::script::Script;
pub(crate) use self::script::ScriptCall;
#[doc(hidden)]
pub use self::transport::{Reply, Transport};
use crate::http::Http;
use crate::platform::{BoxFuture, BoxStream};
use crate::{Error, Result, Runtime, millis, runtime};

/// An acquire reads the eviction policy if none has for this long.
const EVICTION_CHECK_MS: u64 = 1_000;

/// One Redis database. Clones share their connections and their sync token.
#[derive(Clone)]
pub struct Redis {
    transport: Arc<dyn Transport>,
    runtime: Arc<dyn Runtime>,
    timeout_ms: u64,
    key_locking: bool,
    prefix: String,
    allows_eviction: bool,
    next_eviction_check_ms: Arc<AtomicU64>,
}

impl Redis {
    /// A client of the REST API at `url`. Nothing is sent yet.
    #[cfg(feature = "reqwest")]
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Self::with_http(url, token, Arc::new(crate::http::Reqwest::new()?))
    }

    /// A client configured by `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`, or else by
    /// `KV_REST_API_URL` and `KV_REST_API_TOKEN`, as Vercel sets them.
    #[cfg(feature = "reqwest")]
    pub fn from_env() -> Result<Self> {
        let (url, token) = rest_variables(|name| std::env::var(name).ok())?;
        Self::new(&url, &token)
    }

    /// A client of `redis://[user:password@]host[:port][/database]`, or of `rediss://` with a
    /// certificate that the operating system trusts. It connects when it is first used.
    #[cfg(all(feature = "redis", not(target_arch = "wasm32")))]
    pub fn from_url(url: &str) -> Result<Self> {
        Ok(Self::with_transport(Arc::new(tcp::Tcp::new(url)?)))
    }

    /// A client of `rediss://` that trusts only the certificate authorities in `pem`, such as a
    /// provider's own.
    #[cfg(all(feature = "redis", feature = "tls", not(target_arch = "wasm32")))]
    pub fn from_url_trusting(url: &str, pem: &str) -> Result<Self> {
        let mut tcp = tcp::Tcp::new(url)?;
        let Some(trust) = &mut tcp.trust else {
            return Err(Error::invalid("only rediss:// checks a certificate"));
        };
        *trust = crate::tls::Trust::only(pem).map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self::with_transport(Arc::new(tcp)))
    }

    /// A client of the REST API, on other HTTP.
    #[doc(hidden)]
    pub fn with_http(url: &str, token: &str, http: Arc<dyn Http>) -> Result<Self> {
        let rest = rest::Rest::new(url, token, http)?;
        Ok(Self::with_transport(Arc::new(rest)))
    }

    /// A client on any transport.
    #[doc(hidden)]
    pub fn with_transport(transport: Arc<dyn Transport>) -> Self {
        Self {
            transport,
            runtime: runtime::system(),
            timeout_ms: 5_000,
            key_locking: false,
            prefix: String::new(),
            allows_eviction: false,
            next_eviction_check_ms: Arc::default(),
        }
    }

    /// Uses another runtime for time-outs and subscriptions.
    #[doc(hidden)]
    pub fn with_runtime(self, runtime: Arc<dyn Runtime>) -> Self {
        Self { runtime, ..self }
    }

    /// How long to wait for each reply. The default is 5 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout_ms = millis(timeout);
        Self { timeout_ms, ..self }
    }

    /// Sends scripts with Upstash's `allow-key-locking` flag, so that each locks its own keys and
    /// not the whole database. Off by default, because Redis itself rejects the flag.
    pub fn key_locking(self, key_locking: bool) -> Self {
        Self {
            key_locking,
            ..self
        }
    }

    /// Starts the keys of locks with `prefix`. Commands sent through this client are not changed.
    pub fn lock_prefix(self, prefix: impl Into<String>) -> Self {
        let prefix = prefix.into();
        Self { prefix, ..self }
    }

    /// Takes locks even if Redis's `maxmemory-policy` lets it evict them. A lock that is evicted
    /// has two holders, until the first one's next renewal.
    pub fn allow_eviction(self, allows_eviction: bool) -> Self {
        Self {
            allows_eviction,
            ..self
        }
    }

    /// Runs one command.
    pub async fn command(&self, command: &[&str]) -> Result<Value> {
        result(self.send(&[command]).await?.remove(0))
    }

    /// Runs commands in order, in one request. Others' commands may come between them.
    pub async fn pipeline(&self, commands: &[&[&str]]) -> Result<Vec<Result<Value>>> {
        Ok(self.send(commands).await?.into_iter().map(result).collect())
    }

    /// Runs commands with nothing between them. One that fails does not undo the others.
    pub async fn transaction(&self, commands: &[&[&str]]) -> Result<Vec<Result<Value>>> {
        let replies = self.within_timeout(self.transport.transaction(commands));
        Ok(replies.await?.into_iter().map(result).collect())
    }

    /// Subscribes to a channel. The stream ends with the connection; dropping it unsubscribes.
    pub async fn subscribe(&self, channel: &str) -> Result<BoxStream<'static, Event>> {
        self.within_timeout(self.transport.subscribe(channel)).await
    }

    pub(crate) fn address(&self) -> &str {
        self.transport.address()
    }

    pub(crate) fn runtime(&self) -> &Arc<dyn Runtime> {
        &self.runtime
    }

    pub(crate) fn lock_key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub(crate) fn is_eviction_check_due(&self) -> bool {
        !self.allows_eviction && self.runtime.now_ms() >= self.next_eviction_check_ms.load(Relaxed)
    }

    pub(crate) fn note_eviction_check(&self) {
        let next_ms = self.runtime.now_ms() + EVICTION_CHECK_MS;
        self.next_eviction_check_ms.store(next_ms, Relaxed);
    }

    /// Gives exactly one reply for each command.
    async fn send(&self, commands: &[&[&str]]) -> Result<Vec<Reply>> {
        let replies = self.within_timeout(self.transport.send(commands)).await?;
        if replies.len() != commands.len() {
            return Err(Error::unreadable("it does not answer each command"));
        }
        Ok(replies)
    }

    async fn within_timeout<T>(&self, call: BoxFuture<'_, Result<T>>) -> Result<T> {
        let reply = self.runtime.timeout(self.timeout_ms, call).await;
        reply.unwrap_or_else(|| {
            let with_address = |cause: &str| format!("no answer from {}: {cause}", self.address());
            Err(Error::unanswered(self.timeout_ms).reworded(with_address))
        })
    }
}

fn result(reply: Reply) -> Result<Value> {
    reply.map_err(|said| errors::classify(&said))
}

/// The URL and the token come from one pair, so that no token goes to another database's address.
#[cfg(feature = "reqwest")]
fn rest_variables(variable: impl Fn(&str) -> Option<String>) -> Result<(String, String)> {
    let read = |name: &str| variable(name).filter(|value| !value.is_empty());
    for start in ["UPSTASH_REDIS_REST", "KV_REST_API"] {
        if let Some(url) = read(&format!("{start}_URL")) {
            let name = format!("{start}_TOKEN");
            let token = read(&name).ok_or_else(|| Error::invalid(format!("{name} is not set")))?;
            return Ok((url, token));
        }
    }
    let message = "UPSTASH_REDIS_REST_URL is not set, nor is KV_REST_API_URL";
    Err(Error::invalid(message))
}

#[cfg(all(test, feature = "reqwest"))]
mod tests {
    #[test]
    fn the_url_and_the_token_come_from_one_pair() {
        let read = |set: &str| {
            let variable = |name: &str| set.contains(name).then(|| name.to_owned());
            let pair = super::rest_variables(variable);
            pair.map_or_else(|error| error.to_string(), |(url, token)| url + " " + &token)
        };
        let upstash = "UPSTASH_REDIS_REST_URL UPSTASH_REDIS_REST_TOKEN";
        let vercel = "KV_REST_API_URL KV_REST_API_TOKEN";
        assert_eq!(read(&format!("{vercel} {upstash}")), upstash);
        assert_eq!(read(&format!("{vercel} UPSTASH_REDIS_REST_TOKEN")), vercel);
        assert_eq!(
            read(&format!("{vercel} UPSTASH_REDIS_REST_URL")),
            "UPSTASH_REDIS_REST_TOKEN is not set"
        );
        assert!(read("").contains("KV_REST_API_URL"));
    }
}
