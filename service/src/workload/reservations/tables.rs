//! How reservations are stored.
//!
//! `taken_until` is a reservation's end while it is held or confirmed, and null afterwards. Those
//! of one resource never overlap, so only the first to end after a given start can be in the way:
//! one step along an index, however long the resource's history is.

use fencepost::sql::{Row, Statement};

use super::api::Reservation;
use super::{Calendar, Slot};
use crate::sql::{Amendment, Conflict, Scope, Table, Writes, row};
use crate::workload::{Query, Status};
use crate::{Id, Metadata, Result, Time};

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
    conflict: Conflict::Replace,
};

/// What [`reservation`] reads, after a first column of the query's own.
pub(super) const COLUMNS: &str =
    "id, resource, starts_at, ends_at, status, customer, metadata, expires_at";

/// Keeps the reservations that are not holds whose time has passed. It is written without an `OR`,
/// which could lead a planner to the wrong index.
pub(super) fn not_lapsed(scope: Scope) -> String {
    format!("COALESCE(held_until, {}) > {}", i64::MAX, scope.clock())
}

/// Selects the clock, and then [`COLUMNS`].
pub(super) fn select(scope: Scope, ids: &[&Id]) -> Statement {
    let clock = scope.clock();
    let select = format!("SELECT {clock} AS clock, {COLUMNS} FROM reservations");
    scope.filter().among("id", Id::texts(ids)).read(&select, "")
}

pub(super) fn load(scope: Scope, ids: &[&Id]) -> Query<Calendar> {
    Query(select(scope, ids), |calendar, row| {
        let reservation = reservation(row)?;
        (calendar.reservations).insert(reservation.id.clone(), reservation);
        Ok(())
    })
}

/// Loads the first `count` taken slots that end after `start`.
pub(super) fn load_next(scope: Scope, resource: &Id, start: Time, count: usize) -> Query<Calendar> {
    let filter = scope.filter().is("resource", resource);
    let next = filter.and("taken_until > ?", row![start]).read(
        "SELECT taken_until, id, resource, starts_at, ends_at FROM reservations",
        &format!(
            "AND {} ORDER BY taken_until LIMIT {count}",
            not_lapsed(scope)
        ),
    );
    Query(next, |calendar, row| {
        calendar.taken.insert(Id::trusted(row.text(1)?), slot(row)?);
        Ok(())
    })
}

pub(super) fn slot(row: &Row) -> Result<Slot> {
    Ok(Slot {
        resource: Id::trusted(row.text(2)?),
        start: Time::from_ms(row.int(3)?),
        end: Time::from_ms(row.int(4)?),
    })
}

pub(super) fn reservation(row: &Row) -> Result<Reservation> {
    let slot = slot(row)?;
    Ok(Reservation {
        id: Id::trusted(row.text(1)?),
        resource: slot.resource,
        start: slot.start,
        end: slot.end,
        status: Status::stored(row.text(5)?)?,
        customer: Id::trusted(row.text(6)?),
        metadata: row.optional_text(7)?.map(Metadata::stored).transpose()?,
        expires_at: row.optional_int(8)?.map(Time::from_ms),
    })
}

pub(super) fn save(writes: &mut Writes, reservation: &Reservation) {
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
        reservation.expires_at.filter(|_| status == Status::Held),
    ];
    writes.put(&RESERVATIONS, stored);
}

/// Marks the resource's holds whose time has passed, so that no later load steps over them.
pub(super) fn expire_lapsed(writes: &mut Writes, resource: &Id, now: Time) {
    const EXPIRE: Amendment = Amendment {
        table: RESERVATIONS.name,
        set: Some("status = 'expired', taken_until = NULL, held_until = NULL"),
        column: "resource",
        index: Some("reservations_held"),
    };
    writes.amend(&EXPIRE, resource, format!("AND held_until <= {}", now.ms()));
}
