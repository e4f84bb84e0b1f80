//! How reservations and resources are stored.
//!
//! `taken_until` is a reservation's end while it is held or confirmed, and null afterwards.

use fencepost::sql::{Row, Statement};

use super::api::{Reservation, Resource};
use super::{Calendar, Slot};
use crate::sql::{Changes, OnConflict, Scope, Table, row};
use crate::value::{Id, Metadata, Result, Time, stored_name};
use crate::workload::Query;

pub(super) const RESOURCES: Table = Table {
    name: "resources",
    columns: &["id", "capacity", "buffer_minutes"],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

/// The erased reservations whose copies are still to be erased.
pub(crate) const ERASURES: Table = Table {
    name: "erasures",
    columns: &["reservation"],
    key_columns: 1,
    conflict: OnConflict::Keep,
};

pub(super) const RESERVATIONS: Table = Table {
    name: "reservations",
    columns: &[
        "id",
        "resource",
        "starts_at",
        "ends_at",
        "status",
        "customer",
        "metadata",
        "expires_at",
        "taken_until",
        "held_until",
        "seats",
        "created_at",
        "updated_at",
    ],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

/// What [`reservation`] reads, after a first column of the query's own.
pub(crate) const COLUMNS: &str = "id, resource, starts_at, ends_at, status, customer, metadata, expires_at, seats, created_at, updated_at";

/// What [`resource`] reads.
pub(crate) const RESOURCE_COLUMNS: &str = "id, capacity, buffer_minutes";

/// Selects the clock, and then [`COLUMNS`].
pub(crate) fn select(scope: Scope, ids: &[&Id]) -> Statement {
    let select = format!("{} AS clock, {COLUMNS}", scope.clock());
    scope.by_ids(RESERVATIONS.name, &["id"], ids).read(&select)
}

/// Selects what [`size`] reads, and each one's slot.
pub(super) fn sizes(scope: Scope, ids: &[&Id]) -> Statement {
    let select = "OCTET_LENGTH(metadata) AS bytes, id, resource, starts_at, ends_at";
    scope.by_ids(RESERVATIONS.name, &["id"], ids).read(select)
}

/// A reservation's id, and the size of its metadata.
pub(super) fn size(row: &Row) -> Result<(Id, usize)> {
    let bytes = row.optional_int(0)?.unwrap_or(0);
    Ok((Id::trusted(row.text(1)?), bytes as usize))
}

pub(super) fn find(scope: Scope, ids: &[&Id]) -> Query<Calendar> {
    Query(sizes(scope, ids), |calendar, row| {
        let (id, bytes) = size(row)?;
        calendar.found.insert(id, (slot(row)?, bytes));
        Ok(())
    })
}

pub(super) fn load(scope: Scope, ids: &[&Id]) -> Query<Calendar> {
    Query(select(scope, ids), |calendar, row| {
        let reservation = reservation(row)?;
        if !calendar.reservations.contains_key(&reservation.id) {
            (calendar.reservations).insert(reservation.id.clone(), reservation);
        }
        Ok(())
    })
}

fn slot(row: &Row) -> Result<Slot> {
    Ok(Slot {
        resource: Id::trusted(row.text(2)?),
        start: Time::from_ms(row.int(3)?),
        end: Time::from_ms(row.int(4)?),
    })
}

pub(crate) fn reservation(row: &Row) -> Result<Reservation> {
    let slot = slot(row)?;
    Ok(Reservation {
        id: Id::trusted(row.text(1)?),
        resource: slot.resource,
        start: slot.start,
        end: slot.end,
        status: stored_name(row.text(5)?)?,
        customer: Some(row.text(6)?)
            .filter(|it| !it.is_empty())
            .map(Id::trusted),
        metadata: row.optional_text(7)?.map(Metadata::stored).transpose()?,
        expires_at: row.optional_int(8)?.map(Time::from_ms),
        seats: row.int(9)?,
        created_at: row.optional_int(10)?.map(Time::from_ms),
        updated_at: row.optional_int(11)?.map(Time::from_ms),
    })
}

pub(super) fn save(changes: &mut Changes, reservation: &Reservation) {
    let status = reservation.status;
    let stored = row![
        &reservation.id,
        &reservation.resource,
        reservation.start,
        reservation.end,
        status,
        reservation.customer.as_ref().map_or("", Id::as_str),
        reservation.metadata.as_ref().map(Metadata::as_str),
        reservation.expires_at,
        status.is_live().then_some(reservation.end),
        reservation.held_until(),
        reservation.seats,
        reservation.created_at,
        reservation.updated_at,
    ];
    changes.put(&RESERVATIONS, stored);
}

pub(super) fn queue_erasure(changes: &mut Changes, reservation: &Id) {
    changes.put(&ERASURES, row![reservation]);
}

pub(crate) fn select_resources(scope: Scope, ids: &[&Id]) -> Statement {
    (scope.by_ids(RESOURCES.name, &["id"], ids)).read(RESOURCE_COLUMNS)
}

pub(super) fn load_resources(scope: Scope, ids: &[&Id]) -> Query<Calendar> {
    Query(select_resources(scope, ids), |calendar, row| {
        let resource = resource(row)?;
        calendar.resources.insert(resource.id.clone(), resource);
        Ok(())
    })
}

pub(crate) fn resource(row: &Row) -> Result<Resource> {
    Ok(Resource {
        id: Id::trusted(row.text(0)?),
        capacity: row.int(1)?,
        buffer_minutes: row.int(2)?,
    })
}

pub(super) fn save_resource(changes: &mut Changes, resource: &Resource) {
    let stored = row![&resource.id, resource.capacity, resource.buffer_minutes];
    changes.put(&RESOURCES, stored);
}
