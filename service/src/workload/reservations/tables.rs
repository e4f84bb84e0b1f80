//! How reservations are stored.
//!
//! `taken_until` is a reservation's end while it is held or confirmed, and null afterwards. Those
//! of one resource never overlap, so only the first to end after a given start can be in the way:
//! one step along an index, however long the resource's history is.

use std::collections::BTreeSet;

use fencepost::sql::{Row, Statement};

use super::api::Reservation;
use super::slots::Taken;
use super::{Calendar, Slot};
use crate::sql::{Changes, OnConflict, Scope, Table, row};
use crate::value::{Id, Metadata, Result, Time, stored_name};
use crate::workload::Query;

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
    ],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

/// What [`reservation`] reads, after a first column of the query's own.
pub(crate) const COLUMNS: &str =
    "id, resource, starts_at, ends_at, status, customer, metadata, expires_at";

/// Selects the clock, and then [`COLUMNS`].
pub(crate) fn select(scope: Scope, ids: &[&Id]) -> Statement {
    let select = format!("{} AS clock, {COLUMNS}", scope.clock());
    scope.by_ids(RESERVATIONS.name, &["id"], ids).read(&select)
}

pub(super) fn find(scope: Scope, ids: &[&Id]) -> Query<Calendar> {
    let select = "OCTET_LENGTH(metadata) AS bytes, id, resource, starts_at, ends_at";
    let found = scope.by_ids(RESERVATIONS.name, &["id"], ids);
    Query(found.read(select), |calendar, row| {
        let found = (slot(row)?, row.optional_int(0)?.unwrap_or(0) as usize);
        calendar.found.insert(Id::trusted(row.text(1)?), found);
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

/// Loads, for each resource and time, the first `count` taken slots to end after it.
pub(super) fn load_slots(
    scope: Scope,
    starts: &BTreeSet<(Id, Time)>,
    count: usize,
) -> Query<Calendar> {
    let starts = starts
        .iter()
        .map(|(resource, start)| row![resource, *start]);
    let next = scope.first_of_each(
        "held_until, id, resource, starts_at, ends_at, OCTET_LENGTH(metadata) AS bytes",
        RESERVATIONS.name,
        "resource = ? AND taken_until > ?",
        ("taken_until", count),
        starts.collect(),
    );
    Query(next, |calendar, row| {
        let slot = slot(row)?;
        let taken = Taken {
            id: Id::trusted(row.text(1)?),
            start: slot.start,
            held_until: row.optional_int(0)?.map(Time::from_ms),
            metadata_bytes: row.optional_int(5)?.unwrap_or(0) as usize,
        };
        (calendar.slots.taken).insert((slot.resource, slot.end), taken);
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
        customer: Id::trusted(row.text(6)?),
        metadata: row.optional_text(7)?.map(Metadata::stored).transpose()?,
        expires_at: row.optional_int(8)?.map(Time::from_ms),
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
        &reservation.customer,
        reservation.metadata.as_ref().map(Metadata::as_str),
        reservation.expires_at,
        status.is_live().then_some(reservation.end),
        reservation.held_until(),
    ];
    changes.put(&RESERVATIONS, stored);
}
