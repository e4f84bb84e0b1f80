//! Reservations of a resource's seats for a stretch of time.

pub(crate) mod api;
mod decide;
mod expiry;
mod names;
pub(crate) mod tables;
mod taken;
#[cfg(test)]
mod tests;
pub(crate) mod usage;
mod wanted;
pub(crate) mod windows;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::api::{ConfirmReservation, Erasure, MoveReservation, NewErasure, NewReservation};
use self::api::{Reservation, Resource, SetResource, UpdateReservation};
use self::expiry::Expiries;
use self::names::StoredNames;
use self::taken::Taken;
use self::wanted::Assumed;
use super::{Answer, Clock, Command, Decision, Ending, Key, Loaded, Operation, Query, Steps};
use super::{Stop, Turn, Undo, UndoMap, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Error, Id, Result, Status, Time};

/// Later than any time, and still exact in a float.
const FOREVER: Time = Time::from_ms(1 << 52);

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
    /// The reservation that it alters.
    fn id(&self) -> Option<&Id> {
        match self {
            Self::Alter { id, .. } => Some(id),
            _ => None,
        }
    }

    /// The resources that it names itself.
    fn named(&self) -> &[Id] {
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
    fn choices(&self) -> &[Id] {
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
    fn resource(&self, id: &Id) -> Resource {
        Resource {
            id: id.clone(),
            capacity: self.capacity.map_or(1, |seats| seats.get()),
            buffer_minutes: self.buffer_minutes.map_or(0, |minutes| minutes.get()),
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
    /// Notes that it goes into the reply, where an erasure must find it.
    fn shown(self, turn: &mut Turn) -> Self {
        turn.shown
            .extend(self.customer.as_ref().map(|_| self.id.clone()));
        self
    }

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

/// Some reservations and resources, and the taken seats that could be in the way.
#[derive(Clone, Default)]
pub(crate) struct Calendar {
    /// Where the look-up saw each reservation, and the size of its metadata.
    found: BTreeMap<Id, (Slot, usize)>,
    assumed: Assumed,
    reservations: UndoMap<Id, Reservation>,
    /// The declared ones.
    resources: UndoMap<Id, Resource>,
    taken: Taken,
    expiries: Expiries,
    stored_names: StoredNames,
}

impl Calendar {
    /// The slot of the reservation that `command` alters.
    fn found(&self, command: &ReservationCommand) -> Option<&Slot> {
        Some(&self.found.get(command.id()?)?.0)
    }

    fn resources<'a>(&'a self, command: &'a ReservationCommand) -> impl Iterator<Item = &'a Id> {
        let found = self.found(command).map(|slot| &slot.resource);
        let exists = found.is_some() || command.id().is_none();
        let named = command.named().iter().filter(move |_| exists);
        found.into_iter().chain(named)
    }
}

impl Workload for Calendar {
    type Command = ReservationCommand;

    const TABLES: &[&Table] = &[
        &tables::RESERVATIONS,
        &tables::RESOURCES,
        &tables::ERASURES,
        &crate::sql::COPIES,
    ];

    fn check(command: &ReservationCommand) -> Result<()> {
        let alteration = match command {
            ReservationCommand::Create(request) => return request.check(),
            ReservationCommand::Alter { alteration, .. } => alteration,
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

    fn is_expiry(command: &ReservationCommand) -> bool {
        matches!(
            command,
            ReservationCommand::Alter {
                alteration: Alteration::End(Ending::Expire),
                ..
            } | ReservationCommand::Erasure { done: None, .. }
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
        let resources = Vec::from_iter(commands.iter().flat_map(|it| self.resources(it)));
        let (windows, mut queries) = (self.windows(commands, &self.assumed), Vec::new());
        if !resources.is_empty() {
            queries.push(tables::load_resources(scope, &resources));
        }
        if !windows.is_empty() {
            queries.push(Query(windows.groups(scope), |it, row| it.taken.absorb(row)));
        }
        if !altered.is_empty() {
            queries.push(tables::load(scope, &altered));
        }
        queries.extend(StoredNames::queries(commands, scope));
        queries
    }

    fn review(&mut self, commands: &[&ReservationCommand], now: Time, next: &mut Self) -> Loaded {
        self.taken.windows = self.windows(commands, &self.assumed);
        let resources = BTreeMap::clone(&self.resources);
        let learned = Assumed {
            resources,
            now: Some(now),
        };
        if !(self.taken.windows).covers_all(&self.windows(commands, &learned)) {
            next.assumed = learned;
            return Loaded::TooLittle;
        }
        match self.taken.tally.is_cut_short() {
            true => Loaded::TooMuch,
            false => Loaded::Enough,
        }
    }

    fn follow_up(
        &mut self,
        _: &[&ReservationCommand],
        _: &Clock,
        scope: Scope,
    ) -> Vec<Query<Self>> {
        Vec::from_iter(self.load_lapsed(scope))
    }

    fn expire(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Result<(), Stop> {
        let mut ids = Vec::from_iter(command.id().cloned());
        for resource in Vec::from_iter(self.resources(command).cloned()) {
            ids.extend(self.expiries.ids.remove(&resource).unwrap_or_default());
        }
        ids.iter().try_for_each(|id| self.expire_one(id, turn))
    }

    fn decide(&mut self, command: &ReservationCommand, turn: &mut Turn) -> Decision {
        self.check_names(command)?;
        Ok(match command {
            ReservationCommand::Create(request) => {
                Answer::created(&self.create(request, turn)?.shown(turn))
            }
            ReservationCommand::Alter {
                id,
                alteration: Alteration::Erase,
            } => {
                let stored = self.reservations.get(id);
                let reservations = stored.is_some_and(|it| it.customer.is_some()).into();
                self.alter(id, &Alteration::Erase, turn)?;
                Answer::ok(&Erasure { reservations })
            }
            ReservationCommand::Alter { id, alteration } => {
                Answer::ok(&self.alter(id, alteration, turn)?.shown(turn))
            }
            ReservationCommand::Declare(id, request) => {
                Answer::ok(&self.declare(request.resource(id), turn)?)
            }
            ReservationCommand::Erasure { done, .. } => Answer::ok(done),
        })
    }

    fn state(&mut self) -> Vec<&mut dyn Undo> {
        let Taken { seats, lapsed, .. } = &mut self.taken;
        vec![&mut self.reservations, &mut self.resources, seats, lapsed]
    }
}
