//! Stock, holds and imports.

use std::collections::BTreeSet;

use fencepost_service::MovementReason::{Decrease, Increase, Set};
use fencepost_service::{Code, Command, PageQuery, Status, Strategy, limits};
use proptest::strategy::{Strategy as _, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::Rig;

crate::on_every_database!(
    the_ledger_explains_every_level,
    a_hold_takes_all_of_its_lines_or_none,
    an_expired_hold_frees_its_units_once,
    an_import_has_a_result_for_each_item,
    the_longest_import_and_hold_fit,
    any_identifier_comes_back_unchanged_and_distinct,
);

async fn the_ledger_explains_every_level(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let set_if = |version: i64| {
        let request = json!({"quantity": 10, "if_version": version, "reference": "count"});
        Command::set_stock(id("tea"), parse(request))
    };
    assert_eq!(rig.refused(decrease("tea", 1)).await.code, Code::NotFound);
    assert_eq!(rig.refused(set_if(1)).await.code, Code::VersionMismatch);
    rig.ok(set_if(0)).await;
    assert_eq!(rig.refused(set_if(0)).await.code, Code::VersionMismatch);
    rig.ok(increase("tea", 5)).await;
    assert_eq!(
        rig.ok(decrease("tea", 12)).await,
        json!({"sku": "tea", "on_hand": 3, "held": 0, "available": 3, "version": 3})
    );
    let refusal = rig.refused(decrease("tea", 4)).await;
    assert_eq!(refusal.code, Code::InsufficientStock);
    assert_eq!(
        (refusal.available, &*refusal.skus),
        (Some(3), &[id("tea")][..])
    );
    rig.ok(set_if(3)).await;

    let page = PageQuery::default();
    let ledger = rig.service().movements(&id("tea"), &page).await.unwrap();
    let ledger = ledger.items.iter();
    assert_eq!(
        Vec::from_iter(ledger.map(|row| (row.reason, row.delta, row.reference.is_some()))),
        [
            (Set, 10, true),
            (Increase, 5, false),
            (Decrease, -12, false),
            (Set, 7, true)
        ]
    );
    let unknown = rig.service().movements(&id("cocoa"), &page).await;
    assert_eq!(unknown.unwrap_err().code, Code::NotFound);

    rig.ok(set("tea", limits::QUANTITY)).await;
    let overflow = rig.refused(increase("tea", 1)).await;
    assert_eq!(overflow.code, Code::InvalidRequest);
    assert_eq!(rig.level("tea").await, (limits::QUANTITY, 0));
}

async fn a_hold_takes_all_of_its_lines_or_none(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(set("tea", 5)).await;
    rig.ok(set("cup", 2)).await;
    let greedy = hold(&[("tea", 1), ("cup", 2), ("cup", 1)]);
    assert_eq!(*rig.refused(greedy).await.skus, [id("cup")]);
    assert_eq!(rig.level("tea").await, (5, 0));

    let paid = id_of(&rig.ok(hold(&[("tea", 2), ("cup", 1), ("tea", 1)])).await);
    let dropped = id_of(&rig.ok(hold(&[("cup", 1)])).await);
    assert_eq!(rig.level("tea").await, (5, 3));
    for too_much in [decrease("tea", 3), set("tea", 2)] {
        assert_eq!(rig.refused(too_much).await.code, Code::InsufficientStock);
    }
    for _twice in 0..2 {
        let confirmed = rig.ok(confirm(paid.clone())).await;
        assert_eq!(confirmed["status"], "confirmed");
        let cancelled = rig.ok(Command::cancel_hold(dropped.clone())).await;
        assert_eq!(cancelled["status"], "cancelled");
    }
    let late = rig.refused(Command::cancel_hold(paid.clone())).await;
    assert_eq!(late.current_status, Some(Status::Confirmed));
    let late = rig.refused(confirm(dropped)).await;
    assert_eq!(late.current_status, Some(Status::Cancelled));
    let unknown = rig.refused(confirm(id("none"))).await;
    assert_eq!(unknown.code, Code::NotFound);

    rig.tap.pass_seconds(7200);
    assert_eq!(rig.level("tea").await, (2, 0));
    assert_eq!(rig.level("cup").await, (1, 0));
    let (service, page) = (rig.service(), PageQuery::default());
    let last = &service.movements(&id("tea"), &page).await.unwrap().items[1];
    assert_eq!((last.delta, &last.hold), (-3, &Some(paid)));
    assert_eq!(last.reference, Some(id("order 7")));
}

async fn an_expired_hold_frees_its_units_once(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 5)).await;
    rig.ok(set("cup", 5)).await;
    let early = id_of(&rig.ok(hold(&[("tea", 3), ("cup", 3)])).await);
    rig.tap.pass_seconds(1800);
    rig.ok(hold(&[("tea", 1)])).await;
    rig.tap.pass_seconds(1800);

    let listed = rig.service().stocks(&Default::default()).await.unwrap();
    assert_eq!(Vec::from_iter(listed.items.iter().map(|s| s.held)), [0, 1]);
    assert_eq!(rig.ok(decrease("tea", 4)).await["available"], 0);
    assert_eq!(rig.level("tea").await, (1, 1));

    // Its tea has been sold, so a clock that is set back must not revive it.
    rig.tap.pass_seconds(-3000);
    let late = rig.refused(confirm(early.clone())).await;
    assert_eq!(late.current_status, Some(Status::Expired));
    let read = rig.service().hold(&early).await.unwrap();
    assert_eq!(read.status, Status::Expired);
    rig.tap.pass_seconds(3000);
    assert_eq!(rig.level("tea").await, (1, 1));
    assert_eq!(rig.level("cup").await, (5, 0));
}

async fn an_import_has_a_result_for_each_item(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let items = [
        json!({"sku": "tea", "quantity": 5}),
        json!({"sku": "cup", "quantity": -1}),
        json!({"sku": "tea", "quantity": 9, "if_version": 0}),
        json!({"quantity": 1}),
        json!({"sku": "tea", "quantity": 7, "if_version": 1}),
    ];
    let reply = rig.ok(import(items)).await;
    let results = reply["items"].as_array().unwrap();
    let statuses = Vec::from_iter(results.iter().map(|result| &result["status"]));
    assert_eq!(statuses, [200, 400, 409, 400, 200]);
    assert_eq!(
        (&reply["succeeded"], &reply["failed"]),
        (&json!(2), &json!(3))
    );
    let detail = results[1]["error"]["detail"].as_str().unwrap();
    assert!(detail.starts_with("quantity: must be"), "{detail}");
    assert_eq!(rig.level("tea").await, (7, 0));
    assert_eq!(rig.ok(import([json!({})])).await["failed"], 1);
}

async fn the_longest_import_and_hold_fit(engine: Engine) {
    let rig = Rig::new(engine, Strategy::DurableObject).await;
    let sku = |number| format!("{number:04}{}", "🫖".repeat(limits::ID_CHARS - 4));
    let skus = Vec::from_iter((0..limits::IMPORT_ITEMS).map(sku));
    let items = skus.iter().map(|sku| json!({"sku": sku, "quantity": 2}));
    assert_eq!(rig.ok(import(items)).await["succeeded"], skus.len());
    let lines = Vec::from_iter(skus[..limits::HOLD_LINES].iter().map(|sku| (&**sku, 1)));
    let held = id_of(&rig.ok(hold(&lines)).await);
    rig.ok(confirm(held)).await;
    assert_eq!(rig.level(&skus[limits::HOLD_LINES - 1]).await, (1, 0));
    assert_eq!(rig.level(&skus[limits::HOLD_LINES]).await, (2, 0));
}

async fn any_identifier_comes_back_unchanged_and_distinct(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let lookalikes = [
        "a", "A", "a ", " a", "á", "a\u{301}", "1", "01", "1.0", "null", "[1]",
    ];
    let mut skus = BTreeSet::from(lookalikes.map(String::from));
    let (pattern, mut runner) = (
        r#"[aA '"\\?%_$;]{3,6}|\PC{3,40}"#,
        TestRunner::deterministic(),
    );
    skus.extend((0..120).map(|_| pattern.new_tree(&mut runner).unwrap().current()));
    // A new name may have no invisible character.
    skus.retain(|sku| id(sku).check_new("sku").is_ok());
    let expected = Vec::from_iter(skus.iter().cloned().zip(1..));

    // Alone and together, since one row and many are sent differently.
    let item = |(sku, quantity): &(String, i64)| json!({"sku": sku, "quantity": quantity});
    rig.ok(import(expected.iter().map(item))).await;
    for (sku, quantity) in expected.iter().step_by(8) {
        assert_eq!(rig.ok(set(sku, *quantity)).await["version"], 2, "{sku:?}");
    }
    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while cursor.is_some() {
        let query = parse(json!({"cursor": cursor, "limit": "17"}));
        let page = rig.service().stocks(&query).await.unwrap();
        listed.extend(page.items.iter().map(|s| (s.sku.to_string(), s.on_hand)));
        cursor = page.next;
    }
    assert_eq!(listed, expected);
}
