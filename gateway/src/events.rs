//! Subscriptions, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use redis::aio::PubSub;
use redis::{Msg, RedisResult};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use crate::failure::Failure;
use crate::link::connecting;
use crate::{Gateway, command};

/// A client that is this far behind is cut off.
const MAX_UNREAD_BYTES: usize = 16 * 1024 * 1024;
/// After this much silence, check that Redis is still there and keep proxies from hanging up.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// An event's text, and its share of `MAX_UNREAD_BYTES`.
type Unread = (String, OwnedSemaphorePermit);

#[derive(Clone, Copy)]
pub enum Topics {
    Channels,
    Patterns,
}

/// Answers only once Redis has confirmed, so a client that saw the first event misses no message.
pub async fn subscribe(gateway: &Gateway, topics: Topics, path: &str) -> Result<Response, Failure> {
    if path.is_empty() {
        return Err(Failure::refused("ERR name a channel: /subscribe/CHANNEL"));
    }
    let (mut stopping, mut demotions) = (gateway.stopping.subscribe(), gateway.link.demotions());
    let (subscriber, confirmations) = connecting(open(gateway, topics, path)).await?;
    let (sender, mut receiver) = mpsc::unbounded_channel();
    // The end of this task is the end of the stream.
    tokio::spawn(async move {
        tokio::select! {
            () = forward(subscriber, &sender) => {}
            () = sender.closed() => {}
            _ = stopping.wait_for(|stopping| *stopping) => {}
            // The old primary may not hear what is published on the new one.
            _ = demotions.changed() => {}
        }
    });

    let unread = stream::poll_fn(move |context| receiver.poll_recv(context));
    let events = stream::iter([confirmations])
        .chain(unread.map(|(text, _room)| text))
        .map(Ok::<_, Infallible>);
    let headers = [
        (header::CONTENT_TYPE, "text/event-stream"),
        (header::CACHE_CONTROL, "no-cache"),
        // Asks nginx not to hold events back.
        (header::HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    Ok((headers, Body::from_stream(events)).into_response())
}

async fn open(gateway: &Gateway, topics: Topics, path: &str) -> RedisResult<(PubSub, String)> {
    let mut subscriber = gateway.link.subscriber().await?;
    let mut confirmations = String::new();
    for (name, count) in command::segments(path).iter().zip(1..) {
        let kind: &[u8] = match topics {
            Topics::Channels => subscriber.subscribe(name).await.map(|()| b"subscribe")?,
            Topics::Patterns => subscriber.psubscribe(name).await.map(|()| b"psubscribe")?,
        };
        confirmations += &event(&[kind, name, count.to_string().as_bytes()]);
    }
    Ok((subscriber, confirmations))
}

/// Runs until Redis goes away or the client falls behind. It never waits for the client, since
/// `redis` would meanwhile queue the messages without limit.
async fn forward(subscriber: PubSub, client: &mpsc::UnboundedSender<Unread>) {
    let (mut control, mut messages) = subscriber.split();
    let room = Arc::new(Semaphore::new(MAX_UNREAD_BYTES));
    loop {
        let text = match timeout(KEEP_ALIVE, messages.next()).await {
            Ok(Some(message)) => message_event(&message),
            Err(_) if connecting(control.ping::<()>()).await.is_ok() => ":\n\n".to_owned(),
            Ok(None) | Err(_) => return,
        };
        // An event larger than the limit still reaches a client that has read all the others.
        let bytes = (size_of::<Unread>() + text.len()).min(MAX_UNREAD_BYTES);
        let Ok(share) = room.clone().try_acquire_many_owned(bytes as u32) else {
            return;
        };
        drop(client.send((text, share)));
    }
}

fn message_event(message: &Msg) -> String {
    let channel: Vec<u8> = message.get_channel().unwrap_or_default();
    let payload = message.get_payload_bytes();
    if message.from_pattern() {
        let pattern: Vec<u8> = message.get_pattern().unwrap_or_default();
        event(&[b"pmessage", &pattern, &channel, payload])
    } else {
        event(&[b"message", &channel, payload])
    }
}

/// Clients take each line for an event, so a raw line break would let a payload forge one.
fn event(fields: &[&[u8]]) -> String {
    let line = String::from_utf8_lossy(&fields.join(&b','))
        .replace('\n', "\\n")
        .replace('\r', "\\r");
    ["data: ", &line, "\n\n"].concat()
}
