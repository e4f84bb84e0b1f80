//! The stores that keep a lock on one Redis.

mod fair;
mod single_key;

use std::future::ready;
use std::sync::Arc;

use futures_util::StreamExt;

pub use self::fair::Fair;
pub use self::single_key::SingleKey;
use super::Wakeup;
use crate::platform::{BoxStream, MaybeSend};
use crate::redis::{Event, Redis, Script, Subscriptions};
use crate::{Error, Result};

/// Runs a script whose reply is a list of whole numbers.
async fn run(redis: &Redis, script: &Script, keys: &[&str], args: &[&str]) -> Result<Vec<i64>> {
    let reply = redis.eval(script, keys, args).await.map_err(|error| {
        error.reworded(|message| {
            if message.contains("WRONGTYPE") {
                "the lock's key holds other data, or a lock under another protocol".into()
            } else {
                message.into()
            }
        })
    })?;
    let numbers = reply.as_array();
    let numbers = numbers.and_then(|list| list.iter().map(|item| item.as_i64()).collect());
    numbers.ok_or_else(|| Error::unreadable("it is not a list of whole numbers"))
}

/// Scripts answer with a negative number for "none".
fn optional(number: i64) -> Option<u64> {
    number.try_into().ok()
}

fn unexpected_shape() -> Error {
    Error::unreadable("the script returned too many or too few numbers")
}

/// The wake-ups on `channel`, where `read` says what a message means to this waiter.
fn wakeups(
    subscriptions: &Arc<Subscriptions>,
    channel: String,
    read: impl Fn(&str) -> Option<Wakeup> + MaybeSend + 'static,
) -> BoxStream<'static, Wakeup> {
    Box::pin(subscriptions.listen(channel).filter_map(move |news| {
        ready(match news {
            Some(Event::Subscribed) => Some(Wakeup::Listening),
            Some(Event::Message(message)) => read(&message),
            None => Some(Wakeup::Deaf),
        })
    }))
}
