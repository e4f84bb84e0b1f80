//! The feed.

use std::collections::BTreeMap;

use fencepost_service::{Code, Command, Event, Strategy, sweep};
use futures_util::future::join_all;
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::{Engine, Site};
use crate::rig::{Rig, count};

crate::on_every_database!(
    each_write_announces_what_it_left_and_a_refusal_or_a_replay_nothing,
    a_follower_of_concurrent_commits_misses_nothing,
    a_follower_that_has_caught_up_has_every_expiry,
    a_booking_over_many_expired_holds_announces_them_first,
    long_events_come_whole_and_end_a_page_early,
    a_cursor_expires_when_what_follows_it_is_swept,
);

/// Reads until it has caught up.
pub async fn follow(rig: &Rig, after: &mut String, limit: usize) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        let query = parse(json!({"after": after, "limit": limit.to_string()}));
        let page = rig.service().events(&query).await.unwrap();
        *after = page.next;
        if page.items.is_empty() {
            return events;
        }
        assert!(page.items.len() <= limit && page.items.last().unwrap().id == *after);
        events.extend(page.items);
    }
}

pub fn types(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| &*event.r#type).collect()
}

fn data(event: &Event) -> Json {
    serde_json::from_str(event.data.get()).unwrap()
}

async fn each_write_announces_what_it_left_and_a_refusal_or_a_replay_nothing(engine: Engine) {
    let (rig, mut after) = (Rig::new(engine, Strategy::Batched).await, String::new());
    let mut check = async |command, expected: &[&str]| {
        let answer = rig.ok(command).await;
        let events = follow(&rig, &mut after, 2).await;
        assert_eq!(types(&events), expected);
        assert!(events.is_empty() || events.iter().any(|event| data(event) == answer));
        answer["id"].as_str().map(id)
    };
    let changed = "stock.changed";
    check(set("tea", 5), &[changed]).await;
    check(set("cup", 5), &[changed]).await;
    let cart = check(hold(&[("tea", 1)]), &[changed, "hold.created"])
        .await
        .unwrap();
    check(
        edit(&cart, &[("cup", 1)]),
        &[changed, changed, "hold.updated"],
    )
    .await;
    check(confirm(cart.clone()), &[changed, "hold.confirmed"]).await;
    check(confirm(cart), &[]).await;
    let cart = check(hold(&[("tea", 1)]), &[changed, "hold.created"])
        .await
        .unwrap();
    check(Command::cancel_hold(cart), &[changed, "hold.cancelled"]).await;
    check(Command::delete_stock(id("tea")), &["stock.deleted"]).await;
    let booking = book_with("chair", 1, 2, json!({"ttl_seconds": 60}));
    let seat = check(booking, &["reservation.created"]).await.unwrap();
    check(shift(&seat, "sofa", 1, 2), &["reservation.updated"]).await;
    check(
        Command::confirm_reservation(seat.clone()),
        &["reservation.confirmed"],
    )
    .await;
    check(
        Command::cancel_reservation(seat),
        &["reservation.cancelled"],
    )
    .await;
    check(open("ann", "5"), &["account.changed"]).await;
    check(quote("gold", "1"), &[]).await;
    check(
        order("ann", "buy", "1", "gold"),
        &["order.created", "account.changed"],
    )
    .await;
    check(deposit("ann", "1"), &["account.changed"]).await;

    rig.refused(transaction([deposit("ann", "1"), decrease("cup", 9)]))
        .await;
    for _ in 0..2 {
        rig.write_once("k", decrease("cup", 1))
            .await
            .result
            .unwrap();
    }
    assert_eq!(types(&follow(&rig, &mut after, 2).await), [changed]);
}

/// Each writer has a connection and a SKU of its own, so nothing but the feed orders their commits.
async fn a_follower_of_concurrent_commits_misses_nothing(engine: Engine) {
    const WRITERS: usize = 8;
    const WRITES: i64 = 25;
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let writer = async |sku: usize| {
        for quantity in 1..=WRITES {
            let written = rig.crowd([set(&sku.to_string(), quantity)]).await;
            assert_eq!(count(&written, None), 1);
        }
    };
    let (mut after, mut copy) = (String::new(), BTreeMap::<String, i64>::new());
    let follower = async {
        while copy.values().sum::<i64>() < WRITERS as i64 * WRITES {
            for stock in follow(&rig, &mut after, 7).await.iter().map(data) {
                let seen = copy.entry(stock["sku"].to_string()).or_default();
                *seen += 1;
                assert_eq!(stock["on_hand"], *seen);
            }
        }
    };
    tokio::join!(join_all((0..WRITERS).map(writer)), follower);
    assert_eq!(after, (WRITERS as i64 * WRITES).to_string());
}

async fn a_follower_that_has_caught_up_has_every_expiry(engine: Engine) {
    let (rig, mut after) = (Rig::new(engine, Strategy::Batched).await, "now".to_owned());
    rig.ok(transaction([set("tea", 300), set("cup", 1)])).await;
    // More lines than a commit deletes.
    for _ in 0..3 {
        rig.ok(transaction(vec![hold(&[("tea", 1)]); 100])).await;
    }
    rig.ok(hold(&[("cup", 1)])).await;
    rig.ok(book_with("chair", 1, 2, json!({"ttl_seconds": 60})))
        .await;
    assert!(follow(&rig, &mut after, 100).await.is_empty());
    rig.tap.pass_seconds(3600);
    assert_eq!(rig.level("tea").await, (300, 0));

    let events = follow(&rig, &mut after, 100).await;
    let of = |kind| {
        events
            .iter()
            .filter(move |event| event.r#type == kind)
            .map(data)
    };
    assert_eq!(of("hold.expired").count(), 301);
    assert_eq!(of("reservation.expired").count(), 1);
    let freed = Vec::from_iter(of("stock.changed").map(|it| json!([it["sku"], it["held"]])));
    assert_eq!(freed, [json!(["tea", 0]), json!(["cup", 0])]);
    assert_eq!(rig.service().record_expiries().await.unwrap(), 0);
}

async fn a_booking_over_many_expired_holds_announces_them_first(engine: Engine) {
    let (rig, mut after) = (Rig::new(engine, Strategy::Batched).await, "now".to_owned());
    // With more metadata than one batch loads.
    let held = json!({"ttl_seconds": 60, "metadata": {"note": "x".repeat(16_000)}});
    let slots = (0..50).map(|start| book_with("chair", start, start + 1, held.clone()));
    rig.ok(transaction(slots.chain([book("chair", 50, 51)])))
        .await;
    follow(&rig, &mut after, 100).await;
    rig.tap.pass_seconds(60);
    assert_eq!(
        rig.refused(book("chair", 45, 52)).await.code,
        Code::SlotTaken
    );
    rig.ok(book("chair", 0, 50)).await;
    let expected = [vec!["reservation.expired"; 50], vec!["reservation.created"]].concat();
    assert_eq!(types(&follow(&rig, &mut after, 100).await), expected);
}

async fn long_events_come_whole_and_end_a_page_early(engine: Engine) {
    let (rig, sku) = (Rig::new(engine, Strategy::Batched).await, "🫖".repeat(200));
    rig.ok(set(&sku, 500)).await;
    let cart = id_of(&rig.ok(hold(&vec![(&*sku, 1); 500])).await);
    for seconds in 100..106 {
        rig.ok(extend(&cart, seconds)).await;
    }
    let first = rig.service().events(&Default::default()).await.unwrap();
    assert!((3..9).contains(&first.items.len()), "{}", first.items.len());
    let events = follow(&rig, &mut String::new(), 100).await;
    let lines = events[2..]
        .iter()
        .map(|event| data(event)["lines"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(lines), [500; 7]);
}

async fn a_cursor_expires_when_what_follows_it_is_swept(engine: Engine) {
    let rig = Rig::at(Site::new(engine).await, Strategy::Optimistic);
    let service = rig.service();
    let read = async |after: &str| {
        let page = service.events(&parse(json!({"after": after}))).await;
        page.map(|page| (page.items.len(), page.next))
            .map_err(|error| error.code)
    };
    rig.ok(transaction([set("tea", 1), set("tea", 2)])).await;
    rig.tap.pass_seconds(7 * 86_400 - 3600);
    rig.ok(set("tea", 3)).await;
    assert_eq!(sweep::events(&*service.database.sql).await.unwrap(), 0);
    rig.tap.pass_seconds(7200);
    assert_eq!(sweep::events(&*service.database.sql).await.unwrap(), 1);
    assert_eq!(read("1").await, Err(Code::CursorExpired));
    assert_eq!(read("2").await, Ok((1, "3".into())));
    assert_eq!(read("").await, Ok((1, "3".into())));
    assert_eq!(read("4").await, Err(Code::CursorExpired));

    // A follower of a quiet shop keeps its place, however old that is.
    rig.tap.pass_seconds(7 * 86_400);
    assert_eq!(sweep::events(&*service.database.sql).await.unwrap(), 1);
    assert_eq!(read("3").await, Ok((0, "3".into())));
    assert_eq!(read("2").await, Err(Code::CursorExpired));
}
