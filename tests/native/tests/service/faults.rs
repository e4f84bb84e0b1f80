//! Writers that pause, repeat themselves or lose replies.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fencepost_service::{Code, Command, Status, Strategy};
use serde_json::json;

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code};
use crate::tap::{Mishap, Pause};

crate::on_every_database!(
    a_paused_writer_loses_no_update,
    overlapping_repeats_have_one_effect_and_one_answer,
    a_lost_reply_has_one_effect,
    a_refusal_shuts_out_the_commit_in_doubt,
    the_refusal_of_a_resend_shuts_out_the_commit_in_doubt,
    what_was_seen_expired_is_never_confirmed,
    a_reservation_that_moves_is_followed,
);

async fn a_paused_writer_loses_no_update(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 10)).await;
    let (slow, _) = rig
        .interleave(rig.write(decrease("tea", 1)), rig.ok(decrease("tea", 2)))
        .await;
    assert_eq!(
        (slow.trace.attempts, &body(&slow)["on_hand"]),
        (2, &json!(7))
    );
    assert_eq!(rig.level("tea").await, (7, 0));

    // Here neither finds a version row.
    let rival = rig.ok(book("chair", 4, 8));
    let (slow, _) = rig.interleave(rig.write(book("chair", 3, 6)), rival).await;
    assert_eq!(code(&slow), Some(Code::SlotTaken));
}

async fn overlapping_repeats_have_one_effect_and_one_answer(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(set("tea", 1)).await;
    rig.ok(set("cup", 1)).await;
    let take = |key, sku| rig.write_once(key, hold(&[(sku, 1)]));
    let (slow, fast) = rig.interleave(take("k", "tea"), take("k", "tea")).await;
    assert_eq!(body(&slow), body(&fast));
    assert!(slow.result.unwrap().replayed && !fast.result.unwrap().replayed);

    // With no key in common, only the record stands between them.
    let (slow, _) = rig
        .interleave(take("j", "cup"), rig.write_once("j", set("pot", 1)))
        .await;
    assert_eq!(code(&slow), Some(Code::IdempotencyKeyReused));
    assert_eq!(rig.level("cup").await, (1, 0));

    assert_eq!(code(&take("r", "tea").await), Some(Code::InsufficientStock));
    rig.ok(increase("tea", 1)).await;
    assert_eq!(code(&take("r", "tea").await), None, "no refusal is kept");
}

async fn a_lost_reply_has_one_effect(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    rig.ok(set("tea", 10)).await;
    rig.tap.next_commit(Mishap::ReplyLost);
    assert_eq!(rig.ok(decrease("tea", 1)).await["on_hand"], 9);
    rig.shared.replies_to_lose.store(1, Relaxed);
    assert_eq!(rig.ok(decrease("tea", 1)).await["on_hand"], 8);

    let mut hurried = rig.clone();
    hurried.settings.wait_ms = 0;
    hurried.settings.strategy = Strategy::Optimistic;
    rig.tap.next_commit(Mishap::ReplyLostInOutage);
    let unknown = hurried.refused(decrease("tea", 1)).await;
    assert_eq!(unknown.code, Code::OutcomeUnknown);
    assert_eq!(
        rig.refused(decrease("tea", 1)).await.code,
        Code::Unavailable
    );
    rig.tap.set_down(false);
    let key = unknown.idempotency_key.unwrap();
    let again = rig.write_once(key.as_str(), decrease("tea", 1)).await;
    assert_eq!(body(&again)["on_hand"], 7);
    assert_eq!(rig.level("tea").await, (7, 0));
}

async fn a_refusal_shuts_out_the_commit_in_doubt(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(open("ann", "100")).await;
    rig.ok(quote("gold", "100")).await;
    // The price rises while the commit is astray, and no key of the order's moves.
    let pause = Arc::<Pause>::default();
    rig.tap.next_commit(Mishap::Astray(pause.clone()));
    let (written, ()) = tokio::join!(rig.write(order("ann", "buy", "1", "gold")), async {
        pause.reached.notified().await;
        rig.ok(quote("gold", "101")).await;
        pause.resume.notify_one();
    });
    assert_eq!(code(&written), Some(Code::InsufficientFunds));
    assert_commit_astray_fails(&rig).await;
}

async fn the_refusal_of_a_resend_shuts_out_the_commit_in_doubt(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    rig.ok(open("ann", "100")).await;
    rig.ok(quote("gold", "100")).await;
    let buy = || order("ann", "buy", "1", "gold");
    let mut hurried = rig.clone();
    hurried.settings.wait_ms = 0;
    let pause = Arc::<Pause>::default();
    rig.tap.next_commit(Mishap::Astray(pause.clone()));
    let (written, ()) = tokio::join!(hurried.write_once("k", buy()), async {
        pause.reached.notified().await;
        rig.tap.set_down(true);
        pause.resume.notify_one();
    });
    assert_eq!(code(&written), Some(Code::OutcomeUnknown));
    rig.tap.set_down(false);
    rig.ok(quote("gold", "101")).await;
    let resent = rig.write_once("k", buy()).await;
    assert_eq!(code(&resent), Some(Code::InsufficientFunds));
    assert_commit_astray_fails(&rig).await;

    // Refusals do not compete: each commits at its first attempt.
    rig.tap.take_counts();
    let resend = |key| rig.write_once(key, buy());
    let (slow, _) = rig.interleave(resend("a"), resend("b")).await;
    assert_eq!(code(&slow), Some(Code::InsufficientFunds));
    assert_eq!(rig.tap.take_counts(), (2, 2));
}

async fn assert_commit_astray_fails(rig: &Rig) {
    let late = rig.tap.astray.lock().unwrap().remove(0);
    let landing = rig.service().database.sql.batch(&late).await;
    assert!(landing.unwrap_err().is_constraint());
}

async fn what_was_seen_expired_is_never_confirmed(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let service = rig.service();
    rig.ok(set("tea", 1)).await;
    let held = id_of(&rig.ok(hold(&[("tea", 1)])).await);
    let look = async {
        rig.tap.pass_seconds(3600);
        service.hold(&held).await.unwrap().status
    };
    let (slow, seen) = rig
        .interleave(rig.refused(confirm(held.clone())), look)
        .await;
    assert_eq!((seen, slow.current_status), (Status::Expired, Some(seen)));
    assert_eq!(rig.level("tea").await, (1, 0));

    let held = id_of(&rig.ok(hold(&[("tea", 1)])).await);
    let booking = book_with("chair", 1, 2, json!({"ttl_seconds": 7200}));
    let booked = id_of(&rig.ok(booking).await);
    for confirm in [confirm(held), Command::confirm_reservation(booked)] {
        let repeat = async {
            rig.tap.pass_seconds(3600);
            rig.refused(confirm.clone()).await
        };
        let (slow, seen) = rig.interleave(rig.refused(confirm.clone()), repeat).await;
        assert_eq!((slow.current_status, &slow), (Some(Status::Expired), &seen));
    }
}

async fn a_reservation_that_moves_is_followed(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    let booked = id_of(&rig.ok(book("chair", 1, 2)).await);
    let longer = Command::move_reservation(booked.clone(), parse(json!({"end": hour(9)})));
    let meanwhile = async {
        rig.ok(shift(&booked, "sofa", 4, 5)).await;
        rig.ok(book("sofa", 7, 8)).await;
    };
    let (slow, ()) = rig.interleave(rig.write(longer), meanwhile).await;
    assert_eq!(code(&slow), Some(Code::SlotTaken));
}
