//! Decisions about reservations.

use super::api::{NewReservation, Reservation};
use super::slots::Taken;
use super::{Alteration, Calendar, check_order, key, tables};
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
    ) -> Result<Reservation, Stop> {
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
        self.book(reservation, "created", turn)
    }

    pub(super) fn alter(
        &mut self,
        id: &Id,
        alteration: &Alteration,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        let reservation = self.reservations.get(id).cloned();
        let mut reservation = reservation.ok_or_else(|| Error::not_found("reservation", id))?;
        if let Alteration::End(Ending::Expire) = alteration {
            // That has been seen to. Guarding it again would only let a booking fail this commit.
            return Ok(reservation);
        }
        turn.guard_found(key(&reservation.resource))?;
        Ok(match (reservation.status, alteration) {
            (Status::Held, Alteration::End(Ending::Confirm)) => {
                (reservation.status, reservation.expires_at) = (Status::Confirmed, None);
                self.book(reservation, "confirmed", turn)?
            }
            (status, Alteration::End(Ending::Cancel)) if status.is_live() => {
                reservation.status = Status::Cancelled;
                self.save(reservation, "cancelled", turn)
            }
            (status, Alteration::Move(request)) if status.is_live() => {
                let to = reservation.slot().moved(request);
                check_order(to.start, to.end)?;
                reservation.resource = to.resource;
                (reservation.start, reservation.end) = (to.start, to.end);
                self.book(reservation, "updated", turn)?
            }
            (Status::Confirmed, Alteration::End(Ending::Confirm))
            | (Status::Cancelled, Alteration::End(Ending::Cancel)) => reservation,
            (status, _) => return Err(status.not_held("reservation").into()),
        })
    }

    /// Records its expiry, if its time has passed. That stops a confirm that is still on its way.
    pub(super) fn expire_one(&mut self, id: &Id, turn: &mut Turn) -> Result<(), Stop> {
        let reservation = self.reservations.get(id);
        let lapsed = reservation.filter(|it| it.status.has_lapsed(turn.now, it.expires_at));
        if let Some(mut reservation) = lapsed.cloned() {
            turn.guard_found(key(&reservation.resource))?;
            reservation.status = Status::Expired;
            self.save(reservation, "expired", turn);
        }
        Ok(())
    }

    /// Saves `reservation`, unless another is in its way.
    fn book(
        &mut self,
        reservation: Reservation,
        verb: &str,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        let wanted = reservation.slot();
        turn.guard(key(&wanted.resource));
        let others = self.slots.overlapping(&wanted);
        let others = Vec::from_iter(others.filter(|(_, taken)| taken.id != reservation.id));
        let obstacle = others.iter().find(|(_, it)| !it.has_lapsed(turn.now));
        if obstacle.is_none() && !(others.is_empty() && self.slots.knows_all_of(&wanted)) {
            return Err(Stop::Again);
        }
        let count = i64::from(obstacle.is_some());
        turn.note(Event::Read(&wanted.resource, OVERLAPPING, &count));
        if let Some((end, Taken { start, .. })) = obstacle {
            let detail = format!("\"{}\" is taken from {start} to {end}", wanted.resource);
            return Err(Error::new(Code::SlotTaken, detail).into());
        }
        turn.note(Event::Wrote(&wanted.resource, OVERLAPPING, &1_i64));
        Ok(self.save(reservation, verb, turn))
    }

    fn save(&mut self, reservation: Reservation, verb: &str, turn: &mut Turn) -> Reservation {
        let (id, taken) = (&reservation.id, &mut self.slots.taken);
        if let Some(old) = self.reservations.get(id) {
            taken.remove((old.resource.clone(), old.end));
        }
        if reservation.status.is_live() {
            let slot = Taken {
                id: id.clone(),
                start: reservation.start,
                held_until: reservation.held_until(),
                metadata_bytes: 0,
            };
            taken.insert((reservation.resource.clone(), reservation.end), slot);
        }
        tables::save(turn.changes, &reservation);
        turn.announce(&format!("reservation.{verb}"), &reservation);
        self.reservations.insert(id.clone(), reservation.clone());
        reservation
    }
}
