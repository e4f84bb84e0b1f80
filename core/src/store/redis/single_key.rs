use std::sync::{Arc, LazyLock};

use super::subscriptions::Subscriptions;
use super::{numbers, optional, queue_key, run_each, unexpected_shape, words};
use crate::platform::{BoxFuture, BoxStream};
use crate::redis::{Redis, Script, ScriptCall, Value};
use crate::store::{
    Attempt, Bid, Capabilities, Hint, Holder, Release, Renewal, Status, Store, Wakeup, Waking,
};
use crate::{Error, Mode, Result};

static SPIN: LazyLock<Script> = LazyLock::new(|| script(include_str!("spin.lua")));
static PUBSUB: LazyLock<Script> = LazyLock::new(|| script(include_str!("pubsub.lua")));

/// What Redisson publishes when it releases a lock.
const UNLOCKED: &str = "0";

fn script(protocol: &str) -> Script {
    super::script(protocol, include_str!("single_key.lua"))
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
            subscriptions: Some(Subscriptions::new(redis.clone(), |_| Some(Wakeup::Freed))),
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

    fn call(&self, verb: &str, name: &str, owner: &str, args: &[&dyn ToString]) -> ScriptCall {
        let keys = vec![
            self.redis.lock_key(name),
            self.redis.lock_key(&format!("fencepost:fence:{name}")),
            self.tombstone_key(owner),
            queue_key(&self.redis, name),
        ];
        let mut call = ScriptCall {
            keys,
            args: words(&[&verb, &owner]),
        };
        call.args.append(&mut words(args));
        call
    }

    async fn run(&self, name: &str, call: ScriptCall) -> Result<Vec<i64>> {
        if name.starts_with("fencepost:") {
            return Err(Error::invalid(
                "names that start with \"fencepost:\" are kept for the store's own keys",
            ));
        }
        let mut replies = run_each(&self.redis, self.script, &[call]).await;
        Ok(numbers(&replies.remove(0)?))
    }

    fn tombstone_key(&self, owner: &str) -> String {
        self.redis.lock_key(&format!("fencepost:left:{owner}"))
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
            nodes: 1,
        }
    }

    fn acquire<'a>(&'a self, name: &'a str, bid: &'a Bid) -> BoxFuture<'a, Result<Attempt>> {
        Box::pin(async move {
            let check_eviction = self.redis.is_eviction_check_due();
            let call = self.call(
                "acquire",
                name,
                &bid.owner,
                &[&bid.lease_ms, &self.fenced, &check_eviction],
            );
            let reply = self.run(name, call).await?;
            if check_eviction {
                self.redis.note_eviction_check();
            }
            match reply[..] {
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

    fn renew<'a>(&'a self, renewals: &'a [Renewal]) -> BoxFuture<'a, Vec<Result<bool>>> {
        Box::pin(async move {
            let call = |it: &Renewal| self.call("renew", &it.name, &it.owner, &[&it.lease_ms]);
            let calls = Vec::from_iter(renewals.iter().map(call));
            let is_held = |reply: Result<Vec<Value>>| Ok(numbers(&reply?) == [1]);
            let replies = run_each(&self.redis, self.script, &calls).await;
            replies.into_iter().map(is_held).collect()
        })
    }

    fn transfer<'a>(
        &'a self,
        grant: &'a Renewal,
        successor: &'a str,
    ) -> BoxFuture<'a, Result<bool>> {
        let Renewal { name, owner, .. } = grant;
        let mut call = self.call("transfer", name, owner, &[&successor, &grant.lease_ms]);
        call.keys.push(self.tombstone_key(successor));
        Box::pin(async move { Ok(self.run(name, call).await? == [1]) })
    }

    fn release<'a>(
        &'a self,
        name: &'a str,
        bid: &'a Bid,
        release: Release,
    ) -> BoxFuture<'a, Result<bool>> {
        let channel = self.channel(name);
        let args: [&dyn ToString; 3] = [&release.tombstone_ms, &channel, &release.used_fence];
        let call = self.call("release", name, &bid.owner, &args);
        Box::pin(async move { Ok(self.run(name, call).await? == [1] || release.is_resend) })
    }

    fn inspect<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Status>> {
        const NO_SUCH_KEY: i64 = -2;
        Box::pin(async move {
            let call = self.call("inspect", name, "", &[]);
            let holders = match self.run(name, call).await?[..] {
                [NO_SUCH_KEY] => Vec::new(),
                [expires_in_ms] => vec![Holder {
                    mode: Mode::Exclusive,
                    fence: None,
                    expires_in_ms: optional(expires_in_ms),
                    held_for_ms: None,
                    label: None,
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
        Some(subscriptions.listen(self.channel(name), UNLOCKED))
    }
}
