//! The stores that keep a lock on one Redis.

mod fair;
mod names;
mod single_key;
mod subscriptions;

pub use self::fair::Fair;
pub use self::single_key::SingleKey;
use crate::limits::{MOST_PERMITS, MOST_WAITERS};
use crate::queue::{
    EXPIRY_WATCHERS, FARTHEST_FENCE_MS, FENCE_MEMORY_MS, LONG_TOMBSTONE_MS, LONGEST_HANDOFF_MS,
    MOST_COUNTED_AHEAD, OFFER_MS, OVERDUE_MS, SILENCE_MS,
};
use crate::redis::{Redis, Script, ScriptCall, Value};
use crate::{Error, ErrorKind, Result};

/// A lock's script: the constants, the checks, and these two files.
fn script(definitions: &str, operations: &str) -> Script {
    Script::new(format!(
        "local SILENCE_MS, OVERDUE_MS, OFFER_MS = {SILENCE_MS}, {OVERDUE_MS}, {OFFER_MS}\n\
         local LONGEST_HANDOFF_MS, LONG_TOMBSTONE_MS = {LONGEST_HANDOFF_MS}, {LONG_TOMBSTONE_MS}\n\
         local FENCE_MEMORY_MS, FARTHEST_FENCE_MS = {FENCE_MEMORY_MS}, {FARTHEST_FENCE_MS}\n\
         local EXPIRY_WATCHERS, MOST_COUNTED_AHEAD = {EXPIRY_WATCHERS}, {MOST_COUNTED_AHEAD}\n\
         local MOST_PERMITS, MOST_WAITERS = {MOST_PERMITS}, {MOST_WAITERS}\n\
         {}{definitions}{operations}",
        include_str!("checks.lua")
    ))
}

fn queue_key(redis: &Redis, name: &str) -> String {
    redis.lock_key("fencepost:queue:") + name
}

fn words(words: &[&dyn ToString]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

/// Runs a lock's script once for each call, in one request. Each reply is a list.
async fn run_each(redis: &Redis, script: &Script, calls: &[ScriptCall]) -> Vec<Result<Vec<Value>>> {
    let list = |reply: Result<Value>| match reply.map_err(explained)? {
        Value::Array(list) => Ok(list),
        _ => Err(unexpected_shape()),
    };
    let replies = redis.eval_each(script, calls).await;
    replies.into_iter().map(list).collect()
}

/// Puts into words what the scripts raise.
fn explained(error: Error) -> Error {
    let message = error.to_string();
    if let Some((_, rest)) = message.split_once("MAY_EVICT ") {
        let policy = rest.split(' ').next().unwrap_or_default();
        let message = format!(
            "Redis's maxmemory-policy is {policy}, so it may evict a held lock and grant it again; \
             set the policy to noeviction, or accept the risk with allow_eviction (allowEviction)"
        );
        return Error::new(ErrorKind::Unavailable, message);
    }
    Error::invalid(if message.contains("HELD_AS_QUEUE") {
        "the name is in use under the protocol \"fair\"; all its users must choose the same"
    } else if message.contains("HELD_AS_SINGLE_KEY") {
        "the name is in use under the protocol \"spin\" or \"pubsub\"; all its users must choose the same"
    } else if message.contains("WRONGTYPE") {
        "the lock's key holds other data, or a lock under another protocol"
    } else {
        return error;
    })
}

/// The whole numbers with which a reply starts.
fn numbers(reply: &[Value]) -> Vec<i64> {
    reply.iter().map_while(number).collect()
}

/// A client may be set to give numbers as text, as by ioredis's `stringNumbers`.
fn number(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Scripts answer with a negative number for "none".
fn optional(number: i64) -> Option<u64> {
    number.try_into().ok()
}

fn unexpected_shape() -> Error {
    Error::unreadable("it is not the list that the script returns")
}
