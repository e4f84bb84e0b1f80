//! What one request saw expired, none sees live.

use std::sync::Arc;

use fencepost_service::{Command, Status, StockQuery, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body};

crate::on_every_database!(
    units_that_were_shown_free_are_never_confirmed,
    units_that_were_shown_free_are_not_shown_held_again,
    lines_that_are_not_yet_deleted_stay_expired_when_the_clock_goes_back,
    a_reservation_that_a_list_left_out_is_never_confirmed,
    a_page_is_full_however_many_holds_have_expired,
    a_list_stops_guarding_a_resource_that_a_booking_has_cleared,
);

async fn units_that_were_shown_free_are_never_confirmed(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let (service, all) = (rig.service(), StockQuery::default());
    rig.ok(set("cup", 1)).await;
    rig.ok(set("tea", 1)).await;
    let shows_it_free = async |way| match way {
        "read" => service.stock(&id("tea")).await.unwrap().available == 1,
        "list" => service.stocks(&all).await.unwrap().items[1].available == 1,
        "decrease" => rig.refused(decrease("tea", 2)).await.available == Some(1),
        _ => *rig.refused(hold(&[("tea", 1), ("cup", 2)])).await.skus == [id("cup")],
    };
    for way in ["read", "list", "decrease", "hold"] {
        let held = id_of(&rig.ok(hold(&[("cup", 1), ("tea", 1)])).await);
        let look = async {
            rig.tap.pass_seconds(3600);
            shows_it_free(way).await
        };
        let confirm = rig.write(confirm(held));
        let (confirm, was_free) = rig.interleave(confirm, look).await;
        let status = confirm.result.err().and_then(|error| error.current_status);
        assert_eq!((was_free, status), (true, Some(Status::Expired)), "{way}");
    }
    // An expiry is no write of a caller's, so it fails nobody's `if_version`.
    assert_eq!(service.stock(&id("tea")).await.unwrap().version, 5);
    rig.tap.take_counts();
    assert_eq!(rig.level("tea").await, (1, 0));
    assert_eq!(rig.tap.take_counts().1, 0, "it is recorded once");
}

async fn units_that_were_shown_free_are_not_shown_held_again(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 2)).await;
    rig.ok(hold(&[("tea", 1)])).await;
    let look = async {
        rig.tap.pass_seconds(3600);
        rig.level("tea").await
    };
    let (sale, seen) = rig.interleave(rig.write(decrease("tea", 1)), look).await;
    assert_eq!((seen, &body(&sale)["held"]), ((2, 0), &json!(0)));
}

async fn lines_that_are_not_yet_deleted_stay_expired_when_the_clock_goes_back(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let skus = Vec::from_iter((100..600).map(|number| number.to_string()));
    rig.ok(import(
        skus.iter().map(|sku| json!({"sku": sku, "quantity": 1})),
    ))
    .await;
    rig.ok(hold(&Vec::from_iter(skus.iter().map(|sku| (&**sku, 1)))))
        .await;
    let (service, all) = (rig.service(), parse(json!({"limit": "1000"})));
    // One commit deletes fewer lines than this.
    for seconds in [3600, -3600, 0, 0] {
        rig.tap.pass_seconds(seconds);
        let stocks = service.stocks(&all).await.unwrap().items;
        assert!(stocks.iter().all(|stock| stock.held == 0));
    }
    assert_eq!(
        rig.tap.take_counts().1,
        2 + 3,
        "three commits delete them all"
    );
}

async fn a_reservation_that_a_list_left_out_is_never_confirmed(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    for query in [
        json!({}),
        json!({"resource": "chair"}),
        json!({"customer": "ann"}),
    ] {
        let booking = book_with("chair", 1, 2, json!({"ttl_seconds": 60}));
        let confirm = Command::confirm_reservation(id_of(&rig.ok(booking).await));
        let look = async {
            rig.tap.pass_seconds(60);
            rig.service().reservations(&parse(query)).await.unwrap()
        };
        let (confirm, listed) = rig.interleave(rig.write(confirm), look).await;
        let status = confirm.result.err().and_then(|error| error.current_status);
        assert_eq!((listed.items.len(), status), (0, Some(Status::Expired)));
    }
}

async fn a_page_is_full_however_many_holds_have_expired(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    for seat in 0..5 {
        let held = json!({"ttl_seconds": 60});
        rig.ok(book_with(&format!("seat {seat}"), 1, 2, held)).await;
    }
    rig.ok(book("chair", 2, 3)).await;
    rig.tap.pass_seconds(60);
    rig.tap.take_counts();
    let first = parse(json!({"limit": "1"}));
    let page = rig.service().reservations(&first).await.unwrap();
    assert_eq!((page.items[0].start, page.next), (hour(2), None));
    assert_eq!(rig.tap.take_counts().1, 1);
}

async fn a_list_stops_guarding_a_resource_that_a_booking_has_cleared(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let mut booker = rig.clone();
    booker.tap = Arc::default();
    for seat in ["busy", "quiet"] {
        rig.ok(book_with(seat, 1, 2, json!({"ttl_seconds": 60})))
            .await;
    }
    rig.tap.pass_seconds(60);
    booker.tap.pass_seconds(60);
    rig.tap.take_counts();
    let pauses = [1, 2].map(|start| (start, rig.tap.pause_next_commit()));
    let (service, all) = (rig.service(), parse(json!({})));
    let (page, ()) = tokio::join!(service.reservations(&all), async {
        for (start, pause) in pauses {
            pause.reached.notified().await;
            booker.ok(book("busy", start, start + 1)).await;
            pause.resume.notify_one();
        }
    });
    let starts = Vec::from_iter(page.unwrap().items.iter().map(|item| item.start));
    assert_eq!(starts, [hour(1), hour(2)]);
    assert_eq!(
        rig.tap.take_counts().1,
        2,
        "only the first booking fails it"
    );
}
