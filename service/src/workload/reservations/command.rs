//! The writes of reservations and resources, and what is wrong with one whatever the data.

use serde::{Deserialize, Serialize};

use super::api::{ConfirmReservation, Erasure, MoveReservation, NewErasure, NewReservation};
use super::api::{Resource, SetResource, UpdateReservation};
use crate::value::{Error, Id, Result, Time};
use crate::workload::{Command, Ending, Operation, Steps};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ReservationCommand {
    Create(NewReservation),
    Alter {
        id: Id,
        alteration: Alteration,
    },
    Declare(Id, SetResource),
    /// An erasure takes many commits. This stands for all of them under its idempotency key: it only
    /// looks for an earlier answer, or with `done` it records one.
    Erasure {
        customer: Id,
        done: Option<Erasure>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Alteration {
    End(Ending),
    ConfirmIfAvailable,
    Move(MoveReservation),
    Update(UpdateReservation),
    /// Answers with an [`Erasure`].
    Erase,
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

    /// The same, or with `if_available` also one that has expired, if its seats are free.
    pub fn confirm_reservation_with(id: Id, request: ConfirmReservation) -> Self {
        match request.if_available {
            true => Self::alter_reservation(id, Alteration::ConfirmIfAvailable),
            false => Self::confirm_reservation(id),
        }
    }

    /// Changes a reservation's seats, metadata or time to live. Answers 200 with the [`Reservation`].
    pub fn update_reservation(id: Id, request: UpdateReservation) -> Self {
        Self::alter_reservation(id, Alteration::Update(request))
    }

    /// Sets a resource's capacity and buffer. Answers 200 with the [`Resource`].
    pub fn set_resource(id: Id, request: SetResource) -> Self {
        ReservationCommand::Declare(id, request).into()
    }

    /// Takes a customer out of reservations, events and stored replies. Answers 200 with the
    /// [`Erasure`]. It takes many commits, and so cannot be a step of a transaction.
    pub fn erase_customer(NewErasure { customer }: NewErasure) -> Self {
        let done = None;
        ReservationCommand::Erasure { customer, done }.into()
    }

    /// The customer, if this is [`erase_customer`](Self::erase_customer).
    pub(crate) fn erases(&self) -> Option<&Id> {
        match &self.0 {
            Steps::One(Operation::Calendar(ReservationCommand::Erasure { customer, .. })) => {
                Some(customer)
            }
            _ => None,
        }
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
    /// Refuses what is wrong whatever the data.
    pub(super) fn check(&self) -> Result<()> {
        let alteration = match self {
            Self::Create(request) => return request.check(),
            Self::Alter { alteration, .. } => alteration,
            _ => return Ok(()),
        };
        match alteration {
            Alteration::Move(request) => match (&request.resource, request.start, request.end) {
                (None, None, None) => Err(Error::invalid(
                    "a move needs at least one of resource, start and end",
                )),
                (_, Some(start), Some(end)) => check_order(start, end),
                _ => Ok(()),
            },
            Alteration::Update(UpdateReservation {
                seats: None,
                metadata: None,
                ttl_seconds: None,
            }) => Err(Error::invalid(
                "an update needs at least one of seats, metadata and ttl_seconds",
            )),
            _ => Ok(()),
        }
    }

    /// The reservation that it alters.
    pub(super) fn id(&self) -> Option<&Id> {
        match self {
            Self::Alter { id, .. } => Some(id),
            _ => None,
        }
    }

    /// The resources that it names itself.
    pub(super) fn named(&self) -> &[Id] {
        match self {
            Self::Create(request) => request.choices(),
            Self::Alter {
                alteration: Alteration::Move(request),
                ..
            } => request.resource.as_slice(),
            Self::Declare(id, _) => std::slice::from_ref(id),
            _ => &[],
        }
    }
}

impl NewReservation {
    pub(super) fn choices(&self) -> &[Id] {
        self.any_of.as_deref().unwrap_or(self.resource.as_slice())
    }

    fn check(&self) -> Result<()> {
        match (&self.resource, self.choices()) {
            (_, []) => Err(Error::invalid(
                "missing field `resource`, or `any_of` in its place",
            )),
            (Some(_), _) if self.any_of.is_some() => Err(Error::invalid(
                "any_of: stands in place of `resource`: give one of the two",
            )),
            _ => check_order(self.start, self.end),
        }
    }
}

impl SetResource {
    pub(super) fn resource(&self, id: &Id) -> Resource {
        Resource {
            id: id.clone(),
            capacity: self.capacity.map_or(1, |seats| seats.get()),
            buffer_minutes: self.buffer_minutes.map_or(0, |minutes| minutes.get()),
        }
    }
}

pub(super) fn check_order(start: Time, end: Time) -> Result<()> {
    if start < end {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "end: must be after start, and {end} is not after {start}"
    )))
}
