//! What a refusal settles for the other sends of its idempotency key, and what it leaves behind.

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::sql::Statement;
use fencepost::{Runtime, runtime};
use fencepost_service::{Code, Command, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code};

crate::on_every_database!(
    a_refusal_is_final_for_the_sends_before_it,
    a_clock_that_was_put_right_orders_sends_like_any_other,
    a_repeat_and_its_first_send_agree_across_a_restock,
    an_id_of_ours_can_be_a_key,
    a_write_to_what_does_not_exist_leaves_only_its_record,
);

/// The same tenant, in another process.
fn elsewhere(rig: &Rig) -> Rig {
    let mut other = rig.clone();
    (other.settings.strategy, other.tap) = (Strategy::Optimistic, Arc::default());
    other
}

async fn a_refusal_is_final_for_the_sends_before_it(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    for command in [set("tea", 0), open("ann", "1"), quote("gold", "2")] {
        rig.ok(command).await;
    }
    let booked = id_of(&rig.ok(book("chair", 1, 2)).await);
    let slow = elsewhere(&rig);
    for (key, write, cure) in [
        ("sold out", decrease("tea", 1), increase("tea", 1)),
        ("none to hold", hold(&[("tea", 1)]), increase("tea", 1)),
        ("unknown", decrease("cup", 1), set("cup", 1)),
        ("dear", order("ann", "buy", "1", "gold"), quote("gold", "1")),
        (
            "taken",
            book("chair", 1, 2),
            Command::cancel_reservation(booked),
        ),
    ] {
        let pause = slow.tap.pause_next_load();
        let (first, repeat) = tokio::join!(slow.write_once(key, write.clone()), async {
            pause.reached.notified().await;
            let repeat = rig.write_once(key, write.clone()).await;
            rig.ok(cure).await;
            pause.resume.notify_one();
            repeat
        });
        assert_eq!(first.result, Err(repeat.result.unwrap_err()), "{key}");

        let later = rig.write_once(key, write.clone()).await.result.unwrap();
        let again = rig.write_once(key, write).await.result.unwrap();
        assert_eq!((later.replayed, again.replayed), (false, true), "{key}");
        assert_eq!(later.body, again.body);
    }
}

/// A process that started with its clock an hour fast.
struct PutRight;

impl Runtime for PutRight {
    fn now_ms(&self) -> u64 {
        runtime::system().now_ms() + 3_600_000
    }

    fn ahead_ms(&self) -> u64 {
        runtime::system().ahead_ms() + 3_600_000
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

async fn a_clock_that_was_put_right_orders_sends_like_any_other(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let mut fast = elsewhere(&rig);
    fast.runtime = Arc::new(PutRight);
    rig.ok(set("tea", 0)).await;

    let pause = fast.tap.pause_next_load();
    let (first, ()) = tokio::join!(fast.write_once("stalls", decrease("tea", 1)), async {
        pause.reached.notified().await;
        rig.write_once("stalls", decrease("tea", 1)).await;
        rig.ok(increase("tea", 1)).await;
        pause.resume.notify_one();
    });
    assert_eq!(code(&first), Some(Code::InsufficientStock));

    let refused = fast.write_once("tries again", decrease("tea", 2)).await;
    assert_eq!(code(&refused), Some(Code::InsufficientStock));
    rig.ok(increase("tea", 1)).await;
    // Within one millisecond, a new try counts as a send from before the refusal.
    rig.runtime.sleep(2).await;
    let later = rig.write_once("tries again", decrease("tea", 2)).await;
    assert_eq!(code(&later), None);
}

/// The repeat reads before the restock and the first send after it. Either may commit first.
async fn a_repeat_and_its_first_send_agree_across_a_restock(engine: Engine) {
    for repeat_commits_first in [true, false] {
        let rig = Rig::new(engine, Strategy::Optimistic).await;
        let (slow, owner) = (elsewhere(&rig), elsewhere(&rig));
        owner.ok(set("tea", 0)).await;
        let (load, commit) = (slow.tap.pause_next_load(), slow.tap.pause_next_commit());
        let refusal = rig.tap.pause_next_commit();
        let first = async {
            let written = slow.write_once("k", decrease("tea", 1)).await;
            refusal.resume.notify_one();
            written
        };
        let repeat = async {
            load.reached.notified().await;
            let written = rig.write_once("k", decrease("tea", 1)).await;
            commit.resume.notify_one();
            written
        };
        let (first, repeat, ()) = tokio::join!(first, repeat, async {
            refusal.reached.notified().await;
            owner.ok(increase("tea", 1)).await;
            load.resume.notify_one();
            commit.reached.notified().await;
            let winner = if repeat_commits_first {
                &refusal
            } else {
                &commit
            };
            winner.resume.notify_one();
        });
        assert_eq!(code(&first), code(&repeat));
        assert_eq!(rig.level("tea").await.0, i64::from(code(&first).is_some()));
    }
}

async fn an_id_of_ours_can_be_a_key(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(set("tea", 1)).await;
    let held = id_of(&rig.ok(hold(&[("tea", 1)])).await);
    let booked = id_of(&rig.ok(book("chair", 1, 2)).await);
    for (id, command) in [
        (&held, confirm(held.clone())),
        (&booked, Command::cancel_reservation(booked.clone())),
    ] {
        let written = rig.write_once(id.as_str(), command).await;
        assert_eq!(id_of(&body(&written)), *id);
    }
}

async fn a_write_to_what_does_not_exist_leaves_only_its_record(engine: Engine) {
    let first = Rig::new(engine, Strategy::Optimistic).await;
    for strategy in [Strategy::Batched, Strategy::Pessimistic] {
        if engine == Engine::D1 && strategy.needs().server {
            continue;
        }
        let rig = first.neighbour(strategy);
        let service = rig.service_on(rig.site.connect());
        body(&service.write(set("tea", 1), None).await);
        for (key, command) in [
            (Some("a"), decrease("cup", 1)),
            (Some("b"), hold(&[("tea", 1), ("pot", 1)])),
            (Some("c"), order("ann", "buy", "1", "gold")),
            (None, increase("lid", 1)),
        ] {
            let written = service.write(command, key.map(id)).await;
            assert_eq!(code(&written), Some(Code::NotFound));
        }
        let mismatch = import([json!({"sku": "jar", "quantity": 1, "if_version": 7})]);
        assert_eq!(body(&service.write(mismatch, None).await)["failed"], 1);

        let select = Statement::read("SELECT name FROM key_versions WHERE tenant = ?");
        let sql = service.database.sql.clone();
        let rows = sql.query(select.bind(rig.tenant.as_str())).await.unwrap();
        let names = Vec::from_iter(rows.iter().map(|row| row.text(0).unwrap()));
        assert_eq!(names, ["stock:tea"], "{strategy:?}");
    }
}
