//! Reservations of a resource for a stretch of time.

pub(crate) mod api;
mod decide;
mod expiry;
mod names;
mod slots;
pub(crate) mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::api::{MoveReservation, NewReservation, Reservation};
use self::expiry::Lapsed;
use self::names::StoredNames;
use self::slots::Slots;
use super::{Answer, Clock, Command, Decision, Ending, Key, Operation, Query, Stop, Turn};
use super::{Undo, UndoMap, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Error, Id, Result, Status, Time};

fn key(resource: &Id) -> Key {
    Key::new("resource", resource)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ReservationCommand {
    Create(NewReservation),
    Alter { id: Id, alteration: Alteration },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Alteration {
    End(Ending),
    Move(MoveReservation),
}

/// A resource during `[start, end)`.
#[derive(Clone, PartialEq)]
struct Slot {
    resource: Id,
    start: Time,
    end: Time,
}

impl Command {
    /// Books a slot. Answers 201 with the [`Reservation`].
    pub fn create_reservation(request: NewReservation) -> Self {
        ReservationCommand::Create(request).into()
    }

    /// Confirms a held reservation. Answers 200 with the [`Reservation`].
    pub fn confirm_reservation(id: Id) -> Self {
        Self::alter_reservation(id, Alteration::End(Ending::Confirm))
    }

    /// Frees a reservation's slot. Answers 200 with the [`Reservation`].
    pub fn cancel_reservation(id: Id) -> Self {
        Self::alter_reservation(id, Alteration::End(Ending::Cancel))
    }

    /// Trades a reservation's slot for another, in one step. Answers 200 with the [`Reservation`].
    pub fn move_reservation(id: Id, request: MoveReservation) -> Self {
        Self::alter_reservation(id, Alteration::Move(request))
    }

    pub(crate) fn alter_reservation(id: Id, alteration: Alteration) -> Self {
        ReservationCommand::Alter { id, alteration }.into()
    }
}

impl From<ReservationCommand> for Command {
    fn from(command: ReservationCommand) -> Self {
        Operation::Calendar(command).into()
    }
}

impl ReservationCommand {
    /// The reservation that it alters.
    fn id(&self) -> Option<&Id> {
        match self {
            Self::Create(_) => None,
            Self::Alter { id, .. } => Some(id),
        }
    }
}

impl Slot {
    fn moved(&self, request: &MoveReservation) -> Self {
        Self {
            resource: request.resource.as_ref().unwrap_or(&self.resource).clone(),
            start: request.start.unwrap_or(self.start),
            end: request.end.unwrap_or(self.end),
        }
    }
}

impl Reservation {
    fn held_until(&self) -> Option<Time> {
        self.expires_at.filter(|_| self.status == Status::Held)
    }

    fn slot(&self) -> Slot {
        Slot {
            resource: self.resource.clone(),
            start: self.start,
            end: self.end,
        }
    }
}

fn check_order(start: Time, end: Time) -> Result<()> {
    if start < end {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "end: must be after start, and {end} is not after {start}"
    )))
}

/// Some reservations, and the taken slots that could be in the way.
#[derive(Clone, Default)]
pub(crate) struct Calendar {
    /// Where the look-up saw each reservation, and the size of its metadata.
    found: BTreeMap<Id, (Slot, usize)>,
    reservations: UndoMap<Id, Reservation>,
    slots: Slots,
    lapsed: Lapsed,
    stored_names: StoredNames,
}

impl Calendar {
    /// The slot of the reservation that `command` alters.
    fn found(&self, command: &ReservationCommand) -> Option<&Slot> {
        Some(&self.found.get(command.id()?)?.0)
    }

    fn resources<'a>(&'a self, command: &'a ReservationCommand) -> impl Iterator<Item = &'a Id> {
        let found = self.found(command).map(|slot| &slot.resource);
        let named = match command {
            ReservationCommand::Create(request) => Some(&request.resource),
            ReservationCommand::Alter { alteration, .. } => match alteration {
                Alteration::Move(request) => found.and(request.resource.as_ref()),
                Alteration::End(_) => None,
            },
        };
        found.into_iter().chain(named)
    }

    /// The slots that have to be free for `commands`, both if their moves succeed and if not.
    fn wanted(&self, commands: &[&ReservationCommand]) -> Vec<Slot> {
        let (mut wanted, mut moved) = (Vec::new(), BTreeMap::new());
        for command in commands {
            let (id, alteration) = match command {
                ReservationCommand::Alter { id, alteration } => (id, alteration),
                ReservationCommand::Create(request) => {
                    let (resource, start, end) =
                        (request.resource.clone(), request.start, request.end);
                    wanted.push(Slot {
                        resource,
                        start,
                        end,
                    });
                    continue;
                }
            };
            let places = [self.found(command).cloned(), moved.get(id).cloned()];
            for slot in places.into_iter().flatten() {
                match alteration {
                    Alteration::Move(request) => {
                        wanted.push(slot.moved(request));
                        moved.insert(id, slot.moved(request));
                    }
                    Alteration::End(Ending::Confirm) => wanted.push(slot),
                    Alteration::End(_) => {}
                }
            }
        }
        wanted
    }

    /// The times after which the first taken slot is loaded.
    fn starts(&self, commands: &[&ReservationCommand]) -> BTreeSet<(Id, Time)> {
        let wanted = self.wanted(commands).into_iter();
        let mut starts = BTreeSet::from_iter(wanted.map(|slot| (slot.resource, slot.start)));
        if !starts.is_empty() {
            // An altered reservation may get out of the way, and leave the one after it to be met.
            let found = commands.iter().filter_map(|command| self.found(command));
            starts.extend(found.map(|slot| (slot.resource.clone(), slot.end)));
        }
        starts
    }
}

impl Workload for Calendar {
    type Command = ReservationCommand;

    const TABLES: &[&Table] = &[&tables::RESERVATIONS];

    fn check(command: &ReservationCommand) -> Result<()> {
        match command {
            ReservationCommand::Create(request) => check_order(request.start, request.end),
            ReservationCommand::Alter {
                alteration: Alteration::Move(request),
                ..
            } => match (&request.resource, request.start, request.end) {
                (None, None, None) => Err(Error::invalid(
                    "a move needs at least one of resource, start and end",
                )),
                (_, Some(start), Some(end)) => check_order(start, end),
                _ => Ok(()),
            },
            ReservationCommand::Alter { .. } => Ok(()),
        }
    }

    fn is_expiry(command: &ReservationCommand) -> bool {
        matches!(
            command,
            ReservationCommand::Alter {
                alteration: Alteration::End(Ending::Expire),
                ..
            }
        )
    }

    fn look_up(commands: &[&ReservationCommand], scope: Scope, _: usize) -> Vec<Query<Self>> {
        let altered = Vec::from_iter(commands.iter().filter_map(|command| command.id()));
        Vec::from_iter((!altered.is_empty()).then(|| tables::find(scope, &altered)))
    }

    fn stored_bytes(&self, command: &ReservationCommand) -> usize {
        let found = command.id().and_then(|id| self.found.get(id));
        found.map_or(0, |(_, bytes)| *bytes)
    }

    fn keys(&self, command: &ReservationCommand) -> Vec<Key> {
        self.resources(command).map(key).collect()
    }

    fn load(&self, commands: &[&ReservationCommand], scope: Scope) -> Vec<Query<Self>> {
        let altered = Vec::from_iter(commands.iter().filter_map(|command| command.id()));
        let (starts, mut queries) = (self.starts(commands), Vec::new());
        if !starts.is_empty() {
            queries.push(tables::load_slots(scope, &starts, 1));
        }
        if !altered.is_empty() {
            queries.push(tables::load(scope, &altered));
        }
        queries.extend(StoredNames::queries(commands, scope));
        queries
    }

    fn follow_up(
        &mut self,
        commands: &[&ReservationCommand],
        clock: &Clock,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        self.load_lapsed(commands, clock.latest(), scope)
    }

    fn expire(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Result<(), Stop> {
        let mut ids = Vec::from_iter(command.id().cloned());
        for resource in Vec::from_iter(self.resources(command).cloned()) {
            ids.extend(self.lapsed.ids.remove(&resource).unwrap_or_default());
        }
        ids.iter().try_for_each(|id| self.expire_one(id, turn))
    }

    fn decide(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Decision {
        self.stored_names.check(command)?;
        Ok(match command {
            ReservationCommand::Create(request) => Answer::created(&self.create(request, turn)?),
            ReservationCommand::Alter { id, alteration } => {
                Answer::ok(&self.alter(id, alteration, turn)?)
            }
        })
    }

    fn state(&mut self) -> Vec<&mut dyn Undo> {
        vec![&mut self.reservations, &mut self.slots.taken]
    }
}
