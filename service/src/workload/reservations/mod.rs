//! Reservations of a resource for a stretch of time.

pub(crate) mod api;
mod decide;
mod reads;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Row, Statement};
use serde::{Deserialize, Serialize};

use self::api::{MoveReservation, NewReservation, Reservation};
use super::status::Ending;
use super::{AnyCommand, Command, Decision, Key, Query, Turn, Workload};
use crate::sql::{Scope, Table};
use crate::{Answer, Error, Id, Result, Time};

const KIND: &str = "resource";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ReservationCommand {
    Create(NewReservation),
    Alter {
        id: Id,
        alteration: Alteration,
        /// Where the lookup found it.
        found: Option<Slot>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Alteration {
    End(Ending),
    Move(MoveReservation),
}

/// A resource during `[start, end)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    resource: Id,
    start: Time,
    end: Time,
}

impl Command {
    /// Books a slot. Answers 201 with the [`Reservation`].
    pub fn create_reservation(request: NewReservation) -> Self {
        Self(AnyCommand::Calendar(ReservationCommand::Create(request)))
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

    fn alter_reservation(id: Id, alteration: Alteration) -> Self {
        Self(AnyCommand::Calendar(ReservationCommand::Alter {
            id,
            alteration,
            found: None,
        }))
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

    /// The slot that has to be free for it.
    fn wanted(&self) -> Option<Slot> {
        match self {
            Self::Create(request) => Some(Slot {
                resource: request.resource.clone(),
                start: request.start,
                end: request.end,
            }),
            Self::Alter {
                alteration, found, ..
            } => match alteration {
                Alteration::Move(request) => Some(found.as_ref()?.moved(request)),
                Alteration::End(Ending::Confirm) => found.clone(),
                Alteration::End(_) => None,
            },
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
#[derive(Default)]
pub(crate) struct Calendar {
    reservations: BTreeMap<Id, Reservation>,
    /// By the id of the reservation that has it.
    taken: BTreeMap<Id, Slot>,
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

    fn lookup(command: &ReservationCommand, scope: Scope) -> Option<Statement> {
        Some(tables::select(scope, &[command.id()?]))
    }

    fn locate(command: &mut ReservationCommand, row: Option<&Row>) -> Result<()> {
        if let ReservationCommand::Alter { found, .. } = command {
            *found = row.map(tables::slot).transpose()?;
        }
        Ok(())
    }

    fn keys(command: &ReservationCommand) -> Vec<Key> {
        let found = match command {
            ReservationCommand::Create(_) => None,
            ReservationCommand::Alter { found, .. } => found.clone(),
        };
        let slots = found.into_iter().chain(command.wanted());
        slots.map(|slot| Key::new(KIND, &slot.resource)).collect()
    }

    fn queries(commands: &[&ReservationCommand], scope: Scope) -> Vec<Query<Self>> {
        let altered = Vec::from_iter(commands.iter().filter_map(|command| command.id()));
        let mut starts = BTreeSet::new();
        for slot in commands.iter().filter_map(|command| command.wanted()) {
            starts.insert((slot.resource, slot.start));
        }
        // Each altered reservation may get out of the way, and leave the next one to be looked at.
        let next =
            |(resource, start)| tables::load_next(scope, &resource, start, altered.len() + 1);
        let mut queries = Vec::from_iter(starts.into_iter().map(next));
        if !altered.is_empty() {
            queries.push(tables::load(scope, &altered));
        }
        queries
    }

    fn decide(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Decision {
        Ok(match command {
            ReservationCommand::Create(request) => Answer::created(&self.create(request, turn)?),
            ReservationCommand::Alter {
                id,
                alteration,
                found,
            } => Answer::ok(&self.alter(id, alteration, found.as_ref(), turn)?),
        })
    }
}
