//! Lanes: batches across keys, and what one write may not do to the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::Statement;
use fencepost::{Runtime, runtime};
use fencepost_service::{Code, Command, Service, Strategy};
use fencepost_tests::until;
use futures_util::future::join_all;
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code, count};

crate::on_every_database!(
    a_batch_is_decided_in_order_of_arrival,
    a_batch_takes_as_many_statements_for_many_keys_as_for_two,
    repeats_in_one_batch_are_merged,
    one_bad_command_fails_alone,
    two_lanes_that_share_a_key_both_finish,
);

/// A clock that moves only when told to, so that a slow machine ends no wait.
#[derive(Default)]
struct Stopped(AtomicU64);

impl Runtime for Stopped {
    fn now_ms(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        runtime::system().sleep(ms)
    }

    fn random(&self) -> u64 {
        runtime::system().random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        runtime::system().spawn(task);
    }
}

async fn stopped_rig(engine: Engine) -> (Rig, Arc<Stopped>) {
    let (mut rig, clock) = (
        Rig::new(engine, Strategy::Batched).await,
        Arc::<Stopped>::default(),
    );
    rig.runtime = clock.clone();
    (rig, clock)
}

async fn a_batch_is_decided_in_order_of_arrival(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    let buyers = |count| vec![(None, decrease("tea", 1)); count];
    let written = rig.batch(set("tea", 400), buyers(250)).await;
    assert_eq!(rig.tap.take_counts(), (1, 1));
    let left = written
        .iter()
        .map(|one| body(one)["on_hand"].as_i64().unwrap());
    assert!(left.eq((150..400).rev()), "in order of arrival");

    let written = rig.batch(increase("tea", 1), buyers(300)).await;
    assert_eq!(count(&written, None), 151);
    assert_eq!(count(&written, Some(Code::InsufficientStock)), 149);
    let sizes = (written[0].trace.batch_size, written[299].trace.batch_size);
    assert_eq!(sizes, (250, 50));
    assert_eq!(rig.level("tea").await, (0, 0));
}

async fn a_batch_takes_as_many_statements_for_many_keys_as_for_two(engine: Engine) {
    let mut statements = Vec::new();
    for size in [2, 20] {
        let (rig, _) = stopped_rig(engine).await;
        let names = Vec::from_iter((0..size).map(|number| format!("name {number}")));
        let each = |commands: &dyn Fn(usize, &str) -> Vec<Command>| {
            let commands = names
                .iter()
                .enumerate()
                .flat_map(|(at, name)| commands(at, name));
            Vec::from_iter(commands.map(|command| (None, command)))
        };
        let opening = each(&|_, name| {
            let (held, booked) = (hold(&[(name, 1)]), book(name, 1, 2));
            vec![
                set(name, 9),
                held,
                booked,
                open(name, "9"),
                quote(name, "1"),
            ]
        });
        let opened = rig.batch(set("first", 1), opening).await;
        let made = |at: usize| id_of(&body(&opened[at]));
        let trade = each(&|at, name| {
            vec![
                decrease(name, 1),
                hold(&[(name, 1)]),
                confirm(made(5 * at + 1)),
                shift(&made(5 * at + 2), name, 2, 3),
                book(name, 1, 2),
                order(name, "buy", "1", name),
            ]
        });
        let written = rig.batch(set("first", 1), trade).await;
        assert_eq!(count(&written, None), 6 * size);
        assert_eq!(
            rig.tap.take_counts(),
            (2, 1),
            "a look-up, a load and a commit"
        );
        assert_eq!(rig.level(&names[1]).await, (7, 1));
        statements.push(rig.tap.longest_batch.load(Relaxed));
    }
    assert_eq!(statements[0], statements[1]);
}

async fn repeats_in_one_batch_are_merged(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    let keyed = |key, quantity| (Some(key), decrease("tea", quantity));
    let commands = vec![keyed("a", 1), keyed("a", 1), keyed("b", 2), keyed("a", 3)];
    let written = rig.batch(set("tea", 10), commands).await;
    assert_eq!(body(&written[0]), body(&written[1]));
    assert_eq!(code(&written[3]), Some(Code::IdempotencyKeyReused));
    assert_eq!(rig.level("tea").await, (7, 0));
}

async fn one_bad_command_fails_alone(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    *rig.tap.poison.lock().unwrap() = Some("poison");
    let bad = parse(json!({"quantity": 1, "reference": "poison"}));
    let commands = [
        decrease("tea", 1),
        Command::decrease_stock(id("tea"), bad),
        hold(&[("tea", 1), ("unknown", 1)]),
        decrease("tea", 2),
    ];
    let commands = commands.map(|command| (None, command)).into();
    let written = rig.batch(set("tea", 10), commands).await;
    assert_eq!(
        Vec::from_iter(written.iter().map(code)),
        [None, Some(Code::Unavailable), Some(Code::NotFound), None]
    );
    assert_eq!(rig.level("tea").await, (7, 0));
}

#[tokio::test]
async fn an_error_that_fails_every_command_ends_its_batch_soon() {
    let (rig, _) = stopped_rig(Engine::Postgres).await;
    *rig.tap.poison.lock().unwrap() = Some("decrease");
    let buyers = vec![(None, decrease("tea", 1)); 250];
    let written = rig.batch(set("tea", 250), buyers).await;
    assert_eq!(count(&written, Some(Code::Unavailable)), 250);
    let (_, commits) = rig.tap.take_counts();
    assert!(commits <= 25, "{commits} commits");
}

#[tokio::test]
async fn many_bad_writes_to_one_key_fail_no_other() {
    let (rig, _) = stopped_rig(Engine::Postgres).await;
    rig.ok(set("poison", 999)).await;
    *rig.tap.poison.lock().unwrap() = Some("poison");
    let skus = ["poison", "poison", "poison", "poison", "tea"]
        .repeat(50)
        .into_iter();
    let sales = skus.map(|sku| (None, decrease(sku, 1))).collect();
    assert_eq!(count(&rig.batch(set("tea", 100), sales).await, None), 50);
    assert_eq!(rig.level("tea").await, (50, 0));
}

#[tokio::test]
async fn a_row_that_stays_locked_holds_up_only_its_own_writes() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let mut rig = Rig::new(engine, Strategy::Batched).await;
        rig.lanes_connect = true;
        for sku in ["stuck", "tea"] {
            rig.ok(set(sku, 9)).await;
        }
        let stalled = rig.site.connect().session.unwrap();
        let select =
            "SELECT name FROM key_versions WHERE tenant = ? AND name = 'stock:stuck' FOR UPDATE";
        let select = [Statement::write(select).bind(rig.tenant.as_str())];
        let (holder, _) = stalled.begin(&select).await.unwrap();
        let neighbours = async {
            let sales = join_all((0..5).map(|_| rig.write(decrease("tea", 1)))).await;
            assert_eq!(count(&sales, None), 5);
            let attempts = sales[0].trace.attempts;
            assert!(attempts <= 2, "{attempts} attempts");
            // It fails if the server has ended the transaction, as it would after a long stall.
            holder.commit(&[]).await.unwrap();
        };
        tokio::join!(biased; rig.ok(decrease("stuck", 1)), neighbours);
    }
}

#[tokio::test]
async fn a_failed_batch_is_not_taken_apart_after_its_deadline() {
    let (rig, clock) = stopped_rig(Engine::Postgres).await;
    *rig.tap.poison.lock().unwrap() = Some("poison");
    rig.ok(set("tea", 9)).await;
    let bad = parse(json!({"quantity": 1, "reference": "poison"}));
    let mut buyers = vec![decrease("tea", 1); 3];
    buyers.push(Command::decrease_stock(id("tea"), bad));
    // The clock passes the deadline while the first of the parts commits.
    let (blocker, part) = (rig.tap.pause_next_commit(), rig.tap.pause_next_commit());
    let first = rig.write(increase("tea", 1));
    let (_, written) = tokio::join!(first, async {
        blocker.reached.notified().await;
        let writes = join_all(buyers.into_iter().map(|command| rig.write(command)));
        let time_passes = async {
            blocker.resume.notify_one();
            part.reached.notified().await;
            clock.0.store(rig.settings.wait_ms + 1, Relaxed);
            part.resume.notify_one();
        };
        tokio::join!(biased; writes, time_passes).0
    });
    assert_eq!(count(&written, Some(Code::Unavailable)), 2);
}

async fn two_lanes_that_share_a_key_both_finish(engine: Engine) {
    let mut rig = Rig::new(engine, Strategy::Batched).await;
    let skus = Vec::from_iter((0..12).map(|number| format!("cup {number}")));
    let items = skus.iter().map(String::as_str).chain(["hot"]);
    rig.ok(import(
        items.map(|sku| json!({"sku": sku, "quantity": 1000})),
    ))
    .await;
    // With the work, each batch is open to the other lane's commit for a while.
    (rig.lanes, rig.lanes_connect, rig.settings.work_ms) = (2, true, 2);
    let shopper = async |sku: &String| {
        let mut attempts = 0;
        for _ in 0..10 {
            let held = rig.write(hold(&[(sku, 1), ("hot", 1)])).await;
            attempts += held.trace.attempts;
            body(&held);
        }
        attempts
    };
    let attempts: u32 = join_all(skus.iter().map(shopper)).await.into_iter().sum();
    assert_eq!(rig.level("hot").await, (1000, 120));
    assert!(attempts > 120, "the lanes never met");
}

/// Without the locks, its long batch would lose to every one of the outsider's short writes.
#[tokio::test]
async fn after_a_conflict_a_lane_locks_its_rows() {
    for engine in [Engine::Postgres, Engine::Mysql] {
        let (mut rig, _) = stopped_rig(engine).await;
        let mut outsider = rig.clone();
        outsider.settings.strategy = Strategy::Optimistic;
        outsider.ok(set("tea", 1_000_000)).await;
        (rig.lanes_connect, rig.settings.work_ms) = (true, 100);
        let is_over = AtomicBool::new(false);
        let hammer = async {
            while !is_over.load(Relaxed) {
                outsider.ok(decrease("tea", 1)).await;
            }
        };
        let sale = async {
            let met_a_conflict = async || {
                let written = rig.write(decrease("tea", 1)).await;
                assert!(body(&written).is_object() && written.trace.attempts <= 2);
                written.trace.attempts == 2
            };
            until("a conflict", met_a_conflict).await;
            is_over.store(true, Relaxed);
        };
        tokio::join!(hammer, sale);
    }
}

#[tokio::test]
async fn a_crowd_of_reads_shares_four_connections() {
    let mut rig = Rig::new(Engine::Postgres, Strategy::Batched).await;
    rig.ok(set("tea", 3)).await;
    rig.lanes_connect = true;
    rig.shared.connections.store(0, Relaxed);
    let read = async |_| rig.service_on(rig.site.connect()).stock(&id("tea")).await;
    let stocks = join_all((0..200).map(read)).await;
    assert!(stocks.iter().all(|it| it.as_ref().unwrap().on_hand == 3));
    assert_eq!(rig.shared.connections.load(Relaxed), 4);
}

#[tokio::test]
async fn a_command_whose_wait_ends_in_the_queue_is_not_run() {
    let (rig, clock) = stopped_rig(Engine::Postgres).await;
    let pause = rig.tap.pause_next_commit();
    let follow = async {
        pause.reached.notified().await;
        let resume = async {
            clock.0.store(rig.settings.wait_ms + 1, Relaxed);
            pause.resume.notify_one();
        };
        tokio::join!(biased; rig.refused(decrease("tea", 1)), resume).0
    };
    let (_, late) = tokio::join!(rig.ok(set("tea", 1)), follow);
    assert_eq!(late.code, Code::Busy);
    assert_eq!(rig.level("tea").await, (1, 0));
}

#[tokio::test]
async fn a_full_queue_refuses_at_once() {
    let (rig, clock) = stopped_rig(Engine::Postgres).await;
    let flood = async {
        let service = rig.service();
        let buy =
            move |service: Service| async move { service.write(decrease("tea", 1), None).await };
        let queued = Vec::from_iter((0..1000).map(|_| tokio::spawn(buy(service.clone()))));
        let is_full = async || rig.shared.sent.load(Relaxed) > queued.len();
        until("the queue to fill", is_full).await;
        let surplus = rig.refused(decrease("tea", 1)).await;
        clock.0.store(rig.settings.wait_ms + 1, Relaxed);
        surplus
    };
    let (_, surplus) = rig.interleave(rig.ok(set("tea", 1)), flood).await;
    assert_eq!(surplus.code, Code::Busy);
    assert!(
        surplus.detail.starts_with("1000 writes are waiting"),
        "{surplus}"
    );
}

#[tokio::test]
async fn a_queue_of_large_commands_is_full_sooner() {
    let (rig, clock) = stopped_rig(Engine::Postgres).await;
    let item = |number| json!({"sku": format!("tea{number:0>190}"), "quantity": 1});
    let first = json!({"sku": "a", "quantity": 1});
    let large = import((1..1000).map(item).chain([first]));
    let flood = async {
        let queued = join_all((0..45).map(|_| rig.write(large.clone())));
        let surplus = async {
            let has_all = async || rig.shared.sent.load(Relaxed) > 45;
            until("the queue to fill", has_all).await;
            clock.0.store(rig.settings.wait_ms + 1, Relaxed);
        };
        tokio::join!(queued, surplus).0
    };
    let (_, written) = rig.interleave(rig.ok(set("a", 1)), flood).await;
    let last = written[44].result.as_ref().unwrap_err();
    assert!(last.detail.contains("are waiting already"), "{last}");
}

#[tokio::test]
async fn imports_and_sales_take_turns() {
    let (rig, _) = stopped_rig(Engine::Postgres).await;
    let items = (0..700).map(|number| json!({"sku": format!("{number:0>200}"), "quantity": 1}));
    let large = import(items.chain([json!({"sku": "tea", "quantity": 5})]));
    let mut commands = vec![(None, large); 3];
    commands.push((None, decrease("tea", 1)));
    let written = rig.batch(set("tea", 1), commands).await;
    assert_eq!(
        body(&written[3])["version"],
        3,
        "it follows the first import"
    );
}

#[tokio::test]
async fn the_end_of_a_large_hold_leaves_its_batch_and_comes_again() {
    let (rig, _) = stopped_rig(Engine::Postgres).await;
    rig.ok(set("tea", 999)).await;
    let large = id_of(&rig.ok(hold(&[("tea", 1); 500])).await);
    let commands = [confirm(large), decrease("tea", 1)];
    let written = rig
        .batch(increase("tea", 1), commands.map(|it| (None, it)).into())
        .await;
    assert_eq!(body(&written[1])["on_hand"], 999, "the sale goes first");
    assert_eq!(rig.level("tea").await, (499, 0));
}

/// Writes `sku` from outside between each load and commit, until `is_over`.
async fn spoil_commits(rig: &Rig, sku: &str, is_over: impl Fn() -> bool) {
    let mut outsider = rig.clone();
    (outsider.settings.strategy, outsider.tap) = (Strategy::Optimistic, Arc::default());
    let mut pause = rig.tap.pause_next_commit();
    for _ in 0..20 {
        pause.reached.notified().await;
        if is_over() {
            return pause.resume.notify_one();
        }
        outsider.ok(increase(sku, 1)).await;
        (std::mem::replace(&mut pause, rig.tap.pause_next_commit()).resume).notify_one();
    }
    panic!("it never got through");
}

#[tokio::test]
async fn a_write_that_keeps_losing_leaves_its_batch() {
    let (rig, _) = stopped_rig(Engine::D1).await;
    for sku in ["apple", "tea"] {
        rig.ok(set(sku, 9)).await;
    }
    let is_bought = AtomicBool::new(false);
    let buyer = async {
        rig.ok(decrease("tea", 1)).await;
        is_bought.store(true, Relaxed);
    };
    let spoiler = spoil_commits(&rig, "apple", || is_bought.load(Relaxed));
    tokio::join!(biased; spoiler, rig.ok(decrease("apple", 1)), buyer);
}
