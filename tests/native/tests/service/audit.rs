//! An audit finds what was damaged, and nothing else.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, Statement};
use fencepost_service::{Code, Command, Database, Id, Service, Strategy};
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::Rig;

crate::on_every_database!(
    each_kind_of_damage_is_found_under_its_key,
    a_write_between_any_two_queries_is_no_damage,
    expiries_and_deletions_are_no_damage,
);

/// Each discrepancy, as its kind, its key and its two figures.
pub async fn audit(service: &Service, limit: usize) -> Json {
    let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
    while cursor.is_some() {
        let query = parse(json!({"cursor": cursor, "limit": limit.to_string()}));
        let page = service.audit(&query).await.unwrap();
        assert!(page.items.len() <= limit);
        let items = page.items.iter();
        found.extend(items.map(|it| json!([it.kind, it.id, it.stored, it.computed])));
        cursor = page.next;
    }
    json!(found)
}

/// With a limit of 1, the ledgers of `tea` and `ann` each take several pages. Gives a live hold.
async fn open_shop(rig: &Rig) -> Id {
    let sales = (0..60).map(|_| decrease("tea", 1));
    let deposits = (0..9).map(|_| deposit("ann", "0.1"));
    let opening = [
        set("cup", 10),
        set("tea", 1060),
        set("urn", 10),
        open("ann", "100000000000000000000"),
        open("bo", "0"),
        quote("gold", "0.00000001"),
        order("ann", "buy", "3", "gold"),
        order("ann", "sell", "1", "gold"),
        withdraw("ann", "0.9"),
    ];
    let steps = opening.into_iter().chain(sales).chain(deposits);
    rig.ok(transaction(steps)).await;
    id_of(&rig.ok(hold(&[("tea", 2), ("cup", 1), ("tea", 3)])).await)
}

async fn each_kind_of_damage_is_found_under_its_key(engine: Engine) {
    let first = Rig::new(engine, Strategy::Batched).await;
    let balance = "99999999999999999999.99999998";
    let unheld = json!([["held", "cup", 1, 0], ["held", "tea", 5, 0]]);
    for (damage, condition, expected) in [
        ("UPDATE stock SET held = held", "1 = 1", json!([])),
        (
            "UPDATE stock SET on_hand = on_hand + 1",
            "sku <> 'cup'",
            json!([["on_hand", "tea", 1001, 1000], ["on_hand", "urn", 11, 10]]),
        ),
        (
            "DELETE FROM movements",
            "sku = 'tea' AND version = 2",
            json!([["on_hand", "tea", 1000, 1001]]),
        ),
        (
            "DELETE FROM stock",
            "sku <> 'tea'",
            json!([
                ["on_hand", "cup", null, 10],
                ["on_hand", "urn", null, 10],
                ["held", "cup", null, 1]
            ]),
        ),
        (
            "UPDATE stock SET held = 4",
            "sku = 'tea'",
            json!([["held", "tea", 4, 5]]),
        ),
        (
            "DELETE FROM hold_lines",
            "sku = 'tea'",
            json!([["held", "tea", 5, 0], ["hold", "tea", 0, 5]]),
        ),
        (
            "UPDATE holds SET status = 'cancelled'",
            "1 = 1",
            unheld.clone(),
        ),
        ("DELETE FROM holds", "1 = 1", unheld),
        (
            r#"UPDATE holds SET items = '[{"sku":"tea","quantity":6}]'"#,
            "1 = 1",
            json!([["held", "cup", 1, 0], ["hold", "tea", 5, 6]]),
        ),
        (
            "UPDATE accounts SET balance = '100000000000000000000'",
            "id = 'ann'",
            json!([["balance", "ann", "100000000000000000000", balance]]),
        ),
        (
            "UPDATE accounts SET balance = '1,5'",
            "id = 'bo'",
            json!([["balance", "bo", null, "0"]]),
        ),
        (
            "UPDATE orders SET cost = '1e999999999'",
            "side = 'buy'",
            json!([["balance", "ann", balance, null]]),
        ),
    ] {
        let rig = first.neighbour(Strategy::Batched);
        open_shop(&rig).await;
        let (service, tenant) = (rig.service(), &rig.tenant);
        let sql = format!("{damage} WHERE tenant = '{tenant}' AND {condition}");
        service
            .database
            .sql
            .query(Statement::write(sql))
            .await
            .unwrap();
        for limit in [1, 1000] {
            assert_eq!(audit(&service, limit).await, expected, "{damage}, {limit}");
        }
    }
    let of_another_list = parse(json!({"cursor": "WyJ0ZWEiXQ"}));
    let refusal = first.service().audit(&of_another_list).await.unwrap_err();
    assert_eq!(refusal.code, Code::InvalidRequest);
}

/// Has the shop commit a write after each query.
struct Busy(Rig, Id, AtomicUsize);

impl Sql for Busy {
    fn dialect(&self) -> Dialect {
        self.0.service().database.sql.dialect()
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            let Self(rig, held, turns) = self;
            assert!(batch.iter().all(|statement| !statement.writes));
            let rows = rig.service().database.sql.batch(batch).await;
            let units = 1 + turns.fetch_add(1, Relaxed) as i64 % 7;
            let cart = [("tea", units), ("cup", 1), ("urn", 1)];
            let steps = [
                decrease("tea", 1),
                edit(held, &cart[..1 + units as usize % 3]),
                extend(held, 300 + units),
                deposit("ann", "0.25"),
            ];
            rig.ok(transaction(steps)).await;
            rows
        })
    }
}

async fn a_write_between_any_two_queries_is_no_damage(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let busy = Arc::new(Busy(rig.clone(), open_shop(&rig).await, 0.into()));
    let service = rig.service_on(Database::plain(busy.clone()));
    for limit in [2, 1000] {
        assert_eq!(audit(&service, limit).await, json!([]));
    }
    assert!(busy.2.load(Relaxed) > 30);
}

async fn expiries_and_deletions_are_no_damage(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let (service, odd) = (rig.service(), "お茶 \"🍵\" \\ it's");
    let is_clean = async |when: &str| assert_eq!(audit(&service, 1000).await, json!([]), "{when}");
    // So long that D1 keeps the cart in parts.
    let long = Vec::from_iter((0..120).map(|it| format!("{it:03}{}", "🍵".repeat(197))));
    let skus = Vec::from_iter(long.iter().map(String::as_str).chain([odd, "cup", "tea"]));
    let items = skus.iter().map(|sku| json!({"sku": sku, "quantity": 1000}));
    rig.ok(import(items)).await;
    let long_cart = Vec::from_iter(skus.iter().map(|sku| (*sku, 1)));
    rig.ok(hold(&long_cart)).await;
    let late = id_of(&rig.ok(hold(&[(odd, 1), ("cup", 1)])).await);
    // More than a commit deletes.
    for _ in 0..3 {
        let holds = (0..100).map(|_| hold(&[("tea", 1), ("cup", 1)]));
        rig.ok(transaction(holds)).await;
    }
    is_clean("live").await;
    rig.tap.pass_seconds(3600);
    is_clean("expired, with nothing recorded").await;
    rig.ok(Command::delete_stock(id("tea"))).await;
    rig.ok(confirm_if_available(&late)).await;
    is_clean("some lines given back").await;
    rig.tap.pass_seconds(-3600);
    is_clean("after the clock went back").await;
    rig.tap.pass_seconds(3600);
    rig.ok(set("tea", 5)).await;
    service.record_expiries().await.unwrap();
    is_clean("recorded").await;
}
