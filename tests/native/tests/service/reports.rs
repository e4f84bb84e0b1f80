//! Movements across SKUs, and what a report or a page of an audit reads.

use fencepost::sql::Statement;
use fencepost_service::{Code, Command, Service, Strategy, Time};
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::cost::{metered, numbers};
use crate::engines::{Engine, Site};
use crate::rig::Rig;

crate::on_every_database!(
    a_report_lists_what_its_filters_ask_for_oldest_first,
    a_report_and_an_audit_page_read_no_more_rows_after_a_long_history,
);

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Every item, read in pages of `limit`.
async fn report(service: &Service, mut query: Json, limit: usize) -> Vec<Json> {
    let mut items = Vec::new();
    query["limit"] = json!(limit.to_string());
    loop {
        let page = service.all_movements(&parse(query.clone())).await.unwrap();
        items.extend(page.items.iter().map(|item| json!(item)));
        match page.next {
            Some(next) => query["cursor"] = json!(next),
            None => return items,
        }
    }
}

async fn a_report_lists_what_its_filters_ask_for_oldest_first(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.neighbour(Strategy::Batched).ok(set("tea", 77)).await;
    let sale = |sku, quantity| {
        let request = json!({"quantity": quantity, "reference": "order 7"});
        Command::decrease_stock(id(sku), parse(request))
    };
    let in_one_instant = (1..=11).map(|units| increase("tea", units));
    for command in [
        set("tea", 20),
        set("Tea", 30),
        sale("Tea", 1),
        sale("tea", 2),
        transaction(in_one_instant),
        Command::delete_stock(id("Tea")),
    ] {
        rig.ok(command).await;
        rig.tap.pass_seconds(1);
    }
    let held = id_of(&rig.ok(hold(&[("tea", 4)])).await);
    rig.ok(confirm(held.clone())).await;

    let service = rig.service();
    let all = report(&service, json!({}), 1000).await;
    assert_eq!(all[16]["hold"], json!(held));
    let (third, fifth) = (&all[2]["at"], &all[4]["at"]);
    let every = [20, 30, -1, -2, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, -29, -4];
    for (query, deltas) in [
        (json!({}), &every[..]),
        (json!({"from": third, "to": fifth}), &[-1, -2]),
        (json!({"from": third, "to": third}), &[]),
        (json!({"sku": "Tea"}), &[30, -1, -29]),
        (json!({"sku": "unknown"}), &[]),
        (json!({"reason": "set"}), &[20, 30]),
        (json!({"reason": "decrease", "sku": "tea"}), &[-2]),
        (json!({"reference": "order 7"}), &[-1, -2, -4]),
        (json!({"reference": "order 7", "sku": "Tea"}), &[-1]),
    ] {
        let items = report(&service, query.clone(), 2).await;
        let found = Vec::from_iter(items.iter().map(|item| &item["delta"]));
        assert_eq!(json!(found), json!(deltas), "{query}");
    }

    let first = service.all_movements(&parse(json!({"limit": "1"}))).await;
    let from_later = json!({"cursor": first.unwrap().next, "from": fifth});
    assert_eq!(report(&service, from_later, 1000).await, all[4..]);
    let backwards = parse(json!({"from": fifth, "to": third}));
    let refusal = service.all_movements(&backwards).await.unwrap_err();
    assert_eq!(refusal.code, Code::InvalidRequest);
}

/// The rows that each report reads, and then the most that any of an audit's first pages does.
async fn rows_read(rig: &Rig) -> Vec<i64> {
    let (mut counts, (service, count)) = (Vec::new(), metered(rig));
    let [from, to] = [50, 51].map(|day| Time::from_ms(day * DAY_MS));
    for (query, items) in [
        (json!({"from": from, "to": to}), 100),
        (json!({"from": from, "to": to, "sku": "hot"}), 50),
        (json!({"from": from, "to": to, "reason": "confirm"}), 20),
        (json!({"sku": "rare"}), 1),
        (json!({"reason": "set"}), 1),
        (json!({"reason": "set", "sku": "hot"}), 1),
        (json!({"reference": "order5002"}), 1),
        (json!({"reference": "order5002", "sku": "hot"}), 1),
    ] {
        assert_eq!(
            report(&service, query.clone(), 30).await.len(),
            items,
            "{query}"
        );
        counts.push(count());
    }
    let (mut cursor, mut most) = (Some(String::new()), 0);
    for _ in 0..4 {
        let query = parse(json!({"cursor": cursor, "limit": "2"}));
        cursor = service.audit(&query).await.unwrap().next;
        most = most.max(count());
    }
    counts.push(most);
    counts
}

async fn a_report_and_an_audit_page_read_no_more_rows_after_a_long_history(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Batched);
    let sql = rig.site.connect().sql;
    let (numbers, tenant) = (numbers(&*sql).await, &rig.tenant);
    // 100 movements a day. Half are of one SKU.
    let add = async |condition: &str| {
        let [id, other] = ["'order'", "'sku'"].map(|it| sql.dialect().concat(&[it, "n"]));
        let insert = format!(
            "INSERT INTO movements SELECT '{tenant}', \
             CASE WHEN n = 4999 THEN 'rare' WHEN n % 2 = 0 THEN 'hot' ELSE {other} END, n, {id}, 0, \
             CASE WHEN n = 4998 THEN 'set' WHEN n % 5 = 0 THEN 'confirm' ELSE 'decrease' END, \
             {id}, NULL, n * ({} - {}) FROM {numbers} WHERE {condition}",
            // No cast to a 64-bit integer is common to the dialects.
            DAY_MS * 100 + DAY_MS / 100,
            DAY_MS * 100,
        );
        sql.query(Statement::write(insert)).await.unwrap();
    };
    add("n BETWEEN 4501 AND 5500").await;
    let young = rows_read(&rig).await;
    add("n NOT BETWEEN 4501 AND 5500").await;
    let mut old = rows_read(&rig).await;
    // Statistics change the plans. MySQL gathers its own.
    if engine != Engine::Mysql {
        sql.query(Statement::write("ANALYZE")).await.unwrap();
        old.extend(rows_read(&rig).await);
    }
    println!("{engine:?}: {young:?} rows with 10 days, {old:?} with 100");
    assert!(young.iter().all(|rows| *rows > 0));
    let mut pairs = old.iter().zip(young.iter().cycle());
    assert!(pairs.all(|(old, young)| *old < young + 20));
}
