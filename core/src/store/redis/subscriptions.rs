//! Subscriptions that reconnect, that waiters share, and that end when nobody waits.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};

use crate::platform::{BoxFuture, BoxStream, lock};
use crate::redis::{Event, Redis};
use crate::runtime::first;
use crate::sorted_map::SortedMap;
use crate::store::Wakeup;
use crate::store::listeners::Listeners;

/// A subscription outlives its last waiter by one or two of these, in case another comes.
const LINGER_MS: u64 = 250;
const FIRST_RECONNECT_MS: u64 = 100;
const SLOWEST_RECONNECT_MS: u64 = 5_000;
/// A server that confirms each subscription and ends it at once is asked again this often.
const FLAPPING_MS: u64 = 500;

pub struct Subscriptions {
    redis: Redis,
    /// What a message means.
    read: fn(&str) -> Option<Wakeup>,
    listeners: Arc<Listeners>,
    open: Mutex<SortedMap<String, Channel>>,
}

#[derive(Default)]
struct Channel {
    broken: bool,
    recently_wanted: bool,
}

impl Subscriptions {
    pub fn new(redis: Redis, read: fn(&str) -> Option<Wakeup>) -> Arc<Self> {
        Arc::new(Self {
            redis,
            read,
            listeners: Arc::default(),
            open: Mutex::default(),
        })
    }

    /// The wake-ups on `channel` from now on, from only the messages whose first word is `topic`.
    /// If no connection is open, the first poll opens one.
    pub fn listen(self: &Arc<Self>, channel: String, topic: &str) -> BoxStream<'static, Wakeup> {
        if self.redis.runtime().is_request_scoped() {
            let own = (self.connection(channel), topic.to_owned());
            return Box::pin(stream::unfold(own, |(mut connection, wanted)| async {
                loop {
                    let (topic, wakeup) = connection.next().await;
                    if topic.is_none_or(|topic| topic == wanted) {
                        return Some((wakeup, (connection, wanted)));
                    }
                }
            }));
        }
        let mut wakeups = self
            .listeners
            .listen(address(&channel, topic))
            .into_stream();
        let mut unopened = Some((self.clone(), channel));
        Box::pin(stream::poll_fn(move |context| {
            match unopened
                .take()
                .and_then(|(this, channel)| this.open(channel))
            {
                None => wakeups.poll_next_unpin(context),
                deaf => deaf.into(),
            }
        }))
    }

    /// Makes sure that the channel is being read. A latecomer is told if its connection is broken.
    fn open(self: Arc<Self>, channel: String) -> Option<Wakeup> {
        let mut open = lock(&self.open);
        if let Some(state) = open.get_mut(&channel) {
            state.recently_wanted = true;
            return state.broken.then_some(Wakeup::Deaf);
        }
        open.get_or_insert(channel.clone(), Channel::default());
        drop(open);
        let runtime = self.redis.runtime().clone();
        runtime.spawn(Box::pin(async move {
            first(self.until_unwanted(&channel), self.forward(&channel)).await;
        }));
        None
    }

    async fn forward(&self, channel: &str) {
        let mut connection = self.connection(channel.into());
        loop {
            let (topic, wakeup) = connection.next().await;
            if let Some(state) = lock(&self.open).get_mut(channel) {
                state.broken = wakeup == Wakeup::Deaf;
            }
            match topic {
                Some(topic) => self.listeners.wake(&address(channel, &topic), wakeup),
                None => self.listeners.wake_all(&address(channel, ""), wakeup),
            }
        }
    }

    async fn until_unwanted(&self, channel: &str) {
        loop {
            self.redis.runtime().sleep(LINGER_MS).await;
            let mut open = lock(&self.open);
            let wanted = self.listeners.has_any(&address(channel, ""));
            let state = open.get_or_insert(channel.into(), Channel::default());
            if !std::mem::replace(&mut state.recently_wanted, wanted) && !wanted {
                open.remove(channel);
                return;
            }
        }
    }

    fn connection(&self, channel: String) -> Connection {
        Connection {
            redis: self.redis.clone(),
            read: self.read,
            channel,
            events: None,
            pause_ms: 0,
            subscribed_at_ms: None,
        }
    }
}

fn address(channel: &str, topic: &str) -> String {
    [channel, topic].join("\n")
}

struct Connection {
    redis: Redis,
    read: fn(&str) -> Option<Wakeup>,
    channel: String,
    events: Option<BoxStream<'static, Event>>,
    /// Before the next attempt to connect.
    pause_ms: u64,
    subscribed_at_ms: Option<u64>,
}

impl Connection {
    /// The next wake-up, with its topic unless it is for every listener.
    fn next(&mut self) -> BoxFuture<'_, (Option<String>, Wakeup)> {
        Box::pin(async {
            let runtime = self.redis.runtime();
            if self.events.is_none() {
                if self.pause_ms > 0 {
                    runtime.sleep(self.pause_ms).await;
                }
                self.events = self.redis.subscribe(&self.channel).await.ok();
            }
            while let Some(events) = &mut self.events
                && let Some(event) = events.next().await
            {
                self.subscribed_at_ms.get_or_insert(runtime.now_ms());
                let Event::Message(message) = event else {
                    return (None, Wakeup::Listening);
                };
                if let Some(wakeup) = (self.read)(&message) {
                    return (message.split(' ').next().map(String::from), wakeup);
                }
            }
            self.events = None;
            // Only failures in a row lengthen the pause.
            let pause_ms = match self.subscribed_at_ms.take() {
                Some(since_ms) => FLAPPING_MS.saturating_sub(runtime.now_ms() - since_ms),
                None => self.pause_ms * 2,
            };
            self.pause_ms = pause_ms.clamp(FIRST_RECONNECT_MS, SLOWEST_RECONNECT_MS);
            (None, Wakeup::Deaf)
        })
    }
}
