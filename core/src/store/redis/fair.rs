use std::sync::{Arc, LazyLock, OnceLock};

use super::{optional, run, unexpected_shape, wakeups};
use crate::platform::{BoxFuture, BoxStream};
use crate::queue::{
    FENCE_MEMORY_MS, MOST_TOMBSTONES, MOST_WAITERS, OVERDUE_MS, Operation, Outcome,
    SHORT_TOMBSTONE_MS, SILENCE_MS,
};
use crate::redis::{Redis, Script, Subscriptions};
use crate::store::{Attempt, Hint, Holder, QueueHost, Status, Wakeup, Waking};
use crate::{Error, Mode, Result};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(format!(
        "local SILENCE_MS, OVERDUE_MS, FENCE_MEMORY_MS = {SILENCE_MS}, {OVERDUE_MS}, {FENCE_MEMORY_MS}\n\
         local SHORT_TOMBSTONE_MS, MOST_TOMBSTONES = {SHORT_TOMBSTONE_MS}, {MOST_TOMBSTONES}\n\
         local MOST_WAITERS = {MOST_WAITERS}\n{}",
        include_str!("fair.lua")
    ))
});

/// The queue lock on Redis, and the one to choose by default. A release hands the lock to the
/// next waiter and pushes the grant to it, so a change of holder takes one round trip.
pub struct Fair {
    redis: Redis,
    subscriptions: Arc<Subscriptions>,
    /// Made on first use: a Worker has no randomness while its module loads.
    client_id: OnceLock<String>,
}

impl Fair {
    /// Keeps each lock under the key `fencepost:queue:NAME`.
    pub fn new(redis: Redis) -> Self {
        Self {
            subscriptions: Subscriptions::new(redis.clone()),
            client_id: OnceLock::new(),
            redis,
        }
    }

    /// Applies an operation, and tells at what time: Redis's, in microseconds since the epoch.
    pub async fn apply_timed(&self, name: &str, operation: &Operation) -> Result<(Outcome, u64)> {
        let key = self.redis.lock_key(&format!("fencepost:queue:{name}"));
        let args = self.arguments(operation)?;
        let args: Vec<&str> = args.iter().map(String::as_str).collect();
        let mut reply = run(&self.redis, &SCRIPT, &[&key], &args).await?;
        let now_us = reply.pop().and_then(optional);
        let timed = now_us.and_then(|now_us| Some((outcome(operation, &reply, now_us)?, now_us)));
        timed.ok_or_else(unexpected_shape)
    }

    fn arguments(&self, operation: &Operation) -> Result<Vec<String>> {
        let args: &[&dyn ToString] = match operation {
            Operation::Acquire(bid) => &[
                &"acquire",
                &bid.owner,
                &bid.lease_ms,
                &bid.capacity,
                &bid.steal,
                &bid.enqueue,
                &self.channel(&bid.owner),
            ],
            Operation::Renew {
                owner,
                fence,
                lease_ms,
            } => &[&"renew", owner, fence, lease_ms],
            Operation::Release {
                owner,
                tombstone_ms,
            } => &[&"release", owner, tombstone_ms],
            Operation::Inspect => &[&"inspect"],
        };
        let args: Vec<String> = args.iter().map(|arg| arg.to_string()).collect();
        // The script separates what it stores by spaces.
        if args.iter().any(|arg| arg.contains(char::is_whitespace)) {
            return Err(Error::invalid("an owner must not contain spaces"));
        }
        Ok(args)
    }

    /// One channel for the client, or one for each waiter where they cannot share a connection.
    fn channel(&self, owner: &str) -> String {
        let runtime = self.redis.runtime();
        let listener = if runtime.is_request_scoped() {
            owner
        } else {
            self.client_id.get_or_init(|| runtime.unique_id())
        };
        format!("fencepost:wake:{listener}")
    }
}

impl QueueHost for Fair {
    fn waking(&self) -> Waking {
        Waking::Push
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move { Ok(self.apply_timed(name, &operation).await?.0) })
    }

    fn handoffs(&self, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        let start = format!("{owner} ");
        let read = move |message: &str| {
            let (fence, expires_at_ms) = message.strip_prefix(&start)?.split_once(' ')?;
            Some(Wakeup::Granted {
                fence: fence.parse().ok()?,
                expires_at_ms: expires_at_ms.parse().ok()?,
            })
        };
        Some(wakeups(&self.subscriptions, self.channel(owner), read))
    }

    fn disconnect(&self) {
        self.subscriptions.close();
    }
}

fn outcome(operation: &Operation, reply: &[i64], now_us: u64) -> Option<Outcome> {
    Some(match (operation, reply) {
        (Operation::Acquire(_), &[1, fence, valid_ms]) => Outcome::Attempt(Attempt::Granted {
            fence: optional(fence),
            valid_ms: optional(valid_ms)?,
        }),
        (Operation::Acquire(_), &[0, ahead, expires_in_ms]) => {
            Outcome::Attempt(Attempt::Wait(Hint {
                ahead: ahead.try_into().ok(),
                expires_in_ms: optional(expires_in_ms),
                store_now_ms: Some(now_us / 1000),
            }))
        }
        (Operation::Renew { .. } | Operation::Release { .. }, &[held]) => Outcome::Held(held == 1),
        (Operation::Inspect, &[waiting, ref holders @ ..]) => Outcome::Status(Status {
            holders: holders.as_chunks().0.iter().map(holder).collect(),
            waiting: waiting.try_into().ok(),
        }),
        _ => return None,
    })
}

fn holder(&[capacity, fence, expires_in_ms]: &[i64; 3]) -> Holder {
    Holder {
        mode: Mode::from_capacity(capacity as u32),
        fence: optional(fence),
        expires_in_ms: optional(expires_in_ms),
    }
}
