use serde_json::json;

use super::*;
use crate::value::Code::{InUse, InvalidRequest, NotHeld, SlotTaken};
use crate::workload::fixture::{Fixture, parse};
use crate::workload::{Command, Stop};

fn slot(resource: &str, start: i64, end: i64) -> serde_json::Value {
    json!({"resource": resource, "start": Time::from_ms(start), "end": Time::from_ms(end)})
}

fn book(resource: &str, start: i64, end: i64) -> Command {
    let mut request = slot(resource, start, end);
    request["customer"] = json!("ann");
    Command::create_reservation(parse(request))
}

/// Books, and has the look-up find the reservation.
fn booked(diary: &mut Fixture, command: Command) -> Id {
    let reservation: Reservation = parse(diary.ok(command));
    let found = &mut diary.world.reservations.found;
    found.insert(reservation.id.clone(), (reservation.slot(), 0));
    reservation.id
}

#[test]
fn slots_collide_only_if_they_share_a_moment_of_one_resource() {
    let mut diary = Fixture::new();
    diary.ok(book("chair", 2, 4));
    for (start, end) in [(1, 3), (3, 5), (1, 5), (2, 4)] {
        assert_eq!(diary.refused(book("chair", start, end)), SlotTaken);
    }
    for free in [book("chair", 1, 2), book("chair", 4, 5), book("sofa", 2, 4)] {
        diary.ok(free);
    }
}

#[test]
fn a_move_guards_both_resources_and_frees_its_old_slot() {
    let mut diary = Fixture::new();
    let id = booked(&mut diary, book("chair", 2, 4));
    diary.ok(Command::move_reservation(id, parse(slot("sofa", 2, 4))));
    assert_eq!(diary.guarded, ["resource:chair", "resource:sofa"]);
    diary.ok(book("chair", 2, 4));
}

#[test]
fn a_move_may_overlap_itself_but_not_end_before_its_start() {
    let mut diary = Fixture::new();
    let id = booked(&mut diary, book("chair", 2, 4));
    let until =
        |end| Command::move_reservation(id.clone(), parse(json!({"end": Time::from_ms(end)})));
    assert_eq!(diary.refused(until(1)), InvalidRequest);
    diary.ok(until(5));
}

#[test]
fn a_reservation_that_has_left_the_resource_where_it_was_found_goes_round_again() {
    let mut diary = Fixture::new();
    let id = booked(&mut diary, book("chair", 2, 4));
    diary.ok(Command::move_reservation(
        id.clone(),
        parse(slot("sofa", 2, 4)),
    ));
    assert_eq!(
        diary.decide(Command::cancel_reservation(id)),
        Err(Stop::Again)
    );
}

#[test]
fn a_cancelled_reservation_cannot_be_confirmed() {
    let mut diary = Fixture::new();
    let id = booked(&mut diary, book("chair", 2, 4));
    diary.ok(Command::cancel_reservation(id.clone()));
    assert_eq!(diary.refused(Command::confirm_reservation(id)), NotHeld);
}

#[test]
fn a_transaction_follows_a_reservation_through_its_moves() {
    let mut diary = Fixture::new();
    let id = booked(&mut diary, book("chair", 2, 4));
    diary.ok(book("sofa", 8, 9));
    let steps = |end| {
        let moves = [
            json!({"resource": "sofa"}),
            json!({"end": Time::from_ms(end)}),
        ];
        let moves = moves.map(|to| Command::move_reservation(id.clone(), parse(to)));
        Command::transaction(moves.into())
    };
    assert_eq!(diary.refused(steps(9)), SlotTaken);
    assert_eq!(diary.refused(book("chair", 2, 4)), SlotTaken);
    assert_eq!(diary.ok(steps(8))["results"][1]["resource"], "sofa");
    diary.ok(book("chair", 2, 4));
}

#[test]
fn an_expiry_is_announced_before_its_slot_is_taken_again() {
    let mut diary = Fixture::new();
    for start in [1, 2, 7] {
        let mut request = slot("chair", start, start + 1);
        (request["customer"], request["ttl_seconds"]) = (json!("ann"), json!(1));
        diary.ok(Command::create_reservation(parse(request)));
    }
    diary.now = diary.now.plus_seconds(1);
    diary.ok(book("chair", 0, 5));
    let verbs = ["expired", "expired", "created"];
    assert_eq!(
        diary.events()[3..],
        verbs.map(|it| format!("reservation.{it}"))
    );
}

fn declare(capacity: i64, buffer_minutes: i64) -> Command {
    let request = json!({"capacity": capacity, "buffer_minutes": buffer_minutes});
    Command::set_resource(Id::trusted("hall"), parse(request))
}

#[test]
fn capacity_is_about_the_busiest_instant() {
    let mut diary = Fixture::new();
    diary.ok(declare(2, 0));
    for (start, end) in [(9, 10), (10, 11), (9, 11)] {
        diary.ok(book("hall", start, end));
    }
    assert_eq!(diary.refused(book("hall", 10, 12)), SlotTaken);
    assert_eq!(diary.refused(declare(1, 0)), InUse);
}

#[test]
fn a_buffer_follows_both_the_old_booking_and_the_new() {
    let (mut diary, minute) = (Fixture::new(), 60_000);
    diary.ok(declare(1, 10));
    diary.ok(book("hall", 60 * minute, 90 * minute));
    assert_eq!(
        diary.refused(book("hall", 100 * minute - 1, 120 * minute)),
        SlotTaken
    );
    assert_eq!(diary.refused(book("hall", 0, 50 * minute + 1)), SlotTaken);
    diary.ok(book("hall", 100 * minute, 120 * minute));
    diary.ok(book("hall", 0, 50 * minute));
}

#[test]
fn a_refused_transaction_takes_its_capacity_back() {
    let mut diary = Fixture::new();
    let steps = |bookings| [vec![declare(2, 0)], vec![book("hall", 1, 2); bookings]].concat();
    assert_eq!(diary.refused(Command::transaction(steps(3))), SlotTaken);
    diary.ok(book("hall", 1, 2));
    assert_eq!(diary.refused(book("hall", 1, 2)), SlotTaken);
}
