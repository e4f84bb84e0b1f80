//! How stock is stored.
//!
//! `stock.held` is the sum of the SKU's rows in `hold_lines`, expired or not. A load reads only when
//! the first of them expires, so neither live holds nor past ones cost a write anything.

use fencepost::sql::{Dialect, Row, Statement, Value};

use super::api::{Hold, Line};
use super::holds::totals;
use super::levels::Level;
use super::{Found, Inventory};
use crate::sql::{Changes, OnConflict, Parts, Scope, Table, row};
use crate::value::{Id, Result, Status, Time, json, stored_name};
use crate::workload::Query;

pub(crate) const STOCK: Table = Table {
    name: "stock",
    columns: &["sku", "on_hand", "held", "version", "expired", "deleted"],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

/// The id is in the key so that the ledger never stands in for a missing version check.
pub(super) const MOVEMENTS: Table = Table {
    name: "movements",
    columns: &[
        "sku",
        "version",
        "id",
        "delta",
        "reason",
        "reference",
        "hold",
        "created_at",
    ],
    key_columns: 3,
    conflict: OnConflict::Fail,
};

pub(super) const HOLDS: Table = Table {
    name: "holds",
    columns: &[
        "id",
        "status",
        "items",
        "expires_at",
        "reference",
        "version",
        "created_at",
        "updated_at",
    ],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

static ITEMS: Parts = Parts::new("hold_parts", &HOLDS, "items");

pub(super) const HOLD_LINES: Table = Table {
    name: "hold_lines",
    columns: &["sku", "expires_at", "hold", "quantity"],
    key_columns: 3,
    conflict: OnConflict::Replace,
};

/// Lists the holds of a SKU, whatever their status.
pub(super) const HOLD_SKUS: Table = Table {
    name: "hold_skus",
    columns: &["sku", "status", "created_at", "id"],
    key_columns: 4,
    conflict: OnConflict::Keep,
};

/// What [`level`] reads from `stock`.
pub(crate) fn level_columns(dialect: Dialect) -> String {
    // Without both this and the whole key as its order, MySQL reads all of the SKU's lines.
    let index = match dialect {
        Dialect::Mysql => "FORCE INDEX (PRIMARY)",
        _ => "",
    };
    format!(
        "sku, on_hand, held, version, CASE WHEN held > 0 THEN (SELECT expires_at \
         FROM hold_lines AS line {index} WHERE line.tenant = stock.tenant AND line.sku = stock.sku \
         ORDER BY line.tenant, line.sku, expires_at LIMIT 1) END AS first_expiry, expired, deleted"
    )
}

pub(crate) fn level(row: &Row) -> Result<(Id, Level)> {
    let level = Level {
        on_hand: row.int(1)?,
        held: row.int(2)?,
        version: row.int(3)?,
        expired: 0,
        announced_expired: row.int(5)?,
        is_deleted: row.int(6)? != 0,
        first_expiry: row.optional_int(4)?.map(Time::from_ms),
    };
    Ok((Id::trusted(row.text(0)?), level))
}

pub(super) fn load_levels(scope: Scope, skus: &[&Id]) -> Query<Inventory> {
    let levels = scope.by_ids(STOCK.name, &["sku"], skus);
    Query(
        levels.read(&level_columns(scope.dialect)),
        |inventory, row| {
            let (sku, level) = level(row)?;
            inventory.levels.insert(sku, level);
            Ok(())
        },
    )
}

/// An expression for the size of a hold's lines.
pub(crate) fn lines_bytes(dialect: Dialect) -> String {
    format!("OCTET_LENGTH({})", ITEMS.whole(dialect))
}

pub(super) fn find_holds(scope: Scope, ids: &[&Id], most_bytes: usize) -> Query<Inventory> {
    let (items, bytes) = (ITEMS.whole(scope.dialect), lines_bytes(scope.dialect));
    let select = format!(
        "id, {bytes} AS bytes, status, CASE WHEN status IN ('held', 'expired') \
         AND {bytes} <= {most_bytes} THEN {items} END AS items, reference"
    );
    let holds = scope.by_ids(HOLDS.name, &["id"], ids);
    Query(holds.read(&select), |inventory, row| {
        let lines: Vec<Line> = serde_json::from_str(row.optional_text(3)?.unwrap_or("[]"))?;
        let found = Found {
            bytes: row.int(1)? as usize,
            is_held: row.text(2)? == Status::Held.as_str(),
            skus: lines.into_iter().map(|line| line.sku).collect(),
            reference: row.optional_text(4)?.map(Id::trusted),
        };
        inventory.found.insert(Id::trusted(row.text(0)?), found);
        Ok(())
    })
}

/// Selects the clock, and then what [`hold`] reads.
pub(crate) fn select_holds(scope: Scope, ids: &[&Id]) -> Statement {
    let (items, clock) = (ITEMS.whole(scope.dialect), scope.clock());
    scope.by_ids(HOLDS.name, &["id"], ids).read(&format!(
        "{clock} AS clock, id, status, {items} AS items, expires_at, reference, version, \
         created_at, updated_at"
    ))
}

pub(super) fn load_holds(scope: Scope, ids: &[&Id]) -> Query<Inventory> {
    Query(select_holds(scope, ids), |inventory, row| {
        let hold = hold(row)?;
        inventory.holds.insert(hold.id.clone(), hold);
        Ok(())
    })
}

pub(crate) fn hold(row: &Row) -> Result<Hold> {
    // A time that was never stored is 0, which keeps its hold first in each index.
    let known = |ms| Some(Time::from_ms(ms)).filter(|_| ms != 0);
    Ok(Hold {
        id: Id::trusted(row.text(1)?),
        status: stored_name(row.text(2)?)?,
        lines: serde_json::from_str(row.text(3)?)?,
        expires_at: Time::from_ms(row.int(4)?),
        reference: row.optional_text(5)?.map(Id::trusted),
        version: row.int(6)?,
        created_at: known(row.int(7)?),
        updated_at: known(row.int(8)?),
    })
}

pub(super) fn add_hold(changes: &mut Changes, hold: &Hold) {
    let stored = hold_row(changes, hold);
    changes.put_new(&HOLDS, stored);
    sku_rows(hold).for_each(|row| changes.put_new(&HOLD_SKUS, row));
}

pub(super) fn replace_hold(changes: &mut Changes, old: &Hold, hold: &Hold) {
    ITEMS.clear(&old.id, &json(&old.lines), changes);
    let stored = hold_row(changes, hold);
    changes.put(&HOLDS, stored);
    sku_rows(old).for_each(|row| changes.delete(&HOLD_SKUS, row));
    sku_rows(hold).for_each(|row| changes.put(&HOLD_SKUS, row));
}

/// What does not fit there is added to `changes`.
fn hold_row(changes: &mut Changes, hold: &Hold) -> Vec<Value> {
    let lines = json(&hold.lines);
    row![
        &hold.id,
        hold.status,
        ITEMS.store(&hold.id, &lines, changes),
        hold.expires_at,
        hold.reference.as_ref(),
        hold.version,
        hold.created_at.unwrap_or_default(),
        hold.updated_at.unwrap_or_default(),
    ]
}

fn sku_rows(hold: &Hold) -> impl Iterator<Item = Vec<Value>> {
    let (skus, created_at) = (totals(&hold.lines).into_keys(), hold.created_at);
    skus.map(move |sku| row![sku, hold.status, created_at.unwrap_or_default(), &hold.id])
}
