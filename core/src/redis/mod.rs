//! A client for Redis behind Upstash's REST protocol.
//!
//! ```no_run
//! # async fn example() -> fencepost::Result<()> {
//! let redis = fencepost::redis::Redis::from_env()?;
//! redis.command(&["SET", "greeting", "hello"]).await?;
//! assert_eq!(redis.command(&["GET", "greeting"]).await?, "hello");
//! # Ok(()) }
//! ```

mod events;
mod script;
mod subscriptions;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use serde_json::Value;

pub use self::events::{Event, EventParser};
pub use self::script::Script;
pub(crate) use self::subscriptions::Subscriptions;
use crate::http::{Endpoint, Http, Request, SYNC_TOKEN_HEADER};
use crate::platform::lock;
use crate::{Error, ErrorKind, Result, Runtime, millis, runtime};

/// How errors begin that pass by themselves, as while a server starts or fails over.
const PASSING_ERRORS: [&str; 5] = ["LOADING", "BUSY ", "TRYAGAIN", "READONLY", "MASTERDOWN"];
/// How errors begin that concern the server or its quota, and not the command.
const SERVER_ERRORS: [&str; 6] = [
    "OOM",
    "MISCONF",
    "NOPERM",
    "ERR max requests",
    "ERR max daily",
    "ERR DB capacity",
];

/// One Redis database. Clones share their connections and their sync token.
#[derive(Clone)]
pub struct Redis {
    endpoint: Endpoint,
    http: Arc<dyn Http>,
    runtime: Arc<dyn Runtime>,
    sync_token: Arc<Mutex<Option<String>>>,
    timeout_ms: u64,
    key_locking: bool,
    prefix: String,
}

impl Redis {
    /// A client of the REST API at `url`. Nothing is sent yet.
    #[cfg(feature = "reqwest")]
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Self::with_http(url, token, Arc::new(crate::http::Reqwest::new()?))
    }

    /// A client configured by `UPSTASH_REDIS_REST_URL` and `UPSTASH_REDIS_REST_TOKEN`.
    #[cfg(feature = "reqwest")]
    pub fn from_env() -> Result<Self> {
        let read = |name| std::env::var(name).map_err(|e| Error::invalid(format!("{name}: {e}")));
        Self::new(
            &read("UPSTASH_REDIS_REST_URL")?,
            &read("UPSTASH_REDIS_REST_TOKEN")?,
        )
    }

    /// A client on a transport of your own.
    pub fn with_http(url: &str, token: &str, http: Arc<dyn Http>) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(url, token)?,
            http,
            runtime: runtime::system(),
            sync_token: Arc::default(),
            timeout_ms: 5_000,
            key_locking: false,
            prefix: String::new(),
        })
    }

    /// Uses another runtime for time-outs and subscriptions.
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

    /// Runs one command.
    pub async fn command(&self, command: &[&str]) -> Result<Value> {
        let reply = self.post(&[], json(command)).await?;
        self.result(reply)
    }

    /// Runs commands in order, in one request. Others' commands may come between them.
    pub async fn pipeline(&self, commands: &[&[&str]]) -> Result<Vec<Result<Value>>> {
        self.several("pipeline", commands).await
    }

    /// Runs commands with nothing between them. One that fails does not undo the others.
    pub async fn transaction(&self, commands: &[&[&str]]) -> Result<Vec<Result<Value>>> {
        self.several("multi-exec", commands).await
    }

    pub(crate) fn url(&self) -> &str {
        self.endpoint.url()
    }

    pub(crate) fn runtime(&self) -> &Arc<dyn Runtime> {
        &self.runtime
    }

    pub(crate) fn lock_key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    async fn several(&self, path: &str, commands: &[&[&str]]) -> Result<Vec<Result<Value>>> {
        match self.post(&[path], json(commands)).await? {
            Value::Array(replies) => Ok(replies.into_iter().map(|r| self.result(r)).collect()),
            other => Err(Error::unreadable(self.result(other)?)),
        }
    }

    fn request(&self, path: &[&str], body: String) -> Request {
        let mut request = self.endpoint.request(path, body);
        let sync_token = lock(&self.sync_token).clone();
        request
            .headers
            .extend(sync_token.map(|token| (SYNC_TOKEN_HEADER, token)));
        request
    }

    async fn within_timeout<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let reply = self.runtime.timeout(self.timeout_ms, call).await;
        let reply = reply.unwrap_or_else(|| Err(Error::unanswered(self.timeout_ms)));
        reply.map_err(|error| self.endpoint.unreachable(error))
    }

    /// The reply's JSON, which may still hold a command's error.
    async fn post(&self, path: &[&str], body: String) -> Result<Value> {
        let request = self.request(path, body);
        let response = self.within_timeout(self.http.post(request)).await?;
        if response.sync_token.is_some() {
            *lock(&self.sync_token) = response.sync_token;
        }
        let is_reply = |json: &Value| {
            json.is_array() || json.get("result").is_some() || json.get("error").is_some()
        };
        match (response.status, serde_json::from_str(&response.body)) {
            (200 | 400, Ok(json)) if is_reply(&json) => Ok(json),
            (200, _) => Err(Error::new(
                ErrorKind::Unavailable,
                format!("{} does not speak Redis's REST protocol", self.url()),
            )),
            (status, _) => Err(self.endpoint.refusal(status, &response.body)),
        }
    }

    fn result(&self, mut reply: Value) -> Result<Value> {
        let Some(error) = reply["error"].as_str() else {
            let result = reply.get_mut("result").map(Value::take);
            return result.ok_or_else(|| Error::unreadable("it has no result"));
        };
        let message = format!("Redis answered: {}", self.endpoint.redact(error));
        let begins = |starts: &[&str]| starts.iter().any(|start| error.starts_with(start));
        Err(if begins(&PASSING_ERRORS) {
            Error::outage(message)
        } else if begins(&SERVER_ERRORS) {
            Error::new(ErrorKind::Unavailable, message)
        } else {
            Error::invalid(message)
        })
    }
}

/// A command, or a list of them, as a request's body.
fn json(words: &[impl serde::Serialize]) -> String {
    serde_json::to_string(words).unwrap_or_default()
}
