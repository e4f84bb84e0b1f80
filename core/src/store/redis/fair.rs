use std::sync::{Arc, LazyLock, OnceLock};

use super::names::scan;
use super::subscriptions::Subscriptions;
use super::{number, numbers, optional, queue_key, run_each, unexpected_shape, words};
use crate::Result;
use crate::limits::MOST_OPERATIONS;
use crate::platform::{BoxFuture, BoxStream};
use crate::queue::{NamedOperation, Operation, Outcome, holder_of_record};
use crate::redis::{Redis, Script, ScriptCall, Value};
use crate::store::{Attempt, Hint, QueueHost, Status, Wakeup, Waking};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let definitions = concat!(include_str!("uncontended.lua"), include_str!("records.lua"));
    super::script(definitions, include_str!("fair.lua"))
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
            subscriptions: Subscriptions::new(redis.clone(), handoff),
            client_id: OnceLock::new(),
            redis,
        }
    }

    fn call(&self, named: &NamedOperation, check_eviction: bool) -> ScriptCall {
        let NamedOperation { name, operation } = named;
        let mut keys = vec![queue_key(&self.redis, name)];
        let mut args = match operation {
            Operation::Acquire(bid) => {
                keys.push(self.redis.lock_key(name));
                words(&[
                    &"acquire",
                    &bid.owner,
                    &bid.lease_ms,
                    &bid.capacity,
                    &bid.enqueue,
                    &self.channel(&bid.owner),
                    &bid.label,
                    flag(check_eviction),
                    flag(bid.steal),
                ])
            }
            Operation::Renew {
                owner,
                fence,
                lease_ms,
            } => words(&[&"renew", owner, fence, lease_ms]),
            Operation::Transfer {
                owner,
                successor,
                fence,
                lease_ms,
            } => words(&[&"transfer", owner, successor, fence, lease_ms]),
            Operation::Release {
                owner,
                tombstone_ms,
                is_resend,
                used_fence,
            } => {
                let used_fence: &dyn ToString = if *used_fence == 0 { &"" } else { used_fence };
                words(&[
                    &"release",
                    owner,
                    tombstone_ms,
                    used_fence,
                    flag(*is_resend),
                ])
            }
            Operation::Inspect => words(&[&"inspect"]),
        };
        // Every word costs time in the client and in Redis, and the last ones are seldom set.
        while args.pop_if(|word| word.is_empty()).is_some() {}
        ScriptCall { keys, args }
    }

    /// One channel for the client, or one for each waiter where they cannot share a connection.
    fn channel(&self, owner: &str) -> String {
        let runtime = self.redis.runtime();
        let listener = if runtime.is_request_scoped() {
            owner
        } else {
            self.client_id.get_or_init(|| runtime.unique_id())
        };
        ["fencepost:wake:", listener].concat()
    }
}

impl QueueHost for Fair {
    fn waking(&self) -> Waking {
        Waking::Push
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        let name = name.into();
        let outcomes = self.apply_each(vec![NamedOperation { name, operation }]);
        Box::pin(async { outcomes.await.remove(0) })
    }

    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(async move {
            let is_acquire = |it: &NamedOperation| matches!(it.operation, Operation::Acquire(_));
            let check_eviction = batch.iter().any(is_acquire) && self.redis.is_eviction_check_due();
            let calls = Vec::from_iter(batch.iter().map(|it| self.call(it, check_eviction)));
            let replies = run_each(&self.redis, &SCRIPT, &calls).await;
            if check_eviction && replies.iter().all(Result::is_ok) {
                self.redis.note_eviction_check();
            }
            let read = |(it, reply): (&NamedOperation, Result<Vec<Value>>)| {
                outcome(&it.operation, &reply?).ok_or_else(unexpected_shape)
            };
            batch.iter().zip(replies).map(read).collect()
        })
    }

    fn names_in_use<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        Some(Box::pin(async move {
            let mut in_use = Vec::new();
            for names in scan(&self.redis, prefix).await?.chunks(MOST_OPERATIONS) {
                let inspect = |name: &String| NamedOperation {
                    name: name.clone(),
                    operation: Operation::Inspect,
                };
                let outcomes = self.apply_each(names.iter().map(inspect).collect()).await;
                for (name, outcome) in names.iter().zip(outcomes) {
                    // An inspect hands a free lock on, so a name that has waiters has a holder.
                    if matches!(outcome?, Outcome::Status(status) if !status.holders.is_empty()) {
                        in_use.push(name.clone());
                    }
                }
            }
            Ok(in_use)
        }))
    }

    fn handoffs(&self, owner: &str) -> Option<BoxStream<'static, Wakeup>> {
        Some(self.subscriptions.listen(self.channel(owner), owner))
    }
}

fn flag(is_set: bool) -> &'static dyn ToString {
    if is_set { &"true" } else { &"" }
}

/// A hand-off is published as its owner, fence and expiry.
fn handoff(message: &str) -> Option<Wakeup> {
    let mut numbers = message.split(' ').skip(1).map(|word| word.parse().ok());
    Some(Wakeup::Granted {
        fence: numbers.next()??,
        expires_at_ms: numbers.next()??,
    })
}

/// Every reply ends with Redis's time, in microseconds.
fn outcome(operation: &Operation, reply: &[Value]) -> Option<Outcome> {
    let (now_us, answer) = reply.split_last()?;
    let now_ms = optional(number(now_us)?)? / 1000;
    Some(match (operation, &numbers(answer)[..]) {
        (Operation::Acquire(_), &[1, fence, valid_ms]) => Outcome::Attempt(Attempt::Granted {
            fence: optional(fence),
            valid_ms: optional(valid_ms)?,
        }),
        (Operation::Acquire(_), &[0, ahead, expires_in_ms, is_full, was_robbed]) => {
            Outcome::Attempt(Attempt::Wait(Hint {
                ahead: ahead.try_into().ok(),
                expires_in_ms: optional(expires_in_ms),
                store_now_ms: Some(now_ms),
                is_full: is_full == 1,
                was_robbed: was_robbed == 1,
                ..Hint::default()
            }))
        }
        (Operation::Inspect, &[waiting]) => {
            let holder = |record: &Value| holder_of_record(record.as_str()?, now_ms);
            Outcome::Status(Status {
                holders: answer.iter().filter_map(holder).collect(),
                waiting: waiting.try_into().ok(),
            })
        }
        (_, &[held]) => Outcome::Held(held == 1),
        _ => return None,
    })
}
