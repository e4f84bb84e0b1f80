//! Checks that each live hold has its units set aside. The book of `held` checks the reverse.

use fencepost::sql::{Dialect, Row, Statement};

use super::api::{Discrepancy, DiscrepancyKind, Figure};
use super::{Findings, has_lapsed};
use crate::read::page::{Listing, Sort, fitting};
use crate::service::Service;
use crate::sql::Scope;
use crate::value::{Id, PageQuery, Result, Status};
use crate::workload::stock::tables::{lines_bytes, select_holds};

/// About 5,000 lines.
const MOST_BYTES_OF_LINES: usize = 128 * 1024;

impl Service {
    pub(super) async fn audit_holds(&self, page: &PageQuery) -> Result<Findings> {
        let scope = self.scope();
        let listing = Listing {
            select: format!(
                "SELECT created_at, id, {} AS bytes FROM {}",
                lines_bytes(scope.dialect),
                scope.indexed("holds", "holds_by_status"),
            ),
            filter: scope.filter().is("status", Status::Held),
            order: &[Sort::Int("created_at"), Sort::Text("id")],
        };
        let (places, next) = self.page_rows(vec![listing], page).await?;
        let size = |row: &Row| Ok(row.optional_int(2)?.unwrap_or(0) as usize);
        let (count, _) = fitting(&places, size, MOST_BYTES_OF_LINES)?;
        let Some(last) = places[..count].last() else {
            return Ok((Vec::new(), None));
        };
        let id = |row: &Row| Ok(Id::trusted(row.text(1)?));
        let ids: Vec<Id> = places[..count].iter().map(id).collect::<Result<_>>()?;
        let rows = self.rows(wrong_lines(scope, &ids)).await?;
        // One for each hold, so that a page keeps to its limit.
        let of_holds = rows.chunk_by(|a, b| a.0.first() == b.0.first());
        let found = of_holds.map(|lines| discrepancy(&lines[0]));
        let has_more = next.is_some() || count < places.len();
        let next = has_more.then(|| last.0[..2].to_vec());
        Ok((found.collect::<Result<_>>()?, next))
    }
}

/// Selects a hold, a SKU, the units that are set aside, and those that the hold has.
fn wrong_lines(scope: Scope, ids: &[Id]) -> Statement {
    let (lines, sku, quantity) = match scope.dialect {
        Dialect::Sqlite => (
            "json_each(cart.items)",
            "json_extract(item.value, '$.sku')",
            "json_extract(item.value, '$.quantity')",
        ),
        Dialect::Postgres => (
            "json_array_elements(CAST(cart.items AS json))",
            "item.value ->> 'sku'",
            "CAST(item.value ->> 'quantity' AS BIGINT)",
        ),
        Dialect::Mysql => (
            "JSON_TABLE(CONVERT(cart.items USING utf8mb4), '$[*]' COLUMNS (\
             name VARCHAR(200) CHARACTER SET utf8mb4 PATH '$.sku', units BIGINT PATH '$.quantity'))",
            "CAST(item.name AS BINARY)",
            "item.units",
        ),
    };
    let (holds, lapsed) = (
        select_holds(scope, &Vec::from_iter(ids)),
        has_lapsed(scope, "line"),
    );
    let wanted = format!(
        "SELECT ? AS tenant, cart.id AS hold, cart.expires_at, {sku} AS sku, \
         SUM({quantity}) AS wanted FROM ({}) AS cart, {lines} AS item \
         WHERE cart.status = 'held' GROUP BY 2, 3, 4",
        holds.sql
    );
    let set_aside = "COALESCE((SELECT quantity FROM hold_lines AS own \
        WHERE own.tenant = line.tenant AND own.sku = line.sku \
        AND own.expires_at = line.expires_at AND own.hold = line.hold), 0)";
    Statement::read(format!(
        "SELECT hold, sku, {set_aside} AS set_aside, wanted FROM ({wanted}) AS line \
         WHERE wanted <> {set_aside} AND NOT {lapsed} ORDER BY hold, sku"
    ))
    .bind(scope.tenant.as_str())
    .bind_all(holds.params)
}

fn discrepancy(row: &Row) -> Result<Discrepancy> {
    Ok(Discrepancy {
        kind: DiscrepancyKind::Hold,
        id: Id::trusted(row.text(1)?),
        hold: Some(Id::trusted(row.text(0)?)),
        stored: Some(Figure::Units(row.int(2)?)),
        computed: Some(Figure::Units(row.int(3)?)),
    })
}
