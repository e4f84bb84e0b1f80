//! How stock is stored.
//!
//! `stock.held` is the sum of the SKU's rows in `hold_lines`. A load reads only those that have
//! expired, and the next write deletes them, so neither live holds nor past ones cost a write
//! anything.

use fencepost::sql::{Row, Statement};

use super::Inventory;
use super::api::Hold;
use super::levels::Level;
use crate::pipeline::REUSE_MS;
use crate::sql::{Amendment, Conflict, Scope, Table};
use crate::workload::{Query, Status};
use crate::{Id, Result, Time};

pub(super) const STOCK: Table = Table {
    name: "stock",
    columns: &["sku", "on_hand", "held", "version"],
    key_columns: 1,
    conflict: Conflict::Replace,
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
    conflict: Conflict::Fail,
};

pub(super) const HOLDS: Table = Table {
    name: "holds",
    columns: &["id", "status", "items", "expires_at", "reference"],
    key_columns: 1,
    conflict: Conflict::Replace,
};

pub(super) const HOLD_LINES: Table = Table {
    name: "hold_lines",
    columns: &["sku", "expires_at", "hold", "quantity"],
    key_columns: 3,
    conflict: Conflict::Fail,
};

pub(super) const DELETE_LINES_OF_SKU: Amendment = Amendment {
    table: HOLD_LINES.name,
    set: None,
    column: "sku",
    index: None,
};

pub(super) const DELETE_LINES_OF_HOLD: Amendment = Amendment {
    column: "hold",
    index: Some("hold_lines_by_hold"),
    ..DELETE_LINES_OF_SKU
};

/// Keeps the lines that have expired or will within `ms`. Without a lower bound, PostgreSQL expects
/// a third of all lines to match, and reads the whole table.
pub(super) fn expires_within(scope: Scope, ms: u64) -> String {
    format!("expires_at BETWEEN 0 AND {} + {ms}", scope.clock())
}

pub(super) fn load_levels(scope: Scope, skus: &[&Id]) -> [Query<Inventory>; 2] {
    let filter = scope.filter().among("sku", Id::texts(skus));
    let levels = (filter.clone()).read("SELECT sku, on_hand, held, version FROM stock", "");
    let clock = scope.clock();
    let expiring = filter.read(
        &format!(
            "SELECT sku, CASE WHEN expires_at <= {clock} THEN 1 ELSE 0 END AS lapsed, \
             SUM(quantity) AS units, MAX(expires_at) AS latest FROM hold_lines"
        ),
        &format!(
            "AND {} GROUP BY sku, lapsed",
            expires_within(scope, REUSE_MS)
        ),
    );
    [
        Query(levels, absorb_level),
        Query(expiring, absorb_expiring),
    ]
}

pub(super) fn level(row: &Row) -> Result<(Id, Level)> {
    let level = Level {
        on_hand: row.int(1)?,
        held: row.int(2)?,
        version: row.int(3)?,
        ..Level::default()
    };
    Ok((Id::trusted(row.text(0)?), level))
}

fn absorb_level(inventory: &mut Inventory, row: &Row) -> Result<()> {
    let (sku, level) = level(row)?;
    inventory.levels.insert(sku, level);
    Ok(())
}

fn absorb_expiring(inventory: &mut Inventory, row: &Row) -> Result<()> {
    let level = inventory.level(&Id::trusted(row.text(0)?))?;
    if row.int(1)? == 0 {
        level.lapses_soon = true;
    } else {
        level.held -= row.int(2)?;
        level.has_lapsed_lines = true;
        inventory.lapsed_to = inventory.lapsed_to.max(Time::from_ms(row.int(3)?));
    }
    Ok(())
}

/// Selects what [`hold`] reads, and then the clock.
pub(super) fn select_holds(scope: Scope, ids: &[&Id]) -> Statement {
    let (columns, clock) = (HOLDS.columns.join(", "), scope.clock());
    let select = format!("SELECT {columns}, {clock} AS clock FROM holds");
    scope.filter().among("id", Id::texts(ids)).read(&select, "")
}

pub(super) fn load_holds(scope: Scope, ids: &[&Id]) -> Query<Inventory> {
    Query(select_holds(scope, ids), |inventory, row| {
        let hold = hold(row)?;
        inventory.holds.insert(hold.id.clone(), hold);
        Ok(())
    })
}

pub(super) fn hold(row: &Row) -> Result<Hold> {
    Ok(Hold {
        id: Id::trusted(row.text(0)?),
        status: Status::stored(row.text(1)?)?,
        lines: serde_json::from_str(row.text(2)?)?,
        expires_at: Time::from_ms(row.int(3)?),
        reference: row.optional_text(4)?.map(Id::trusted),
    })
}
