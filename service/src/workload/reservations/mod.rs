//! Reservations of a resource's seats for a stretch of time.

pub(crate) mod api;
mod command;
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

use self::api::{Erasure, MoveReservation, Reservation, Resource};
pub(crate) use self::command::{Alteration, ReservationCommand};
use self::expiry::Expiries;
use self::names::StoredNames;
use self::taken::Taken;
use self::wanted::Assumed;
use super::{Answer, Clock, Decision, Ending, Key, Loaded, Query};
use super::{Stop, Turn, Undo, UndoMap, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Id, Result, Status, Time};

/// Later than any time, and still exact in a float.
const FOREVER: Time = Time::from_ms(1 << 52);

fn key(resource: &Id) -> Key {
    Key::new("resource", resource)
}

/// A resource during `[start, end)`.
#[derive(Clone, PartialEq)]
struct Slot {
    resource: Id,
    start: Time,
    end: Time,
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
        command.check()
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
