//! The event stream of one subscription.

use std::sync::Arc;

use fencepost::http::Chunks;
use futures_channel::mpsc::{UnboundedSender, unbounded};
use futures_util::{FutureExt, StreamExt};

use crate::Fault;
use crate::world::{Link, World};

pub struct Subscriber {
    world: Arc<World>,
    link: Link,
    channel: String,
    /// Each event, with when it arrives. A late one holds back those behind it.
    events: UnboundedSender<(u64, String)>,
}

impl Subscriber {
    pub fn new(world: &Arc<World>, link: Link, channel: String) -> (Self, Chunks) {
        let (events, sent) = unbounded();
        drop(events.unbounded_send((0, format!("data: subscribe,{channel},1\n\n"))));
        let subscriber = Self {
            world: world.clone(),
            link,
            channel,
            events,
        };
        let world = world.clone();
        let arrive = move |(at_us, event): (u64, String)| {
            world.sleep_until(at_us).map(|()| event.into_bytes())
        };
        (subscriber, Box::pin(sent.then(arrive)))
    }

    /// Sends a message, if it is on this channel. False if the stream has ended.
    pub fn push(&self, channel: &str, message: &str) -> bool {
        if self.events.is_closed() || channel != self.channel {
            return !self.events.is_closed();
        }
        if self.link.is_severed() || self.link.strikes(Fault::PushDropped) {
            return true;
        }
        if self.link.strikes(Fault::StreamCut) {
            return false;
        }
        let delay_us = self.link.delay_us(self.link.strikes(Fault::PushLate));
        let event = format!("data: message,{channel},{message}\n\n");
        let arrival = (self.world.now_us() + delay_us, event);
        self.events.unbounded_send(arrival).is_ok()
    }
}
