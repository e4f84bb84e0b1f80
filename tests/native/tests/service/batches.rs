//! The batcher.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};
use fencepost_service::{Code, Command, Service, Strategy};
use fencepost_tests::until;
use futures_util::future::join_all;
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code, count};

crate::on_every_database!(
    a_batch_that_follows_another_is_one_round_trip,
    a_stale_state_neither_sells_nor_refuses,
    repeats_in_one_batch_are_merged,
    one_bad_command_fails_alone,
    holds_of_several_lines_finish_during_flash_sales,
);

/// A clock that moves only when told to, so that a slow machine ages no state.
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

async fn a_batch_that_follows_another_is_one_round_trip(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    let buyers = |count| vec![(None, decrease("tea", 1)); count];
    let written = rig.batch(set("tea", 400), buyers(250)).await;
    assert_eq!(rig.tap.take_counts(), (0, 1));
    assert_eq!(rig.tap.longest_commit.load(Relaxed), 4);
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

async fn a_stale_state_neither_sells_nor_refuses(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    let mut outsider = rig.clone();
    (outsider.settings.strategy, outsider.tap) = (Strategy::Optimistic, Arc::default());
    for (believed, stored, outcome) in [(1, 0, Some(Code::InsufficientStock)), (0, 1, None)] {
        // Another deployment writes after the first batch's commit, and before its reply.
        let pause = rig.tap.pause_after_next_commit();
        let follow = async {
            pause.reached.notified().await;
            outsider.ok(set("tea", stored)).await;
            let resume = async { pause.resume.notify_one() };
            tokio::join!(biased; rig.write(decrease("tea", 1)), resume).0
        };
        let (_, written) = tokio::join!(rig.ok(set("tea", believed)), follow);
        assert_eq!(code(&written), outcome);
        assert_eq!(written.trace.database_calls, 2);
        assert_eq!(rig.level("tea").await, (0, 0));
    }
}

async fn repeats_in_one_batch_are_merged(engine: Engine) {
    let (rig, _) = stopped_rig(engine).await;
    let keyed = |key, quantity| (Some(key), decrease("tea", quantity));
    let commands = vec![keyed("a", 1), keyed("a", 1), keyed("b", 2), keyed("a", 3)];
    let written = rig.batch(set("tea", 10), commands).await;
    assert_eq!(body(&written[0]), body(&written[1]));
    assert_eq!(code(&written[3]), Some(Code::IdempotencyKeyReused));

    // This repeat is decided on reused state, which has no records.
    let again = rig.batch(increase("tea", 1), vec![keyed("b", 2)]).await;
    assert_eq!(body(&again[0]), body(&written[2]));
    assert_eq!(rig.level("tea").await, (8, 0));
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

async fn holds_of_several_lines_finish_during_flash_sales(engine: Engine) {
    let mut rig = Rig::new(engine, Strategy::Batched).await;
    for sku in ["apple", "hot", "hotter"] {
        rig.ok(set(sku, 1_000_000)).await;
    }
    rig.settings.work_ms = 2;
    let is_over = AtomicBool::new(false);
    let buyer = async |sku| {
        while !is_over.load(Relaxed) {
            rig.ok(decrease(sku, 1)).await;
        }
    };
    let shopper = async |lines: [&str; 3]| {
        for _ in 0..3 {
            let held = rig.write(hold(&lines.map(|sku| (sku, 1)))).await;
            let paid = rig.write(Command::confirm_hold(id_of(&body(&held)))).await;
            body(&paid);
            // Each lost commit adds a claim, and then it is their turn.
            let attempts = held.trace.attempts.max(paid.trace.attempts);
            assert!(attempts <= 12, "{attempts} attempts");
        }
    };
    let shoppers = async {
        let orders = [["apple", "hot", "hotter"], ["hotter", "hot", "apple"]];
        join_all(orders.map(&shopper)).await;
        is_over.store(true, Relaxed);
    };
    let buyers = ["hot", "hotter"].repeat(4).into_iter().map(&buyer);
    tokio::join!(join_all(buyers), shoppers);
    assert_eq!(rig.level("apple").await, (999_994, 0));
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
        let queued = Vec::from_iter((0..10_000).map(|_| tokio::spawn(buy(service.clone()))));
        let is_full = async || rig.shared.parcels.load(Relaxed) > queued.len();
        until("the queue to fill", is_full).await;
        let surplus = rig.refused(decrease("tea", 1)).await;
        clock.0.store(rig.settings.wait_ms + 1, Relaxed);
        surplus
    };
    let (_, surplus) = rig.interleave(rig.ok(set("tea", 1)), flood).await;
    assert_eq!(surplus.code, Code::Busy);
    assert!(surplus.detail.starts_with("10000 writes wait"), "{surplus}");
}

#[tokio::test]
async fn a_command_that_keeps_losing_on_other_keys_leaves_its_batch() {
    let (rig, _) = stopped_rig(Engine::Postgres).await;
    let mut outsider = rig.clone();
    (outsider.settings.strategy, outsider.tap) = (Strategy::Optimistic, Arc::default());
    let restock = |skus: &str| import(skus.chars().map(|sku| json!({"sku": sku, "quantity": 9})));
    // Losing on eight keys makes them hot. The next import claims those, and has no room for "z".
    let (first, rival) = (
        rig.ok(restock("abcdefghi")),
        outsider.ok(restock("bcdefghi")),
    );
    rig.interleave(first, rival).await;
    let (first, rival) = (rig.ok(restock("ai")), outsider.ok(restock("i")));
    rig.interleave(first, rival).await;

    let is_bought = AtomicBool::new(false);
    let mut pause = rig.tap.pause_next_commit();
    let (is_importing, has_started) = tokio::sync::oneshot::channel();
    let spoil_every_commit = async {
        let mut is_importing = Some(is_importing);
        for _ in 0..10 {
            pause.reached.notified().await;
            is_importing.take().map(|start| start.send(()));
            outsider.ok(restock("z")).await;
            if is_bought.load(Relaxed) {
                return pause.resume.notify_one();
            }
            let next = rig.tap.pause_next_commit();
            std::mem::replace(&mut pause, next).resume.notify_one();
        }
        panic!("the buyer is still waiting");
    };
    let buyer = async {
        has_started.await.unwrap();
        rig.ok(decrease("i", 1)).await;
        is_bought.store(true, Relaxed);
    };
    tokio::join!(rig.ok(restock("bcdefghiz")), buyer, spoil_every_commit);
}
