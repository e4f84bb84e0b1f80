//! Reservations of a resource for a span of time.

use fencepost_service::Code::{NotFound, NotHeld, SlotTaken};
use fencepost_service::{Command, Erasure, Reservation};

use crate::route::{Body, Query, Route};

const NEW_IN_RESERVATIONS: &[&str] = &["seats", "created_at", "updated_at"];

pub fn routes() -> Vec<Route> {
    vec![
        Route::write::<_, Reservation>(
            "POST /v1/reservations",
            "createReservation",
            |_, Body(body)| Ok(Command::create_reservation(body)),
        )
        .about("Book a resource, or any one of several. It covers `[start, end)`, so back-to-back ones do not collide.")
        .creates()
        .replay_may_lack(NEW_IN_RESERVATIONS)
        .refuses(&[SlotTaken]),
        Route::new(
            "GET /v1/reservations",
            "listReservations",
            async |call, Query(query)| call.service()?.reservations(&query).await,
        )
        .about("List reservations, by start or by id."),
        Route::new(
            "GET /v1/reservations/{id}",
            "getReservation",
            async |call, ()| call.service()?.reservation(&call.id()?).await,
        )
        .about("Read a reservation.")
        .refuses(&[NotFound]),
        Route::write::<_, Reservation>(
            "PATCH /v1/reservations/{id}",
            "updateReservation",
            |id, Body(body)| Ok(Command::update_reservation(id()?, body)),
        )
        .about("Change its seats or its metadata, or keep a held one longer. A refusal leaves it as it was.")
        .refuses(&[SlotTaken, NotHeld, NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/confirm",
            "confirmReservation",
            |id, Body(body)| Ok(Command::confirm_reservation_with(id()?, body)),
        )
        .about("Confirm a held reservation. It may be repeated.")
        .replay_may_lack(NEW_IN_RESERVATIONS)
        .refuses(&[SlotTaken, NotHeld, NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/cancel",
            "cancelReservation",
            |id, ()| Ok(Command::cancel_reservation(id()?)),
        )
        .about("Cancel a held or confirmed reservation. It may be repeated.")
        .replay_may_lack(NEW_IN_RESERVATIONS)
        .refuses(&[NotHeld, NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/move",
            "moveReservation",
            |id, Body(body)| Ok(Command::move_reservation(id()?, body)),
        )
        .about("Move it to another time or resource. If refused, it keeps its old slot.")
        .replay_may_lack(NEW_IN_RESERVATIONS)
        .refuses(&[SlotTaken, NotHeld, NotFound]),
        Route::write::<_, Erasure>("POST /v1/erasures", "eraseCustomer", |_, Body(body)| {
            Ok(Command::erase_customer(body))
        })
        .about(
            "Take a customer and their metadata out of reservations, events and stored replies. \
             Their slots stay taken. After `outcome_unknown`, send it again to finish it.",
        )
        .not_a_step(),
    ]
}
