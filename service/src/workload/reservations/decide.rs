//! Decisions about reservations and resources.

use super::api::{NewReservation, Reservation, Resource, UpdateReservation};
use super::command::check_order;
use super::usage::Span;
use super::windows::too_many;
use super::{Alteration, Calendar, FOREVER, key, tables};
use crate::observer::Event;
use crate::value::{Code, Error, Id, Result, Status, Time};
use crate::workload::{Ending, Stop, Turn};

/// In a trace: the seats that are taken at the busiest instant of a slot.
const OVERLAPPING: &str = "overlapping";

/// What a slot has room for.
struct Room {
    resource: Resource,
    taken: i64,
    /// The first booking that is in the way.
    obstacle: Option<Span>,
}

impl Room {
    fn free(&self) -> i64 {
        self.resource.capacity - self.taken
    }
}

impl Calendar {
    pub(super) fn create(
        &mut self,
        request: &NewReservation,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        let (ttl, choices) = (request.ttl_seconds, request.choices());
        let reservation = Reservation {
            id: turn.id.clone(),
            status: ttl.map_or(Status::Confirmed, |_| Status::Held),
            resource: choices[0].clone(),
            start: request.start,
            end: request.end,
            seats: request.seats.map_or(1, |seats| seats.get()),
            customer: Some(request.customer.clone()),
            metadata: request.metadata.clone(),
            expires_at: ttl.map(|ttl| turn.now.plus_seconds(ttl.get())),
            created_at: Some(turn.now),
            updated_at: None,
        };
        self.book(reservation, choices, "created", turn)
    }

    pub(super) fn alter(
        &mut self,
        id: &Id,
        alteration: &Alteration,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        use Alteration::{ConfirmIfAvailable, End, Erase, Move, Update};
        let reservation = self.reservations.get(id).cloned();
        let mut reservation = reservation.ok_or_else(|| Error::not_found("reservation", id))?;
        if let End(Ending::Expire) = alteration {
            // That has been seen to. Guarding it again would only let a booking fail this commit.
            return Ok(reservation);
        }
        turn.guard_found(key(&reservation.resource))?;
        let here = [reservation.resource.clone()];
        Ok(match (reservation.status, alteration) {
            (Status::Held, End(Ending::Confirm) | ConfirmIfAvailable) => {
                (reservation.status, reservation.expires_at) = (Status::Confirmed, None);
                self.save(reservation, "confirmed", turn)
            }
            (Status::Expired, ConfirmIfAvailable) => {
                (reservation.status, reservation.expires_at) = (Status::Confirmed, None);
                self.book(reservation, &here, "confirmed", turn)?
            }
            (status, End(Ending::Cancel)) if status.is_live() => {
                reservation.status = Status::Cancelled;
                self.save(reservation, "cancelled", turn)
            }
            (status, Move(request)) if status.is_live() => {
                let to = reservation.slot().moved(request);
                check_order(to.start, to.end)?;
                (reservation.start, reservation.end) = (to.start, to.end);
                self.book(reservation, &[to.resource], "updated", turn)?
            }
            (status, Update(request)) if status.is_live() => {
                let seats = reservation.seats;
                reservation.update(request, turn.now)?;
                match reservation.seats > seats {
                    true => self.book(reservation, &here, "updated", turn)?,
                    false => self.save(reservation, "updated", turn),
                }
            }
            (_, Erase) if reservation.customer.is_some() => {
                (reservation.customer, reservation.metadata) = (None, None);
                tables::queue_erasure(turn.changes, id);
                self.save(reservation, "updated", turn)
            }
            (Status::Confirmed, End(Ending::Confirm) | ConfirmIfAvailable)
            | (Status::Cancelled, End(Ending::Cancel))
            | (_, Erase) => reservation,
            (status, _) => return Err(status.not_held("reservation").into()),
        })
    }

    pub(super) fn declare(&mut self, next: Resource, turn: &mut Turn) -> Result<Resource, Stop> {
        let (id, future) = (&next.id, (turn.now, FOREVER));
        turn.guard(key(id));
        if next.is_tighter_than(&self.resource(id)) {
            let needed = next.busiest(&self.booked(id, future)?, turn.now, FOREVER);
            if needed > next.capacity {
                self.check_none_lapsed(id, future)?;
                let detail = format!(
                    "with a buffer of {} minutes, the bookings of {} that have not ended need a \
                     capacity of {needed}",
                    next.buffer_minutes,
                    id.quoted()
                );
                return Err(Error::new(Code::InUse, detail).into());
            }
            self.check_whole("a lower capacity or a longer buffer cannot be checked against")?;
        }
        tables::save_resource(turn.changes, &next);
        self.resources.insert(id.clone(), next.clone());
        Ok(next)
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

    /// Saves `reservation` on the first of `choices` that has room. Only that one is guarded: their
    /// order is a preference, and no commit is wrong because another has come free.
    fn book(
        &mut self,
        mut reservation: Reservation,
        choices: &[Id],
        verb: &str,
        turn: &mut Turn,
    ) -> Result<Reservation, Stop> {
        let mut rooms = Vec::new();
        for resource in choices {
            reservation.resource = resource.clone();
            let room = self.room(&reservation)?;
            if room.free() >= reservation.seats {
                self.check_whole("end: is too far from start: the booking would overlap")?;
                turn.guard(key(resource));
                turn.note(Event::Read(resource, OVERLAPPING, &room.taken));
                let taken = room.taken + reservation.seats;
                turn.note(Event::Wrote(resource, OVERLAPPING, &taken));
                return Ok(self.save(reservation, verb, turn));
            }
            rooms.push(room);
        }
        let best = rooms.iter().min_by_key(|room| -room.free());
        let best = best.expect("a booking has a choice");
        turn.note(Event::Read(&best.resource.id, OVERLAPPING, &best.taken));
        Err(slot_taken(best, choices.len(), reservation.seats).into())
    }

    /// Its own seats count as free to it.
    fn room(&self, wanted: &Reservation) -> Result<Room, Stop> {
        let resource = self.resource(&wanted.resource);
        let reach = resource.reach(wanted.start, wanted.end);
        let mut booked = self.booked(&resource.id, reach)?;
        let own = self.reservations.get(&wanted.id);
        if let Some(own) = own.filter(|own| own.status.is_live()) {
            let is_own = |span: &&mut Span| {
                own.resource == resource.id && (span.start, span.end) == (own.start, own.end)
            };
            (booked.iter_mut().filter(is_own)).for_each(|span| span.seats -= own.seats);
            booked.retain(|span| span.seats > 0);
        }
        let busiest = resource.busiest(&booked, wanted.start, wanted.end);
        let room = Room {
            taken: busiest.min(resource.capacity),
            obstacle: booked.first().copied(),
            resource,
        };
        if room.free() < wanted.seats {
            self.check_none_lapsed(&wanted.resource, reach)?;
        }
        Ok(room)
    }

    fn resource(&self, id: &Id) -> Resource {
        let declared = self.resources.get(id).cloned();
        declared.unwrap_or_else(|| Resource::undeclared(id))
    }

    /// A command that meets a time which was not loaded goes round again.
    fn booked(&self, resource: &Id, window: (Time, Time)) -> Result<Vec<Span>, Stop> {
        match self.taken.windows.covers(resource, window) {
            true => Ok(self.taken.overlapping(resource, window)),
            false => Err(Stop::Again),
        }
    }

    /// Nobody is refused for a hold that has run out.
    fn check_none_lapsed(&self, resource: &Id, window: (Time, Time)) -> Result<(), Stop> {
        match self.taken.has_lapsed(resource, window) {
            true => Err(Stop::Again),
            false => Ok(()),
        }
    }

    /// A part of the bookings can show that there is no room, but never that there is.
    fn check_whole(&self, cause: &str) -> Result<(), Stop> {
        match self.taken.tally.is_cut_short() {
            false => Ok(()),
            true if !self.taken.lapsed.is_empty() => Err(Stop::Again),
            true => Err(Error::invalid(format!("{cause} {}", too_many())).into()),
        }
    }

    fn save(&mut self, mut reservation: Reservation, verb: &str, turn: &mut Turn) -> Reservation {
        reservation.updated_at = Some(turn.now);
        let id = &reservation.id;
        if let Some(old) = self.reservations.get(id).filter(|it| it.status.is_live()) {
            self.taken.add(&old.slot(), -old.seats);
            self.taken.lapsed.remove(id.clone());
        }
        if reservation.status.is_live() {
            self.taken.add(&reservation.slot(), reservation.seats);
        }
        tables::save(turn.changes, &reservation);
        turn.announce(&format!("reservation.{verb}"), &reservation);
        if reservation.customer.is_some() {
            turn.changes.last_event_copies(id);
        }
        self.reservations.insert(id.clone(), reservation.clone());
        reservation
    }
}

impl Reservation {
    fn update(&mut self, request: &UpdateReservation, now: Time) -> Result<()> {
        // No erasure could find it again.
        if self.customer.is_none() && request.metadata.is_some() {
            return Err(Error::invalid(
                "metadata: cannot be set, since the reservation's customer has been erased",
            ));
        }
        if let Some(ttl) = request.ttl_seconds {
            if self.status != Status::Held {
                return Err(self.status.not_held("reservation"));
            }
            self.expires_at = Some(now.plus_seconds(ttl.get()));
        }
        self.seats = request.seats.map_or(self.seats, |seats| seats.get());
        self.metadata = request.metadata.clone().or(self.metadata.take());
        Ok(())
    }
}

/// `best` is the one of so many `choices` with the most room.
fn slot_taken(best: &Room, choices: usize, seats: i64) -> Error {
    let (Resource { id, capacity, .. }, free) = (&best.resource, best.free());
    let detail = match (best.obstacle, best.resource.buffer_minutes) {
        _ if choices > 1 => format!("none of the {choices} resources has room for {seats} then"),
        (Some(Span { start, end, .. }), 0) if *capacity == 1 => {
            format!("\"{id}\" is taken from {start} to {end}")
        }
        (Some(Span { start, end, .. }), buffer) if *capacity == 1 => format!(
            "\"{id}\" is taken from {start} to {end}, and needs {buffer} minutes after each booking"
        ),
        _ => format!("\"{id}\" has room for {free} of its {capacity} then, not for {seats}"),
    };
    Error {
        seats_available: Some(free as u32),
        ..Error::new(Code::SlotTaken, detail)
    }
}
