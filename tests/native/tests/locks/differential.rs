//! The queue is written twice. This holds the Lua, on a real Redis, to the Rust state machine.
//!
//! `PROPTEST_CASES` sets how many sequences are generated.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::http::{Chunks, Http, Request, Reqwest, Response};
use fencepost::limits::MOST_WAITERS;
use fencepost::platform::BoxFuture;
use fencepost::queue::{
    FENCE_MEMORY_MS, Format1, Handoff, LONG_TOMBSTONE_MS, OVERDUE_MS, Operation, Outcome, Queue,
    SHORT_TOMBSTONE_MS, SILENCE_MS,
};
use fencepost::redis::Redis;
use fencepost::store::{Attempt, Bid, Fair, QueueHost};
use fencepost_tests::{RedisServer, TOKEN};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::rig::bid;

const KEY: &str = "fencepost:queue:name";
const EXPIRY_KEY: &str = "fencepost:queue:name:expires_at";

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
    let sequences = prop_oneof![
        3 => prop::collection::vec((pause_us(), operation()), 1..40),
        1 => prop::collection::vec(uncontended_section(), 1..12).prop_map(|it| it.concat()),
    ];
    let verdict = TestRunner::new(config).run(&sequences, |steps| {
        pair.command(&["FLUSHALL"]);
        pair.run(Queue::default(), steps).map(drop)
    });
    verdict.unwrap();
}

#[test]
fn both_take_over_a_queue_in_format_1_and_turn_bids_away_once_it_is_full() {
    let (now_ms, lease_ms) = (START_US / 1000, 20_000);
    let until_ms = now_ms + lease_ms;
    let mut text = format!("{START_US}\nG holder 1 {START_US} {until_ms}\nT gone {until_ms}");
    let mut waiters = Vec::new();
    for owner in 1..MOST_WAITERS {
        text += &format!("\nW {owner} 1 {lease_ms} {now_ms} channel");
        let owner = owner.to_string();
        waiters.push(
            json!({"owner": owner, "capacity": 1, "lease_ms": lease_ms, "heard_at_ms": now_ms}),
        );
    }
    let old = json!({
        "fence": START_US,
        "grants": [{"owner": "holder", "capacity": 1, "fence": START_US, "expires_at_ms": until_ms}],
        "waiters": waiters,
        "tombstones": [{"owner": "gone", "until_ms": until_ms}],
    });
    let pair = Pair::start();
    pair.command(&["SET", KEY, &text]);

    let join = |owner| Operation::Acquire(bid(owner, lease_ms));
    let leave = Operation::release("holder".into(), 0);
    let operations = [
        join("gone"),
        join("last"),
        join("late"),
        join("1"),
        leave,
        join("late"),
    ];
    let queue = serde_json::from_value::<Format1>(old).unwrap().into();
    let outcomes = pair
        .run(queue, operations.map(|it| (10, it)).into())
        .unwrap();
    let is_full = |it| matches!(it, Outcome::Attempt(Attempt::Wait(hint)) if hint.is_full);
    let full = Vec::from_iter(outcomes.into_iter().map(is_full));
    assert_eq!(full, [false, false, true, false, false, false]);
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

/// The steps for which `uncontended.lua` has short paths, with now and then another between them.
fn uncontended_section() -> impl Strategy<Value = Vec<(u64, Operation)>> {
    let between = prop::option::weighted(0.15, (pause_us(), operation()));
    let lengths_ms = (
        select(vec![100, 1000, 20_000]),
        select(vec![SHORT_TOMBSTONE_MS, LONG_TOMBSTONE_MS]),
    );
    (0..40u8, lengths_ms, [pause_us(), pause_us()], between).prop_map(
        |(owner, (lease_ms, tombstone_ms), [idle_us, held_us], between)| {
            let acquire = (idle_us, Operation::Acquire(bid(owner, lease_ms)));
            let release = (held_us, Operation::release(owner.to_string(), tombstone_ms));
            [acquire]
                .into_iter()
                .chain(between)
                .chain([release])
                .collect()
        },
    )
}

/// A `fence` is generated as a distance from the right one, which only a run can know.
fn operation() -> impl Strategy<Value = Operation> {
    let owner = || (0..6u8).prop_map(|owner| owner.to_string());
    let lease_ms = || select(vec![100, 1000, 2001, 20_000]);
    let capacity = select(vec![1, 1, 1, 2, 3, u32::MAX]);
    let (steal, enqueue) = (prop::bool::weighted(0.05), prop::bool::weighted(0.8));
    let label = select(vec!["", "", "web 3: %d é"]);
    let acquire = (owner(), capacity, lease_ms(), steal, enqueue, label).prop_map(
        |(owner, capacity, lease_ms, steal, enqueue, label)| {
            Operation::Acquire(Bid {
                capacity,
                steal,
                enqueue,
                label: label.into(),
                ..bid(owner, lease_ms)
            })
        },
    );
    let distance = || select(vec![0, 0, 0, 1]);
    let renew = (owner(), distance(), prop_oneof![Just(0), lease_ms()]).prop_map(
        |(owner, fence, lease_ms)| Operation::Renew {
            owner,
            fence,
            lease_ms,
        },
    );
    let transfer = (owner(), owner(), distance(), lease_ms()).prop_map(
        |(owner, successor, fence, lease_ms)| Operation::Transfer {
            owner,
            successor,
            fence,
            lease_ms,
        },
    );
    let tombstone_ms = select(vec![0, 0, SHORT_TOMBSTONE_MS, LONG_TOMBSTONE_MS]);
    let used_fence = select(vec![0, 0, 0, 0, START_US + 3_000_000, (1 << 53) - 1]);
    let leave = (owner(), tombstone_ms, any::<bool>(), used_fence).prop_map(
        |(owner, tombstone_ms, is_resend, used_fence)| Operation::Release {
            owner,
            tombstone_ms,
            is_resend,
            used_fence,
        },
    );
    prop_oneof![12 => acquire, 4 => renew, 2 => transfer, 4 => leave, 2 => Just(Operation::Inspect)]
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

    /// Compares every answer, record and hand-off, and the time at which the state may be deleted.
    fn run(
        &self,
        mut rust: Queue,
        steps: Vec<(u64, Operation)>,
    ) -> Result<Vec<Outcome>, TestCaseError> {
        let lua = Fair::new(self.redis.clone());
        let (mut now_us, mut expires_at_ms) = (START_US, u64::MAX);
        let (mut fences, mut published, mut outcomes) = (HashMap::new(), Vec::new(), Vec::new());
        for (pause_us, mut operation) in steps {
            now_us += pause_us;
            self.clock.now_us.store(now_us, Relaxed);
            if expires_at_ms <= now_us / 1000 {
                self.command(&["DEL", KEY, EXPIRY_KEY]);
                rust = Queue::default();
            }
            if let Operation::Renew { owner, fence, .. }
            | Operation::Transfer { owner, fence, .. } = &mut operation
            {
                *fence += fences.get(owner).unwrap_or(&0);
            }
            let applied = rust.apply(&operation, now_us);
            let answer = self.tokio.block_on(lua.apply("name", operation.clone()))?;
            prop_assert_eq!(&answer, &applied.outcome, "after {:?}", operation);
            outcomes.push(answer);

            let (records, expiry) = self.stored();
            let expected = Vec::from_iter(rust.owners().filter_map(|it| rust.record(it)));
            prop_assert_eq!(&records, &expected, "after {:?}", operation);
            expires_at_ms = expiry.unwrap_or(u64::MAX);
            prop_assert!(expiry.is_some() || records.is_empty());
            prop_assert!(expires_at_ms >= rust.idle_at_ms());
            let latest_ms = rust.idle_at_ms().max(now_us / 1000 + SILENCE_MS);
            prop_assert!(expiry <= Some(latest_ms), "it is kept too long");
            for record in &records {
                if let [owner, "G", fence, ..] = Vec::from_iter(record.split('\t'))[..] {
                    fences.insert(owner.to_owned(), fence.parse().unwrap());
                }
            }
            let push = |it: &Handoff| format!("{} {} {}", it.owner, it.fence, it.expires_at_ms);
            published.extend(applied.handoffs.iter().map(push));
        }
        let pushes = self.command(&["LRANGE", &format!("{KEY}:published"), "0", "-1"]);
        prop_assert_eq!(pushes, json!(published));
        Ok(outcomes)
    }

    /// Redis's records, without the channels that only it keeps, and when their key expires.
    fn stored(&self) -> (Vec<String>, Option<u64>) {
        let commands: &[&[&str]] = &[&["ZRANGEBYLEX", KEY, "-", "+"], &["GET", EXPIRY_KEY]];
        let replies = self.tokio.block_on(self.redis.pipeline(commands)).unwrap();
        let [Ok(members), Ok(expiry)] = &replies[..] else {
            panic!("{replies:?}");
        };
        let members: Vec<String> = serde_json::from_value(members.clone()).unwrap();
        assert_indexes_agree(&members);
        let record = |member: &String| {
            let fields = member.strip_prefix('@')?.split('\t');
            Some(Vec::from_iter(fields.take(7)).join("\t"))
        };
        let records = members.iter().filter_map(record).collect();
        (records, expiry.as_str().map(|ms| ms.parse().unwrap()))
    }

    fn command(&self, command: &[&str]) -> serde_json::Value {
        self.tokio.block_on(self.redis.command(command)).unwrap()
    }
}

/// Beside one header, the members are exactly those that `records.lua` declares for the records.
fn assert_indexes_agree(members: &[String]) {
    let mut expected = Vec::from_iter(members.first().filter(|it| it.starts_with('!')).cloned());
    for record in members.iter().filter_map(|member| member.strip_prefix('@')) {
        let fields = Vec::from_iter(record.split('\t'));
        let number = |place: usize| fields[place].parse::<u64>().unwrap();
        let indexes = match fields[1] {
            "W" => vec![('#', number(5) + SILENCE_MS), ('w', number(2))],
            "G" => vec![('#', number(5)), ('g', number(5))],
            _ => vec![('#', number(2))],
        };
        expected.push(format!("@{record}"));
        expected.extend(
            indexes
                .iter()
                .map(|(index, at)| format!("{index}{at:016} {record}")),
        );
    }
    expected.sort();
    assert_eq!(members, expected);
}

/// Sends each script unchanged, behind `virtual_time.lua`.
struct VirtualTime {
    http: Reqwest,
    now_us: AtomicU64,
}

impl Http for VirtualTime {
    fn post(&self, mut request: Request) -> BoxFuture<'_, fencepost::Result<Response<String>>> {
        let Ok(mut command) = serde_json::from_str::<Vec<String>>(&request.body) else {
            return self.http.post(request);
        };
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
