//! Erasing a customer, judged by a dump of every table.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fencepost::sql::Statement;
use fencepost_service::{Code, Command, Id, Strategy};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::events::follow;
use crate::housekeeping::tables_with_a_tenant;
use crate::rig::{Rig, body, code};
use crate::tap::Mishap;

crate::on_every_database!(
    an_erasure_leaves_no_copy_and_changes_nothing_else,
    a_write_that_loaded_the_customer_before_cannot_put_them_back,
    an_erasure_outruns_confirms_and_moves,
    metadata_that_races_an_erasure_is_refused,
    no_stored_refusal_quotes_a_customer,
    two_erasures_of_one_reply_keep_each_others_work,
    an_erasure_that_is_cut_short_is_finished_by_the_next,
    an_erasure_reaches_the_replies_of_the_release,
);

/// All that is to be erased has this in it.
const SECRET: &str = "secret";
const CUSTOMER: &str = "secret@example.com";

fn private(resource: &str, start: i64) -> Command {
    let request = json!({"customer": CUSTOMER, "metadata": {"phone": SECRET}, "ttl_seconds": 3600});
    book_with(resource, start, start + 1, request)
}

/// The tables in which the tenant still has the secret.
async fn leaks(rig: &Rig) -> Vec<String> {
    let tables = tables_with_a_tenant(rig.site.engine);
    let select = |table| {
        Statement::read(format!("SELECT * FROM {table} WHERE tenant = ?")).bind(rig.tenant.as_str())
    };
    let dump = rig
        .service()
        .database
        .sql
        .batch(&Vec::from_iter(tables.iter().map(select)))
        .await;
    let dump = tables.into_iter().zip(dump.unwrap());
    let leaking = dump.filter(|(_, rows)| format!("{rows:?}").contains(SECRET));
    leaking.map(|(table, _)| table).collect()
}

fn erased(mut reservation: Json) -> Json {
    (reservation["customer"], reservation["metadata"]) = (Json::Null, Json::Null);
    reservation
}

async fn an_erasure_leaves_no_copy_and_changes_nothing_else(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let first = body(&rig.write_once("first", private("chair", 0)).await);
    let edit = parse(json!({"metadata": {"mail": SECRET}}));
    rig.ok(Command::update_reservation(id_of(&first), edit))
        .await;
    rig.ok(Command::confirm_reservation(id_of(&first))).await;
    // More than a page, in replies that D1 keeps in parts and that name someone else too.
    let other = |at| {
        book_with(
            "sofa",
            at,
            at + 1,
            json!({"metadata": {"note": "é".repeat(8000)}}),
        )
    };
    let series = |from: i64| {
        let steps = (from..from + 60).map(|at| private("desk", at));
        transaction(
            steps
                .chain((from..from + 6).map(other))
                .chain([set("tea", 1)]),
        )
    };
    let mut mixed = body(&rig.write_once("mixed", series(0)).await);
    rig.ok(series(60)).await;
    rig.ok(Command::cancel_reservation(id_of(&mixed["results"][0])))
        .await;
    rig.tap.pass_seconds(3600);
    let events = follow(&rig, &mut String::new(), 1000).await;
    assert!(leaks(&rig).await.len() >= 3);

    let answer = rig.write_once("erase", erase(CUSTOMER)).await;
    assert_eq!(body(&answer), json!({"reservations": 121}));
    assert_eq!(leaks(&rig).await, [""; 0]);
    assert_eq!(rig.refused(book("chair", 0, 1)).await.code, Code::SlotTaken);

    let after = follow(&rig, &mut String::new(), 1000).await;
    assert_eq!(after.len(), events.len() + 121);
    for (before, after) in events.into_iter().zip(after) {
        let mut before = json!(before);
        if before["data"]["customer"] == CUSTOMER {
            before["data"] = erased(before["data"].take());
        }
        assert_eq!(before, json!(after));
    }
    assert_eq!(
        body(&rig.write_once("first", private("chair", 0)).await),
        erased(first)
    );
    for result in &mut mixed["results"].as_array_mut().unwrap()[..60] {
        *result = erased(result.take());
    }
    assert_eq!(body(&rig.write_once("mixed", series(0)).await), mixed);
    assert_eq!(leaks(&rig).await, [""; 0]);

    let anew = id_of(&rig.ok(private("chair", 5)).await);
    assert_eq!(
        body(&rig.write_once("erase", erase(CUSTOMER)).await),
        body(&answer)
    );
    let reused = rig.write_once("first", erase(CUSTOMER)).await;
    assert_eq!(code(&reused), Some(Code::IdempotencyKeyReused));
    let kept = rig.service().reservation(&anew).await.unwrap();
    assert_eq!(kept.customer, Some(id(CUSTOMER)));
}

async fn a_write_that_loaded_the_customer_before_cannot_put_them_back(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let writes: [fn(Id) -> Command; 3] = [
        Command::confirm_reservation,
        |it| shift(&it, "sofa", 8, 9),
        // A repeat changes no reservation, but its reply is stored.
        Command::cancel_reservation,
    ];
    for (at, write) in writes.into_iter().enumerate() {
        let booked = id_of(&rig.ok(private("chair", at as i64)).await);
        if at == 2 {
            rig.ok(write(booked.clone())).await;
        }
        let (reply, _) = rig
            .interleave(rig.ok(write(booked)), rig.ok(erase(CUSTOMER)))
            .await;
        assert_eq!(leaks(&rig).await, [""; 0], "{at}");
        assert_eq!(reply["customer"], Json::Null);
    }
}

async fn an_erasure_outruns_confirms_and_moves(engine: Engine) {
    for strategy in [Strategy::Batched, Strategy::Optimistic] {
        let mut rig = Rig::new(engine, strategy).await;
        // So that a write is nearly always between its load and its commit.
        rig.settings.work_ms = 10;
        let booked = rig.ok(transaction((0..6).map(|at| private("a", at)))).await;
        let (is_over, has_begun) = (AtomicBool::new(false), tokio::sync::Notify::new());
        let churn = async |at: i64| {
            let id = id_of(&booked["results"][at as usize]);
            for resource in ["b", "c", "a"].into_iter().cycle().take(4) {
                body(&rig.crowd([shift(&id, resource, at, at + 1)]).await[0]);
                has_begun.notify_one();
                body(&rig.crowd([Command::confirm_reservation(id.clone())]).await[0]);
                if is_over.load(Relaxed) {
                    break;
                }
            }
        };
        let (_, erasure) = tokio::join!(join_all((0..6).map(churn)), async {
            has_begun.notified().await;
            let erasure = rig.crowd([erase(CUSTOMER)]).await;
            is_over.store(true, Relaxed);
            body(&erasure[0])
        });
        assert_eq!(erasure, json!({"reservations": 6}));
        assert_eq!(leaks(&rig).await, [""; 0], "{strategy:?}");
    }
}

async fn metadata_that_races_an_erasure_is_refused(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let booked = id_of(&rig.ok(private("chair", 0)).await);
    let update = |request| Command::update_reservation(booked.clone(), parse(request));
    let note = update(json!({"metadata": {"phone": SECRET}}));
    let (noted, _) = rig
        .interleave(rig.write(note), rig.ok(erase(CUSTOMER)))
        .await;
    assert_eq!(leaks(&rig).await, [""; 0]);
    assert_eq!(code(&noted), Some(Code::InvalidRequest));
    rig.ok(update(json!({"ttl_seconds": 60}))).await;
}

async fn no_stored_refusal_quotes_a_customer(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let pasted = || book_with("chair", 0, 1, json!({"customer": "secret\u{200b}"}));
    for (key, command) in [("one", pasted()), ("step", transaction([pasted()]))] {
        let refusal = rig.write_once(key, command).await.result.unwrap_err();
        assert!(refusal.detail.contains("customer: ") && refusal.detail.contains("U+200B"));
    }
    assert_eq!(leaks(&rig).await, [""; 0]);
}

async fn two_erasures_of_one_reply_keep_each_others_work(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let other = book_with("sofa", 0, 1, json!({"customer": "another secret"}));
    rig.ok(transaction([private("chair", 0), other])).await;
    let (page, copies) = (rig.tap.pause_next_commit(), rig.tap.pause_next_commit());
    page.resume.notify_one();
    tokio::join!(rig.ok(erase(CUSTOMER)), async {
        copies.reached.notified().await;
        rig.ok(erase("another secret")).await;
        copies.resume.notify_one();
    });
    assert_eq!(leaks(&rig).await, [""; 0]);
}

async fn an_erasure_that_is_cut_short_is_finished_by_the_next(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(private("chair", 0)).await;
    let erased = rig.tap.pause_after_next_commit();
    let (cut, ()) = tokio::join!(rig.write_once("k", erase(CUSTOMER)), async {
        erased.reached.notified().await;
        rig.tap.set_down(true);
        erased.resume.notify_one();
    });
    assert_eq!(code(&cut), Some(Code::OutcomeUnknown));
    rig.tap.set_down(false);
    assert_eq!(leaks(&rig).await, ["idempotency_records", "events"]);
    body(&rig.write_once("k", erase(CUSTOMER)).await);
    assert_eq!(leaks(&rig).await, [""; 0]);

    rig.ok(private("chair", 1)).await;
    rig.tap.next_commit(Mishap::ReplyLost);
    assert_eq!(rig.ok(erase(CUSTOMER)).await, json!({"reservations": 1}));
}

async fn an_erasure_reaches_the_replies_of_the_release(engine: Engine) {
    let site = Site::empty(engine);
    site.migrate("0001").await;
    let rig = Rig::at(site.clone(), Strategy::Optimistic);
    let reply = format!(
        r#"{{"id":"r","status":"cancelled","resource":"bed","start":"{}","end":"{}","customer":"{CUSTOMER}","metadata":{{"a":"{SECRET}\u0000"}},"expires_at":null}}"#,
        hour(0),
        hour(1)
    );
    let insert = |table: &str, row: &str| {
        Statement::write(format!(
            "INSERT INTO {table} VALUES ('{}', {row})",
            rig.tenant
        ))
    };
    let rows = [
        insert(
            "reservations",
            "'r', 'bed', 1, 2, 'cancelled', ?, NULL, NULL, NULL, NULL",
        )
        .bind(CUSTOMER),
        // What the release stored for a cancel of "r".
        insert(
            "idempotency_records",
            "'k', 'N3AVooCBJwxBIqMZsxxzNCHl', 200, ?, 5",
        )
        .bind(reply.as_str()),
    ];
    site.connect().sql.batch(&rows).await.unwrap();
    for later in ["0002", "0003", "0004"] {
        site.migrate(later).await;
    }
    assert_eq!(rig.ok(erase(CUSTOMER)).await, json!({"reservations": 1}));
    assert_eq!(leaks(&rig).await, [""; 0]);
    let repeat = rig
        .write_once("k", Command::cancel_reservation(id("r")))
        .await;
    assert_eq!(body(&repeat), erased(serde_json::from_str(&reply).unwrap()));
    let read = json!(rig.service().reservation(&id("r")).await.unwrap());
    assert_eq!(json!([read["seats"], read["created_at"]]), json!([1, null]));
}
