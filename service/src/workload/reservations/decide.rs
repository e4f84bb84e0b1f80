//! Decisions about reservations.

use super::api::{NewReservation, Reservation};
use super::{Alteration, Calendar, Slot, check_order, key, tables};
use crate::observer::Event;
use crate::value::{Code, Error, Id, Result, Status};
use crate::workload::Ending;
use crate::workload::{Stop, Turn};

const OVERLAPPING: &str = "overlapping";

impl Calendar {
    pub(super) fn create(
        &mut self,
        request: &NewReservation,
        turn: &mut Turn,
    ) -> Result<Reservation> {
        let ttl = request.ttl_seconds;
        let reservation = Reservation {
            id: turn.id.clone(),
            status: ttl.map_or(Status::Confirmed, |_| Status::Held),
            resource: request.resource.clone(),
            start: request.start,
            end: request.end,
            customer: request.customer.clone(),
            metadata: request.metadata.clone(),
            expires_at: ttl.map(|ttl| turn.now.plus_seconds(ttl.get())),
        };
        self.book(reservation, turn)
    }

    pub(super) fn alter(
        &mut self,
        id: &Id,
        alteration: &Alteration,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        let reservation = self.reservations.get(id).cloned();
        let mut reservation = reservation.ok_or_else(|| Error::not_found("reservation", id))?;
        // What could be in its way was loaded for the place where it was found.
        if self.found.get(id).map(|(slot, _)| slot) != Some(&reservation.slot()) {
            return Err(Stop::Again);
        }
        turn.guard(key(&reservation.resource));
        if (reservation.status).has_lapsed(turn.now, reservation.expires_at) {
            // This write stops a confirm that was decided in time and is still on its way.
            reservation.status = Status::Expired;
            reservation = self.save(reservation, turn);
        }
        Ok(match (reservation.status, alteration) {
            (Status::Held, Alteration::End(Ending::Confirm)) => {
                (reservation.status, reservation.expires_at) = (Status::Confirmed, None);
                self.book(reservation, turn)?
            }
            (status, Alteration::End(Ending::Cancel)) if status.is_live() => {
                reservation.status = Status::Cancelled;
                self.save(reservation, turn)
            }
            (status, Alteration::Move(request)) if status.is_live() => {
                let to = reservation.slot().moved(request);
                check_order(to.start, to.end)?;
                reservation.resource = to.resource;
                (reservation.start, reservation.end) = (to.start, to.end);
                self.book(reservation, turn)?
            }
            (Status::Confirmed, Alteration::End(Ending::Confirm))
            | (Status::Cancelled, Alteration::End(Ending::Cancel))
            | (_, Alteration::End(Ending::Expire)) => reservation,
            (status, _) => return Err(status.not_held("reservation").into()),
        })
    }

    /// Saves `reservation`, unless another is in its way.
    fn book(&mut self, reservation: Reservation, turn: &mut Turn) -> Result<Reservation> {
        let wanted = reservation.slot();
        turn.guard(key(&wanted.resource));
        let mut taken = self.taken.iter();
        let obstacle = taken.find(|(id, slot)| **id != reservation.id && slot.overlaps(&wanted));
        turn.note(Event::Read(
            &wanted.resource,
            OVERLAPPING,
            &i64::from(obstacle.is_some()),
        ));
        if let Some((_, Slot { start, end, .. })) = obstacle {
            let detail = format!("\"{}\" is taken from {start} to {end}", wanted.resource);
            return Err(Error::new(Code::SlotTaken, detail));
        }
        turn.note(Event::Wrote(&wanted.resource, OVERLAPPING, &1_i64));
        (turn.changes).expire(&tables::EXPIRY, &wanted.resource, turn.now);
        Ok(self.save(reservation, turn))
    }

    fn save(&mut self, reservation: Reservation, turn: &mut Turn) -> Reservation {
        tables::save(turn.changes, &reservation);
        let id = &reservation.id;
        if reservation.status.is_live() {
            self.taken.insert(id.clone(), reservation.slot());
        } else {
            self.taken.remove(id);
        }
        self.reservations.insert(id.clone(), reservation.clone());
        reservation
    }
}
