//! Subscriptions that reconnect, that waiters share, and that end when nobody waits.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};

use super::{Event, Redis};
use crate::Bell;
use crate::mail::Mail;
use crate::platform::{BoxStream, lock};
use crate::runtime::first;

/// A subscription outlives its last waiter by one or two of these, in case another comes.
const LINGER_MS: u64 = 250;
const FIRST_RECONNECT_MS: u64 = 100;
const SLOWEST_RECONNECT_MS: u64 = 5_000;

/// An event, or `None` when the connection has failed.
pub type News = Option<Event>;

pub struct Subscriptions {
    redis: Redis,
    mail: Arc<Mail<News>>,
    open: Mutex<BTreeMap<String, Channel>>,
    closed: AtomicBool,
    closing: Bell,
}

#[derive(Default)]
struct Channel {
    broken: bool,
    recently_wanted: bool,
}

impl Subscriptions {
    pub fn new(redis: Redis) -> Arc<Self> {
        Arc::new(Self {
            redis,
            mail: Arc::default(),
            open: Mutex::default(),
            closed: AtomicBool::new(false),
            closing: Bell::default(),
        })
    }

    /// News of `channel` from now on. If no connection is open, the first poll opens one.
    pub fn listen(self: &Arc<Self>, channel: String) -> BoxStream<'static, News> {
        if self.redis.runtime().is_request_scoped() {
            return reconnecting(self.redis.clone(), channel);
        }
        let inbox = self.mail.open(&channel);
        let this = self.clone();
        let opening = stream::once(async move { this.open(channel) });
        Box::pin(opening.filter_map(ready).chain(inbox.into_stream()))
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
        self.closing.ring();
    }

    /// Makes sure that the channel is being read. A latecomer is told if its connection is broken.
    fn open(self: Arc<Self>, channel: String) -> Option<News> {
        let mut open = lock(&self.open);
        if let Some(state) = open.get_mut(&channel) {
            state.recently_wanted = true;
            return state.broken.then_some(None);
        }
        open.insert(channel.clone(), Channel::default());
        drop(open);
        let runtime = self.redis.runtime().clone();
        runtime.spawn(Box::pin(async move {
            let closed = self
                .closing
                .until(|| self.closed.load(Relaxed).then_some(()));
            let ended = first(closed, self.until_unwanted(&channel));
            first(ended, self.forward(&channel)).await;
        }));
        None
    }

    async fn forward(&self, channel: &str) {
        let mut all_news = reconnecting(self.redis.clone(), channel.into());
        while let Some(news) = all_news.next().await {
            if let Some(state) = lock(&self.open).get_mut(channel) {
                state.broken = news.is_none();
            }
            self.mail.send(channel, &news);
        }
    }

    async fn until_unwanted(&self, channel: &str) {
        loop {
            self.redis.runtime().sleep(LINGER_MS).await;
            let mut open = lock(&self.open);
            let wanted = self.mail.has_listeners(channel);
            let state = open.entry(channel.into()).or_default();
            if !std::mem::replace(&mut state.recently_wanted, wanted) && !wanted {
                open.remove(channel);
                return;
            }
        }
    }
}

fn reconnecting(redis: Redis, channel: String) -> BoxStream<'static, News> {
    let connections = stream::unfold(
        (redis, channel, 0),
        |(redis, channel, pause_ms)| async move {
            if pause_ms > 0 {
                redis.runtime().sleep(pause_ms).await;
            }
            let events = stream::iter(redis.subscribe(&channel).await).flatten();
            let news = events.map(Some).chain(stream::iter([None]));
            let pause_ms = (pause_ms * 2).clamp(FIRST_RECONNECT_MS, SLOWEST_RECONNECT_MS);
            Some((news, (redis, channel, pause_ms)))
        },
    );
    Box::pin(connections.flatten())
}
