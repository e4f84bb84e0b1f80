//! Reservations.

use fencepost_service::{Code, Command, Id, Status, Strategy};
use proptest::strategy::{Strategy as _, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value as Json, json};

use crate::commands::*;
use crate::engines::Engine;
use crate::rig::{Rig, body, code};

crate::on_every_database!(
    a_held_reservation_is_confirmed_cancelled_or_expires,
    a_list_selects_by_overlap_and_pages_stably,
    a_slot_behind_those_that_a_batch_frees_is_still_taken,
    batches_decide_as_a_plain_list_of_slots_would,
);

async fn a_held_reservation_is_confirmed_cancelled_or_expires(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let metadata = json!({"note": "it's \"quiet\" \\ 茶\u{0}", "seats": [1, 2.5]});
    let held = json!({"ttl_seconds": 3600, "metadata": metadata});
    let kept = id_of(&rig.ok(book_with("chair", 3, 6, held.clone())).await);
    let lapsed = id_of(&rig.ok(book_with("chair", 6, 8, held)).await);
    assert_eq!(rig.refused(book("chair", 7, 9)).await.code, Code::SlotTaken);
    let backwards = rig.refused(book("chair", 9, 9)).await;
    assert_eq!(backwards.code, Code::InvalidRequest);
    let confirmed = rig.ok(Command::confirm_reservation(kept.clone())).await;
    assert_eq!(confirmed["status"], "confirmed");
    assert_eq!(confirmed["metadata"], metadata);

    rig.tap.pass_seconds(3600);
    assert_eq!(rig.refused(book("chair", 0, 4)).await.code, Code::SlotTaken);
    rig.ok(book("chair", 7, 9)).await;
    rig.tap.pass_seconds(-3600);
    for late in [
        Command::confirm_reservation(lapsed.clone()),
        shift(&lapsed, "sofa", 1, 2),
    ] {
        let refusal = rig.refused(late).await;
        assert_eq!(refusal.current_status, Some(Status::Expired));
    }

    let end_only = |end| Command::move_reservation(kept.clone(), parse(json!({"end": hour(end)})));
    assert_eq!(rig.refused(end_only(2)).await.code, Code::InvalidRequest);
    assert_eq!(rig.refused(end_only(8)).await.code, Code::SlotTaken);
    assert_eq!(rig.ok(end_only(7)).await["start"], json!(hour(3)));
    rig.ok(shift(&kept, "sofa", 3, 7)).await;
    rig.ok(book("chair", 3, 7)).await;
    rig.ok(Command::cancel_reservation(kept.clone())).await;
    rig.ok(book("sofa", 3, 7)).await;
    let read = rig.service().reservation(&kept).await.unwrap();
    assert_eq!(read.status, Status::Cancelled);
}

/// The starts of every page of a list, as hours.
async fn starts(rig: &Rig, mut query: Json) -> Vec<i64> {
    let mut starts = Vec::new();
    (query["limit"], query["cursor"]) = (json!("2"), json!(""));
    while !query["cursor"].is_null() {
        let page = rig.service().reservations(&parse(query.clone())).await;
        let page = page.unwrap();
        let hours = |time: fencepost_service::Time| (time.ms() - hour(0).ms()) / 3_600_000;
        starts.extend(page.items.iter().map(|item| hours(item.start)));
        query["cursor"] = json!(page.next);
    }
    starts
}

async fn a_list_selects_by_overlap_and_pages_stably(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Optimistic).await;
    for (resource, start, extra) in [
        ("chair", 6, json!({})),
        ("chair", 2, json!({"customer": "bo"})),
        ("sofa", 2, json!({})),
        ("stool", 2, json!({})),
        ("chair", 4, json!({})),
        ("chair", 8, json!({})),
        ("chair", 10, json!({"ttl_seconds": 600})),
    ] {
        rig.ok(book_with(resource, start, start + 2, extra)).await;
    }
    rig.tap.pass_seconds(600);
    assert_eq!(starts(&rig, json!({})).await, [2, 2, 2, 4, 6, 8]);
    assert_eq!(starts(&rig, json!({"customer": "bo"})).await, [2]);
    let window = json!({"from": hour(4), "to": hour(8)});
    assert_eq!(starts(&rig, window).await, [4, 6]);
    rig.ok(book("hall", -1000, 1)).await;
    let night = json!({"from": hour(0), "to": hour(2)});
    assert_eq!(starts(&rig, night).await, [-1000]);
    let ahead = json!({"resource": "chair", "from": hour(3)});
    assert_eq!(starts(&rig, ahead).await, [2, 4, 6, 8]);

    let service = rig.service();
    let first = service.reservations(&parse(json!({"limit": "4"}))).await;
    rig.ok(book("chair", 0, 1)).await;
    let rest = parse(json!({"cursor": first.unwrap().next}));
    assert_eq!(service.reservations(&rest).await.unwrap().items.len(), 3);
}

async fn a_slot_behind_those_that_a_batch_frees_is_still_taken(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let first = id_of(&rig.ok(book("chair", 1, 2)).await);
    let second = id_of(&rig.ok(book("chair", 2, 3)).await);
    let commands = [
        Command::cancel_reservation(first),
        shift(&second, "chair", 1, 4),
    ];
    let commands = commands.map(|command| (None, command)).into();
    let written = rig.batch(book("chair", 3, 4), commands).await;
    assert_eq!(
        Vec::from_iter(written.iter().map(code)),
        [None, Some(Code::SlotTaken)]
    );
}

/// A batch loads only a few slots, and its commands free some of them. The model has them all.
async fn batches_decide_as_a_plain_list_of_slots_would(engine: Engine) {
    let rig = Rig::new(engine, Strategy::Batched).await;
    let step = (0..5, 0..30_i64, 1..7_i64, 0..100_usize);
    let mut runner = TestRunner::deterministic();
    let mut model: Vec<(Id, i64, i64)> = Vec::new();
    let mut outcomes = [0; 2];
    for round in 0..12 {
        let (mut untouched, mut plans, mut commands) = (model.clone(), Vec::new(), Vec::new());
        for _ in 0..8 {
            let (kind, start, hours, pick) = step.new_tree(&mut runner).unwrap().current();
            let target = (kind < 2 && !untouched.is_empty())
                .then(|| untouched.swap_remove(pick % untouched.len()).0);
            let slot = (kind > 0 || target.is_none()).then_some((start, start + hours));
            commands.push(match (&target, slot) {
                (Some(id), None) => (None, Command::cancel_reservation(id.clone())),
                (Some(id), _) => (None, shift(id, "chair", start, start + hours)),
                (None, _) => (None, book("chair", start, start + hours)),
            });
            plans.push((target, slot));
        }
        let blocker = book("chair", -round - 1, -round);
        for ((target, slot), written) in plans.iter().zip(rig.batch(blocker, commands).await) {
            let is_other = |(id, ..): &(Id, i64, i64)| Some(id) != target.as_ref();
            let is_taken = slot.is_some_and(|(start, end)| {
                (model.iter()).any(|other| is_other(other) && other.1 < end && start < other.2)
            });
            assert_eq!(code(&written), is_taken.then_some(Code::SlotTaken));
            assert_eq!(written.trace.batch_size, 8);
            outcomes[usize::from(is_taken)] += 1;
            if !is_taken {
                model.retain(is_other);
                model.extend(slot.map(|(start, end)| (id_of(&body(&written)), start, end)));
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count > 20), "{outcomes:?}");
    model.sort_by_key(|slot| slot.1);
    let listed = starts(&rig, json!({"resource": "chair", "from": hour(0)})).await;
    assert_eq!(listed, Vec::from_iter(model.iter().map(|slot| slot.1)));
}
