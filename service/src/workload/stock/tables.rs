//! How stock is stored.
//!
//! `stock.held` is the sum of the SKU's rows in `hold_lines`, expired or not. A load reads only when
//! the first of them expires, so neither live holds nor past ones cost a write anything.

use fencepost::sql::{Dialect, Row, Statement, Value};

use super::api::{Hold, Line};
use super::levels::Level;
use super::{Found, Inventory};
use crate::sql::{Changes, OnConflict, Parts, Scope, Table, row};
use crate::value::{Id, Result, Status, Time, json};
use crate::workload::Query;

pub(super) const STOCK: Table = Table {
    name: "stock",
    columns: &["sku", "on_hand", "held", "version"],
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
    columns: &["id", "status", "items", "expires_at", "reference"],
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
         ORDER BY line.tenant, line.sku, expires_at LIMIT 1) END AS first_expiry"
    )
}

pub(crate) fn level(row: &Row) -> Result<(Id, Level)> {
    let level = Level {
        on_hand: row.int(1)?,
        held: row.int(2)?,
        version: row.int(3)?,
        expired: 0,
        first_expiry: row.optional_int(4)?.map(Time::from_ms),
    };
    Ok((Id::trusted(row.text(0)?), level))
}

pub(super) fn load_levels(scope: Scope, skus: &[&Id]) -> Query<Inventory> {
    let levels = scope.by_ids(STOCK.name, &["sku"], skus);
    Query(
        levels.read(&level_columns(scope.dialect)),
        |inventory, row| {
            inventory.levels.extend([level(row)?]);
            Ok(())
        },
    )
}

pub(super) fn find_holds(scope: Scope, ids: &[&Id], most_bytes: usize) -> Query<Inventory> {
    let items = ITEMS.whole(scope.dialect);
    let select = format!(
        "id, OCTET_LENGTH({items}) AS bytes, CASE WHEN status = 'held' \
         AND OCTET_LENGTH({items}) <= {most_bytes} THEN {items} END AS items"
    );
    let holds = scope.by_ids(HOLDS.name, &["id"], ids);
    Query(holds.read(&select), |inventory, row| {
        let lines: Vec<Line> = serde_json::from_str(row.optional_text(2)?.unwrap_or("[]"))?;
        let found = Found {
            bytes: row.int(1)? as usize,
            skus: lines.into_iter().map(|line| line.sku).collect(),
        };
        inventory.found.insert(Id::trusted(row.text(0)?), found);
        Ok(())
    })
}

/// Selects what [`hold`] reads, and then the clock.
pub(crate) fn select_holds(scope: Scope, ids: &[&Id]) -> Statement {
    let (items, clock) = (ITEMS.whole(scope.dialect), scope.clock());
    let select = format!("id, status, {items} AS items, expires_at, reference, {clock} AS clock");
    scope.by_ids(HOLDS.name, &["id"], ids).read(&select)
}

pub(super) fn load_holds(scope: Scope, ids: &[&Id]) -> Query<Inventory> {
    Query(select_holds(scope, ids), |inventory, row| {
        let hold = hold(row)?;
        inventory.holds.insert(hold.id.clone(), hold);
        Ok(())
    })
}

pub(crate) fn hold(row: &Row) -> Result<Hold> {
    Ok(Hold {
        id: Id::trusted(row.text(0)?),
        status: Status::stored(row.text(1)?)?,
        lines: serde_json::from_str(row.text(2)?)?,
        expires_at: Time::from_ms(row.int(3)?),
        reference: row.optional_text(4)?.map(Id::trusted),
    })
}

/// Its row in [`HOLDS`]. What does not fit there is added to `changes`.
pub(super) fn hold_row(changes: &mut Changes, hold: &Hold) -> Vec<Value> {
    let (id, lines) = (&hold.id, json(&hold.lines));
    let (items, reference) = (ITEMS.store(id, &lines, changes), hold.reference.as_ref());
    row![id, hold.status, items, hold.expires_at, reference]
}
