//! Holds that change, late confirms, and the lists of holds and of stock.

use std::iter::repeat_n;

use fencepost_service::{Code, Command, Hold, Status, StockQuery, Strategy};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code, count};

crate::on_every_database!(
    a_cart_that_is_edited_never_loses_its_units_to_those_who_wait,
    an_edit_fails_a_confirm_of_the_old_cart,
    an_extension_in_flight_loses_to_whoever_saw_the_expiry,
    a_late_payment_that_comes_three_times_sells_once,
    a_long_hold_can_become_a_shorter_one,
    holds_are_listed_by_sku_reference_and_status,
    stock_is_listed_by_name_and_by_prefix,
    a_delete_fails_a_hold_in_flight,
);

async fn a_cart_that_is_edited_never_loses_its_units_to_those_who_wait(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    // On a lane of their own, so that only the guard stands between them and the cart.
    let rivals = Rig {
        shared: Rig::at(rig.site.clone(), Strategy::Batched).shared,
        ..rig.clone()
    };
    rig.ok(set("tea", 2)).await;
    rig.ok(set("cup", 100)).await;
    let cart = id_of(&rig.ok(hold(&[("tea", 2)])).await);
    let is_done = std::cell::Cell::new(false);
    let editing = async {
        for cups in 1..=100 {
            rig.ok(edit(&cart, &[("cup", cups), ("tea", 2)])).await;
        }
        is_done.set(true);
    };
    let waiting = async |_| {
        while !is_done.get() {
            let refusal = rivals.refused(hold(&[("tea", 1)])).await;
            assert_eq!(refusal.code, Code::InsufficientStock);
        }
    };
    tokio::join!(editing, join_all((0..50).map(waiting)));
    assert_eq!(rig.ok(confirm(cart)).await["version"], 102);
    assert_eq!(
        [rig.level("tea").await, rig.level("cup").await],
        [(0, 0); 2]
    );
}

async fn an_edit_fails_a_confirm_of_the_old_cart(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 1)).await;
    rig.ok(set("cup", 1)).await;
    let cart = id_of(&rig.ok(hold(&[("tea", 1)])).await);
    let swap = async {
        rig.ok(edit(&cart, &[("cup", 1)])).await;
        rig.ok(decrease("tea", 1)).await
    };
    let (paid, _) = rig.interleave(rig.ok(confirm(cart.clone())), swap).await;
    assert_eq!(paid["lines"], lines(&[("cup", 1)]));
    assert_eq!(
        [rig.level("tea").await, rig.level("cup").await],
        [(0, 0); 2]
    );
}

async fn an_extension_in_flight_loses_to_whoever_saw_the_expiry(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 1)).await;
    let cart = id_of(&rig.ok(hold(&[("tea", 1)])).await);
    rig.ok(extend(&cart, 7200)).await;
    rig.tap.pass_seconds(3600);
    assert_eq!(rig.level("tea").await, (1, 1));
    let sale = async {
        rig.tap.pass_seconds(3600);
        rig.ok(decrease("tea", 1)).await
    };
    let (late, _) = rig.interleave(rig.refused(extend(&cart, 9000)), sale).await;
    assert_eq!(late.current_status, Some(Status::Expired));
    assert_eq!(rig.level("tea").await, (0, 0));
}

async fn a_late_payment_that_comes_three_times_sells_once(engine: Engine) {
    for strategy in [Strategy::Optimistic, Strategy::Batched] {
        let rig = Rig::new(engine, strategy).await;
        rig.ok(set("tea", 5)).await;
        let paid = id_of(&rig.ok(hold(&[("tea", 1)])).await);
        let unlucky = id_of(&rig.ok(hold(&[("tea", 4)])).await);
        rig.tap.pass_seconds(3600);
        let pay = || rig.write(confirm_if_available(&paid));
        let (first, others) = match strategy {
            Strategy::Batched => tokio::join!(pay(), join_all([pay(), pay()])),
            _ => rig.interleave(pay(), join_all([pay(), pay()])).await,
        };
        assert_eq!((code(&first), count(&others, None)), (None, 2));
        assert_eq!(rig.level("tea").await, (4, 0));

        rig.ok(decrease("tea", 1)).await;
        let short = rig.refused(confirm_if_available(&unlucky)).await;
        let shortage = json!([{"sku": "tea", "requested": 4, "available": 3}]);
        assert_eq!(json!(short.shortages), shortage);
        rig.ok(Command::delete_stock(id("tea"))).await;
        let gone = rig.refused(confirm_if_available(&unlucky)).await;
        assert_eq!(gone.shortages[0].available, 0);
    }
}

/// On D1 its lines are kept in parts.
async fn a_long_hold_can_become_a_shorter_one(engine: Engine) {
    let (rig, sku) = (Rig::new(engine, Strategy::Batched).await, "é".repeat(200));
    rig.ok(set(&sku, 500)).await;
    let cart = Vec::from_iter(repeat_n((&*sku, 1), 500));
    let held = id_of(&rig.ok(hold(&cart)).await);
    for length in [250, 1, 400] {
        rig.ok(edit(&held, &cart[..length])).await;
        assert_eq!(rig.service().hold(&held).await.unwrap().lines.len(), length);
    }
    assert_eq!(rig.level(&sku).await, (500, 400));
}

async fn holds_are_listed_by_sku_reference_and_status(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(set("tea", 9)).await;
    rig.ok(set("cup", 9)).await;
    let mut ids = Vec::new();
    for (sku, reference, ttl) in [
        ("tea", "a", 60),
        ("cup", "a", 600),
        ("tea", "b", 600),
        ("tea", "a", 600),
        ("cup", "b", 600),
    ] {
        let request =
            json!({"lines": lines(&[(sku, 1)]), "reference": reference, "ttl_seconds": ttl});
        ids.push(id_of(&rig.ok(Command::create_hold(parse(request))).await));
        rig.tap.pass_seconds(1);
    }
    rig.ok(confirm(ids[2].clone())).await;
    rig.ok(edit(&ids[3], &[("cup", 1)])).await;
    rig.ok(edit(&ids[4], &[("cup", 1), ("tea", 1), ("tea", 1)]))
        .await;
    rig.tap.pass_seconds(60);
    let list = async |mut query: Json| {
        let mut holds = Vec::<Hold>::new();
        query["limit"] = json!("2");
        loop {
            let page = rig.service().holds(&parse(query.clone())).await.unwrap();
            holds.extend(page.items);
            let Some(next) = page.next else { break };
            query["cursor"] = json!(next);
        }
        let place = |hold: &Hold| ids.iter().position(|id| *id == hold.id).unwrap();
        Vec::from_iter(holds.iter().map(place))
    };
    assert_eq!(list(json!({"status": "expired"})).await, [0]);
    assert_eq!(list(json!({})).await, [0, 1, 2, 3, 4]);
    assert_eq!(list(json!({"status": "held"})).await, [1, 3, 4]);
    assert_eq!(list(json!({"sku": "tea"})).await, [0, 2, 4]);
    assert_eq!(list(json!({"sku": "tea", "status": "held"})).await, [4]);
    assert_eq!(list(json!({"reference": "a"})).await, [0, 1, 3]);
    assert_eq!(list(json!({"reference": "a", "sku": "cup"})).await, [1, 3]);
}

async fn stock_is_listed_by_name_and_by_prefix(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let skus = ["a", "t", "t%", "tea", "té", "t\u{10FFFF}", "u"];
    rig.ok(import(skus.map(|sku| json!({"sku": sku, "quantity": 1}))))
        .await;
    rig.ok(Command::delete_stock(id("tea"))).await;
    let list = async |names: &[&str], mut query: Json| {
        let mut found = Vec::new();
        loop {
            let sku = Vec::from_iter(names.iter().map(|name| id(name)));
            let page = StockQuery {
                sku,
                ..parse(query.clone())
            };
            let page = rig.service().stocks(&page).await.unwrap();
            found.extend(page.items.iter().map(|stock| stock.sku.to_string()));
            let Some(next) = page.next else { break found };
            query["cursor"] = json!(next);
        }
    };
    let starting = async |prefix| list(&[], json!({"prefix": prefix, "limit": "1"})).await;
    assert_eq!(starting("t").await, ["t", "t%", "té", "t\u{10FFFF}"]);
    assert_eq!(starting("t%").await, ["t%"]);
    assert_eq!(starting("t\u{10FFFF}").await, ["t\u{10FFFF}"]);
    for query in [json!({}), json!({"limit": "1"})] {
        assert_eq!(list(&["u", "tea", "x", "a", "u"], query).await, ["a", "u"]);
    }
}

async fn a_delete_fails_a_hold_in_flight(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 5)).await;
    let again = async {
        rig.ok(Command::delete_stock(id("tea"))).await;
        rig.ok(set("tea", 1)).await
    };
    let (late, again) = rig.interleave(rig.write(hold(&[("tea", 5)])), again).await;
    assert_eq!(code(&late), Some(Code::InsufficientStock));
    assert_eq!(
        (&again["version"], rig.level("tea").await),
        (&json!(3), (1, 0))
    );

    let delete = rig.write(Command::delete_stock(id("tea")));
    let (late, _) = rig.interleave(delete, rig.ok(hold(&[("tea", 1)]))).await;
    assert_eq!(code(&late), Some(Code::InUse));
    rig.tap.pass_seconds(3600);
    assert_eq!(
        body(&rig.write(Command::delete_stock(id("tea"))).await)["held"],
        0
    );
}
