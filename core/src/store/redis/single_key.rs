use std::sync::{Arc, LazyLock};

use super::{optional, run, unexpected_shape, wakeups};
use crate::platform::{BoxFuture, BoxStream};
use crate::queue::FENCE_MEMORY_MS;
use crate::redis::{Redis, Script, Subscriptions};
use crate::store::{Attempt, Bid, Capabilities, Hint, Holder, Status, Store, Wakeup, Waking};
use crate::{Error, Mode, Result};

static SPIN: LazyLock<Script> = LazyLock::new(|| script(include_str!("spin.lua")));
static PUBSUB: LazyLock<Script> = LazyLock::new(|| script(include_str!("pubsub.lua")));

fn script(protocol: &str) -> Script {
    let operations = include_str!("single_key.lua");
    Script::new(format!(
        "local FENCE_MEMORY_MS = {FENCE_MEMORY_MS}\n{protocol}{operations}"
    ))
}

/// A lock whose Redis key is its name, as other libraries have it. It keeps no queue.
pub struct SingleKey {
    redis: Redis,
    script: &'static Script,
    subscriptions: Option<Arc<Subscriptions>>,
    fenced: bool,
}

impl SingleKey {
    /// `SET NX PX`, polled with back-off. It excludes `@upstash/lock` and node-redlock.
    pub fn spin(redis: Redis) -> Self {
        Self {
            redis,
            script: &SPIN,
            subscriptions: None,
            fenced: true,
        }
    }

    /// Redisson's `RLock`. The two exclude each other, and wake each other by publishing.
    pub fn pubsub(redis: Redis) -> Self {
        Self {
            subscriptions: Some(Subscriptions::new(redis.clone())),
            script: &PUBSUB,
            fenced: true,
            redis,
        }
    }

    /// One node's fences say nothing about a majority, so Redlock does not pay for them.
    pub(crate) fn redlock_node(redis: Redis) -> Self {
        Self {
            fenced: false,
            ..Self::spin(redis)
        }
    }

    async fn run(&self, verb: &str, name: &str, owner: &str, args: &[&str]) -> Result<Vec<i64>> {
        if name.starts_with("fencepost:") {
            return Err(Error::invalid(
                "names that start with \"fencepost:\" are kept for the store's own keys",
            ));
        }
        let key = |name: &str| self.redis.lock_key(name);
        let keys: [&str; 3] = [
            &key(name),
            &key(&format!("fencepost:fence:{name}")),
            &key(&format!("fencepost:left:{owner}")),
        ];
        let args = [&[verb, owner], args].concat();
        run(&self.redis, self.script, &keys, &args).await
    }

    /// Redisson's name for the channel of a lock.
    fn channel(&self, name: &str) -> String {
        let key = self.redis.lock_key(name);
        if key.contains('{') {
            format!("redisson_lock__channel:{key}")
        } else {
            format!("redisson_lock__channel:{{{key}}}")
        }
    }
}

impl Store for SingleKey {
    fn capabilities(&self) -> Capabilities {
        let waking = match self.subscriptions {
            Some(_) => Waking::Push,
            None => Waking::Poll,
        };
        Capabilities {
            queue: false,
            waking,
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        Box::pin(async move {
            let args: [&str; 2] = [&bid.lease_ms.to_string(), &self.fenced.to_string()];
            match self.run("acquire", name, &bid.owner, &args).await?[..] {
                [1, fence] => Ok(Attempt::Granted {
                    fence: optional(fence),
                    valid_ms: bid.lease_ms,
                }),
                [0, expires_in_ms] => Ok(Attempt::Wait(Hint {
                    expires_in_ms: optional(expires_in_ms),
                    ..Hint::default()
                })),
                _ => Err(unexpected_shape()),
            }
        })
    }

    fn renew<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        _fence: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let lease_ms = bid.lease_ms.to_string();
            Ok(self.run("renew", name, &bid.owner, &[&lease_ms]).await? == [1])
        })
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        tombstone_ms: u64,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let args: [&str; 2] = [&tombstone_ms.to_string(), &self.channel(name)];
            Ok(self.run("release", name, &bid.owner, &args).await? == [1])
        })
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        const NO_SUCH_KEY: i64 = -2;
        Box::pin(async move {
            let holders = match self.run("inspect", name, "", &[]).await?[..] {
                [NO_SUCH_KEY] => Vec::new(),
                [expires_in_ms] => vec![Holder {
                    mode: Mode::Exclusive,
                    fence: None,
                    expires_in_ms: optional(expires_in_ms),
                }],
                _ => return Err(unexpected_shape()),
            };
            Ok(Status {
                holders,
                waiting: None,
            })
        })
    }

    fn wakeups(&self, name: &str, _owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        let subscriptions = self.subscriptions.as_ref()?;
        let read = |_: &str| Some(Wakeup::Freed);
        Some(wakeups(subscriptions, self.channel(name), read))
    }

    fn close(&self) {
        if let Some(subscriptions) = &self.subscriptions {
            subscriptions.close();
        }
    }
}
