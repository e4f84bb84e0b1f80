//! Two tenants that use the same names.

use fencepost_service::{Code, Command, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body};

crate::on_every_database!(
    a_tenant_reaches_no_row_or_record_of_another,
    a_tenant_waits_for_no_lock_or_batcher_of_another,
);

async fn a_tenant_reaches_no_row_or_record_of_another(engine: Engine) {
    let owner = Rig::new(engine, Strategy::Batched).await;
    body(&owner.write_once("k", set("tea", 5)).await);
    let held = id_of(&owner.ok(hold(&[("tea", 2)])).await);
    let lapsing = book_with("chair", 1, 2, json!({"ttl_seconds": 3600}));
    let booked = id_of(&owner.ok(lapsing).await);
    owner.ok(open("ann", "5")).await;
    owner.ok(quote("gold", "1")).await;
    owner.ok(order("ann", "buy", "1", "gold")).await;

    let stranger = owner.neighbour(Strategy::Batched);
    for command in [
        decrease("tea", 1),
        Command::cancel_hold(held.clone()),
        Command::cancel_reservation(booked.clone()),
        order("ann", "sell", "1", "gold"),
    ] {
        assert_eq!(stranger.refused(command).await.code, Code::NotFound);
    }
    let service = stranger.service();
    let lists = json!([
        service.stocks(&Default::default()).await.unwrap().items,
        service
            .reservations(&Default::default())
            .await
            .unwrap()
            .items,
        service.orders(&Default::default()).await.unwrap().items,
    ]);
    assert_eq!(lists, json!([[], [], []]));

    // Clearing away its own lapsed holds must leave the owner's alone.
    body(&stranger.write_once("k", set("tea", 9)).await);
    stranger.ok(hold(&[("tea", 1)])).await;
    stranger.tap.pass_seconds(7200);
    stranger.ok(decrease("tea", 1)).await;
    stranger.ok(book("chair", 1, 2)).await;
    let listed = service.stocks(&Default::default()).await.unwrap();
    assert_eq!(listed.items[0].available, 8);
    owner.ok(Command::confirm_reservation(booked)).await;
    assert_eq!(owner.level("tea").await, (5, 2));
    owner.tap.pass_seconds(7200);
    assert_eq!(owner.level("tea").await, (5, 0));
}

async fn a_tenant_waits_for_no_lock_or_batcher_of_another(engine: Engine) {
    for strategy in [Strategy::Batched, Strategy::RedisFair] {
        let owner = Rig::new(engine, strategy).await;
        let stranger = owner.neighbour(strategy);
        let (slow, _) = owner
            .interleave(owner.write(set("tea", 1)), stranger.ok(set("tea", 2)))
            .await;
        assert_eq!(slow.trace.attempts, 1);
        assert_eq!(owner.level("tea").await, (1, 0));
    }
}
