//! The core's Redis transport over a client of the user's. A request crosses into JavaScript as
//! one string, and its replies come back as one.

use fencepost::platform::{BoxFuture, BoxStream};
use fencepost::redis::{Event, Reply, Transport, Value};
use fencepost::runtime::settled;
use fencepost::{Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};
use js_sys::Promise;
use wasm_bindgen::prelude::*;

use crate::fetch::failure;

#[wasm_bindgen]
extern "C" {
    /// See `lib/redis/adapter.ts`.
    pub type RedisAdapter;

    #[wasm_bindgen(method)]
    fn send(this: &RedisAdapter, commands: &str) -> Promise;
    #[wasm_bindgen(method)]
    fn subscribe(this: &RedisAdapter, channel: &str) -> Subscription;

    type Subscription;

    #[wasm_bindgen(method)]
    fn next(this: &Subscription) -> Promise;
    #[wasm_bindgen(method)]
    fn close(this: &Subscription);
}

pub struct AdaptedRedis {
    adapter: RedisAdapter,
    address: String,
}

impl AdaptedRedis {
    pub fn new(adapter: RedisAdapter, address: String) -> Self {
        Self { adapter, address }
    }
}

/// A NUL stands between words, and U+0001 between commands. JSON takes several times as long.
fn encode(commands: &[&[&str]]) -> Result<String> {
    let mut text = String::with_capacity(256);
    for words in commands {
        for word in *words {
            // Names and labels have no control characters.
            if word.bytes().any(|byte| byte <= 1) {
                let message = "a key prefix must contain neither U+0000 nor U+0001";
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            text.push_str(word);
            text.push('\0');
        }
        text.pop();
        text.push('\u{1}');
    }
    text.pop();
    Ok(text)
}

/// Unsubscribes when dropped.
struct Listening(Subscription);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Transport for AdaptedRedis {
    fn address(&self) -> &str {
        &self.address
    }

    fn send<'a>(&'a self, commands: &'a [&'a [&'a str]]) -> BoxFuture<'a, Result<Vec<Reply>>> {
        Box::pin(async move {
            let replies = settled(self.adapter.send(&encode(commands)?)).await;
            let replies = replies.map_err(failure)?.as_string().unwrap_or_default();
            let Ok(Value::Array(replies)) = serde_json::from_str(&replies) else {
                return Ok(Vec::new());
            };
            let reply = |reply: Value| match reply["error"].as_str() {
                Some(said) => Err(said.into()),
                None => Ok(reply),
            };
            Ok(replies.into_iter().map(reply).collect())
        })
    }

    fn transaction<'a>(&'a self, _: &'a [&'a [&'a str]]) -> BoxFuture<'a, Result<Vec<Reply>>> {
        Box::pin(async { Err(Error::new(ErrorKind::Unsupported, "no transactions")) })
    }

    fn subscribe<'a>(
        &'a self,
        channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Event>>> {
        Box::pin(async move {
            let listening = Listening(self.adapter.subscribe(channel));
            let mut events: BoxStream<_> = Box::pin(stream::unfold(listening, |listening| async {
                let news = settled(listening.0.next()).await.ok()?;
                let event = match news.as_string() {
                    Some(message) => Event::Message(message),
                    None => news.is_truthy().then_some(Event::Subscribed)?,
                };
                Some((event, listening))
            }));
            // Waiting for it here puts a silent server under the client's time-out.
            let confirmation = events.next().await;
            let confirmation = confirmation.ok_or_else(|| Error::outage("no subscription"))?;
            Ok(Box::pin(stream::iter([confirmation]).chain(events)) as BoxStream<_>)
        })
    }
}
