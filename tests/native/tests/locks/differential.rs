//! The queue is written twice. This holds the Lua, on a real Redis, to the Rust state machine.
//!
//! `PROPTEST_CASES` sets how many sequences are generated.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::http::{Chunks, Http, Request, Reqwest, Response};
use fencepost::platform::BoxFuture;
use fencepost::queue::{
    FENCE_MEMORY_MS, LONG_TOMBSTONE_MS, MOST_TOMBSTONES, MOST_WAITERS, OVERDUE_MS, Operation,
    Outcome, Queue, SHORT_TOMBSTONE_MS, SILENCE_MS,
};
use fencepost::redis::Redis;
use fencepost::store::{Attempt, Bid, Fair};
use fencepost_tests::{RedisServer, TOKEN};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

/// Large enough that Lua would round a fence that it wrote carelessly.
const START_US: u64 = 1_900_000_000_123_456;

#[test]
fn generated_sequences_give_the_same_answers() {
    let pair = Pair::start();
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let sequences = prop::collection::vec((pause_us(), operation()), 1..40);
    let verdict = TestRunner::new(config).run(&sequences, |steps| pair.agree_on(steps));
    verdict.unwrap();
}

#[test]
fn both_forget_the_same_tombstones() {
    let owners = 0..MOST_TOMBSTONES + 8;
    let lengths_ms = [LONG_TOMBSTONE_MS, SHORT_TOMBSTONE_MS, 9_000];
    let leave = |owner: usize| {
        (
            owner as u64 % 2 * 1000,
            release(owner, lengths_ms[owner % 3]),
        )
    };
    let come_back = |owner| (0, Operation::Acquire(bid(owner, u32::MAX)));
    let steps = owners.clone().map(leave).chain(owners.map(come_back));
    Pair::start().agree_on(steps.collect()).unwrap();
}

#[test]
fn both_turn_the_same_bids_away_from_a_full_queue() {
    let join = |owner| Operation::Acquire(bid(owner, 1));
    let last = MOST_WAITERS + 2;
    let ending = [release(0, 0), join(last), Operation::Inspect];
    let operations = (0..=last).map(join).chain(ending);
    let steps = operations.map(|operation| (10, operation));
    Pair::start().agree_on(steps.collect()).unwrap();
}

/// Mostly short, and otherwise on or beside the moment at which something runs out.
fn pause_us() -> impl Strategy<Value = u64> {
    let limits_ms = vec![
        100,
        OVERDUE_MS,
        1000,
        SHORT_TOMBSTONE_MS,
        FENCE_MEMORY_MS,
        SILENCE_MS,
    ];
    let near = (select(limits_ms), 0..3u64).prop_map(|(ms, off)| (ms + off - 1) * 1000);
    prop_oneof![4 => Just(0), 3 => 0..2000u64, 2 => 0..200_000u64, 2 => near]
}

/// A renewal's `fence` is generated as a distance from the right one, which only a run can know.
fn operation() -> impl Strategy<Value = Operation> {
    let owner = || 0..6usize;
    let lease_ms = || select(vec![100, 1000, 2001, 20_000]);
    let capacity = select(vec![1, 1, 1, 2, 3, u32::MAX]);
    let (steal, enqueue) = (prop::bool::weighted(0.05), prop::bool::weighted(0.8));
    let acquire = (owner(), capacity, lease_ms(), steal, enqueue).prop_map(
        |(owner, capacity, lease_ms, steal, enqueue)| {
            Operation::Acquire(Bid {
                lease_ms,
                steal,
                enqueue,
                ..bid(owner, capacity)
            })
        },
    );
    let distance = select(vec![0, 0, 0, 1]);
    let renew = (owner(), distance, prop_oneof![Just(0), lease_ms()]).prop_map(
        |(owner, fence, lease_ms)| Operation::Renew {
            owner: owner.to_string(),
            fence,
            lease_ms,
        },
    );
    let tombstone_ms = select(vec![0, 0, SHORT_TOMBSTONE_MS, LONG_TOMBSTONE_MS]);
    let leave = (owner(), tombstone_ms).prop_map(|(owner, ms)| release(owner, ms));
    prop_oneof![6 => acquire, 2 => renew, 2 => leave, 1 => Just(Operation::Inspect)]
}

fn bid(owner: usize, capacity: u32) -> Bid {
    Bid {
        owner: owner.to_string(),
        round: 0,
        lease_ms: 20_000,
        capacity,
        steal: false,
        enqueue: true,
        patience_ms: 0,
    }
}

fn release(owner: usize, tombstone_ms: u64) -> Operation {
    Operation::Release {
        owner: owner.to_string(),
        tombstone_ms,
    }
}

struct Pair {
    tokio: tokio::runtime::Runtime,
    clock: Arc<VirtualTime>,
    redis: Redis,
    _server: RedisServer,
}

impl Pair {
    fn start() -> Self {
        let server = RedisServer::start();
        let clock = Arc::new(VirtualTime {
            http: Reqwest::new().unwrap(),
            now_us: AtomicU64::default(),
        });
        Self {
            tokio: tokio::runtime::Runtime::new().unwrap(),
            redis: Redis::with_http(server.url(), TOKEN, clock.clone()).unwrap(),
            clock,
            _server: server,
        }
    }

    /// Compares every answer, every hand-off, and the time at which the state may be deleted.
    fn agree_on(&self, steps: Vec<(u64, Operation)>) -> Result<(), TestCaseError> {
        const KEY: &str = "fencepost:queue:name";
        let (lua, mut rust) = (Fair::new(self.redis.clone()), Queue::default());
        let (mut now_us, mut fences, mut published) = (START_US, HashMap::new(), Vec::new());
        self.command(&["FLUSHALL"]);
        for (pause_us, mut operation) in steps {
            now_us += pause_us;
            self.clock.now_us.store(now_us, Relaxed);
            if let Operation::Renew { owner, fence, .. } = &mut operation {
                *fence += fences.get(owner).unwrap_or(&0);
            }
            let (outcome, handoffs) = rust.apply(&operation, now_us);
            let answer = self.tokio.block_on(lua.apply_timed("name", &operation))?;
            prop_assert_eq!(answer, (outcome.clone(), now_us), "after {:?}", operation);

            if let (Operation::Acquire(bid), Outcome::Attempt(Attempt::Granted { fence, .. })) =
                (operation, outcome)
            {
                fences.insert(bid.owner, fence.unwrap());
            }
            for grant in handoffs {
                let (owner, fence) = (grant.owner, grant.fence);
                published.push(format!("{owner} {fence} {}", grant.expires_at_ms));
                fences.insert(owner, fence);
            }
        }
        let pushes = self.command(&["LRANGE", &format!("{KEY}:published"), "0", "-1"]);
        prop_assert_eq!(pushes, json!(published));
        if rust.idle_at_ms() > now_us / 1000 {
            let expires_at = self.command(&["HGET", KEY, "expires_at"]);
            prop_assert_eq!(expires_at, json!(rust.idle_at_ms().to_string()));
        }
        Ok(())
    }

    fn command(&self, command: &[&str]) -> serde_json::Value {
        self.tokio.block_on(self.redis.command(command)).unwrap()
    }
}

/// Sends each script unchanged, behind `virtual_time.lua`.
struct VirtualTime {
    http: Reqwest,
    now_us: AtomicU64,
}

impl Http for VirtualTime {
    fn post(&self, mut request: Request) -> BoxFuture<'_, fencepost::Result<Response<String>>> {
        let mut command: Vec<String> = serde_json::from_str(&request.body).unwrap();
        if command[0] == "EVALSHA" {
            return Box::pin(std::future::ready(Ok(Response {
                status: 400,
                sync_token: None,
                body: json!({ "error": "NOSCRIPT" }).to_string(),
            })));
        }
        if command[0] == "EVAL" {
            command[1].insert_str(0, include_str!("virtual_time.lua"));
            command.push(self.now_us.load(Relaxed).to_string());
            request.body = json!(command).to_string();
        }
        self.http.post(request)
    }

    fn stream(&self, request: Request) -> BoxFuture<'_, fencepost::Result<Response<Chunks>>> {
        self.http.stream(request)
    }
}
