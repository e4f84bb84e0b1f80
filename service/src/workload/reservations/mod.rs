//! Reservations of a resource for a stretch of time.

pub(crate) mod api;
mod decide;
mod names;
pub(crate) mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use self::api::{MoveReservation, NewReservation, Reservation};
use self::names::StoredNames;
use super::Ending;
use super::{AnyCommand, Command, Decision, Key, Query, Turn, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Error, Id, Result, Time};
use crate::workload::Answer;

fn key(resource: &Id) -> Key {
    Key::new("resource", resource)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ReservationCommand {
    Create(NewReservation),
    Alter {
        id: Id,
        alteration: Alteration,
    },
    /// Records the expiry of every hold on these resources that has run out.
    Expire(Vec<Id>),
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
        Self(AnyCommand::Calendar(command))
    }
}

impl ReservationCommand {
    /// The reservation that it alters.
    fn id(&self) -> Option<&Id> {
        match self {
            Self::Create(_) | Self::Expire(_) => None,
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

    fn overlaps(&self, other: &Self) -> bool {
        self.resource == other.resource && self.start < other.end && other.start < self.end
    }
}

impl Reservation {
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
    reservations: BTreeMap<Id, Reservation>,
    /// By the id of the reservation that has it.
    taken: BTreeMap<Id, Slot>,
    /// Of the resources to expire holds on, those that still have one that has run out.
    lapsed: BTreeSet<Id>,
    stored_names: StoredNames,
}

impl Calendar {
    /// The slot of the reservation that `command` alters.
    fn found(&self, command: &ReservationCommand) -> Option<&Slot> {
        Some(&self.found.get(command.id()?)?.0)
    }

    /// The slot that has to be free for `command`.
    fn wanted(&self, command: &ReservationCommand) -> Option<Slot> {
        match command {
            ReservationCommand::Create(request) => Some(Slot {
                resource: request.resource.clone(),
                start: request.start,
                end: request.end,
            }),
            ReservationCommand::Alter { alteration, .. } => match alteration {
                Alteration::Move(request) => Some(self.found(command)?.moved(request)),
                Alteration::End(Ending::Confirm) => self.found(command).cloned(),
                Alteration::End(_) => None,
            },
            ReservationCommand::Expire(_) => None,
        }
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
            ReservationCommand::Alter { .. } | ReservationCommand::Expire(_) => Ok(()),
        }
    }

    fn is_expiry(command: &ReservationCommand) -> bool {
        match command {
            ReservationCommand::Alter { alteration, .. } => {
                matches!(alteration, Alteration::End(Ending::Expire))
            }
            other => matches!(other, ReservationCommand::Expire(_)),
        }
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
        if let ReservationCommand::Expire(resources) = command {
            return resources.iter().map(key).collect();
        }
        let slots = [self.found(command).cloned(), self.wanted(command)];
        slots
            .iter()
            .flatten()
            .map(|slot| key(&slot.resource))
            .collect()
    }

    fn load(&self, commands: &[&ReservationCommand], scope: Scope) -> Vec<Query<Self>> {
        let altered = Vec::from_iter(commands.iter().filter_map(|command| command.id()));
        let wanted = commands.iter().filter_map(|command| self.wanted(command));
        let mut starts = BTreeSet::from_iter(wanted.map(|slot| (slot.resource, slot.start)));
        let mut queries = Vec::new();
        if !starts.is_empty() {
            // An altered reservation may get out of the way, and leave the one after it to be met.
            let found = commands.iter().filter_map(|command| self.found(command));
            starts.extend(found.map(|slot| (slot.resource.clone(), slot.end)));
            queries.push(tables::load_next(scope, starts));
        }
        if !altered.is_empty() {
            queries.push(tables::load(scope, &altered));
        }
        let expiring = Vec::from_iter(commands.iter().flat_map(|command| match command {
            ReservationCommand::Expire(resources) => resources.as_slice(),
            _ => &[],
        }));
        if !expiring.is_empty() {
            queries.push(tables::load_lapsed(scope, &expiring));
        }
        queries.extend(StoredNames::queries(commands, scope));
        queries
    }

    fn decide(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Decision {
        self.stored_names.check(command)?;
        Ok(match command {
            ReservationCommand::Create(request) => Answer::created(&self.create(request, turn)?),
            ReservationCommand::Alter { id, alteration } => {
                Answer::ok(&self.alter(id, alteration, turn)?)
            }
            ReservationCommand::Expire(resources) => {
                // The others' expiries are recorded. Guarding them would only let a booking fail this.
                for resource in resources.iter().filter(|it| self.lapsed.contains(it)) {
                    turn.guard(key(resource));
                    turn.changes.expire(&tables::EXPIRY, resource, turn.now);
                }
                Answer::ok(&())
            }
        })
    }
}
