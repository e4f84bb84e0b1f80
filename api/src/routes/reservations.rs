//! Reservations of a resource for a span of time.

use fencepost_service::Code::{NotFound, NotHeld, SlotTaken};
use fencepost_service::{Command, Reservation};

use crate::route::{Body, Query, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::write::<_, Reservation>(
            "POST /v1/reservations",
            "createReservation",
            |_, Body(body)| Ok(Command::create_reservation(body)),
        )
        .about("Book a resource. It covers `[start, end)`, so back-to-back ones do not collide.")
        .creates()
        .refuses(&[SlotTaken]),
        Route::new(
            "GET /v1/reservations",
            "listReservations",
            async |call, Query(query)| call.service()?.reservations(&query).await,
        )
        .about("List held and confirmed reservations, by start or by id."),
        Route::new(
            "GET /v1/reservations/{id}",
            "getReservation",
            async |call, ()| call.service()?.reservation(&call.id()?).await,
        )
        .about("Read a reservation.")
        .refuses(&[NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/confirm",
            "confirmReservation",
            |id, ()| Ok(Command::confirm_reservation(id()?)),
        )
        .about("Confirm a held reservation. It may be repeated.")
        .refuses(&[NotHeld, NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/cancel",
            "cancelReservation",
            |id, ()| Ok(Command::cancel_reservation(id()?)),
        )
        .about("Cancel a held or confirmed reservation. It may be repeated.")
        .refuses(&[NotHeld, NotFound]),
        Route::write::<_, Reservation>(
            "POST /v1/reservations/{id}/move",
            "moveReservation",
            |id, Body(body)| Ok(Command::move_reservation(id()?, body)),
        )
        .about("Move it to another time or resource. If refused, it keeps its old slot.")
        .refuses(&[SlotTaken, NotHeld, NotFound]),
    ]
}
