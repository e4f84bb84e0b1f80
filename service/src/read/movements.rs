//! Reading the ledger of stock: that of one SKU, or a report across all.

use fencepost::sql::{Row, Value};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::page::{Listing, Sort};
use crate::service::Service;
use crate::value::{Cursor, Error, Id, Limit, Page, PageQuery, Result, Time, name, stored_name};
use crate::workload::stock::api::{Movement, MovementReason};

/// What [`stored`] reads.
const COLUMNS: &str = "version, id, delta, reason, reference, hold, created_at AS moved_at";

/// Which movements to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MovementQuery {
    /// Only those at this time or later.
    pub from: Option<Time>,
    /// Only those before this time.
    pub to: Option<Time>,
    pub sku: Option<Id>,
    pub reason: Option<MovementReason>,
    pub reference: Option<Id>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// A movement, and whose it is.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SkuMovement {
    pub sku: Id,
    #[serde(flatten)]
    pub movement: Movement,
}

impl Service {
    /// The ledger of one SKU, oldest first.
    pub async fn movements(&self, sku: &Id, query: &PageQuery) -> Result<Page<Movement>> {
        let listing = Listing {
            select: format!("SELECT {COLUMNS} FROM movements"),
            filter: self.scope().filter().is("sku", sku),
            order: &[Sort::Int("version"), Sort::Text("id")],
        };
        let page = self.page(listing, query, |row| stored(row, 0)).await?;
        if page.items.is_empty() {
            self.stock(sku).await?;
        }
        Ok(page)
    }

    /// The movements of every SKU, oldest first. A SKU's time never goes back, so its own are in
    /// the order of its ledger.
    pub async fn all_movements(&self, query: &MovementQuery) -> Result<Page<SkuMovement>> {
        if let (Some(from), Some(to)) = (query.from, query.to)
            && to < from
        {
            return Err(Error::invalid("to: must not be before from"));
        }
        let mut page = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        // With two lower bounds, SQLite would enter the index at only one.
        let mut from = query.from;
        match (page.cursor.as_ref().and_then(|it| it.0.first()), from) {
            (Some(Value::Int(last)), Some(from)) if *last < from.ms() => page.cursor = None,
            (Some(_), _) => from = None,
            (None, _) => {}
        }
        let index = match (&query.reference, &query.sku) {
            (Some(_), _) => "movements_by_reference",
            (None, Some(_)) => "movements_by_sku",
            (None, None) => "movements_by_reason",
        };
        // As an expression beside a reference, so that no planner starts from the SKU.
        let is_sku = match query.reference {
            Some(_) => "COALESCE(sku, '') = ?",
            None => "sku = ?",
        };
        let table = self.scope().indexed("movements", index);
        let filter = (self.scope().filter())
            .given("reference = ?", query.reference.as_ref())
            .given(is_sku, query.sku.as_ref())
            .given("created_at >= ?", from)
            .given("created_at < ?", query.to);
        // Each reason has its own stretch of each index.
        let reasons = MovementReason::ALL.into_iter();
        let reasons = reasons.filter(|it| query.reason.is_none_or(|reason| reason == *it));
        let listings = reasons.map(|reason| Listing {
            select: format!("SELECT created_at, {COLUMNS}, sku FROM {table}"),
            filter: filter.clone().is("reason", name(reason)),
            order: &[
                Sort::Int("created_at"),
                Sort::Int("version"),
                Sort::Text("id"),
            ],
        });
        let (rows, next) = self.page_rows(listings.collect(), &page).await?;
        let item = |row: &Row| {
            let (sku, movement) = (Id::trusted(row.text(8)?), stored(row, 1)?);
            Ok(SkuMovement { sku, movement })
        };
        let items = rows.iter().map(item).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }
}

/// Reads the [`COLUMNS`] that start at `first`.
fn stored(row: &Row, first: usize) -> Result<Movement> {
    Ok(Movement {
        id: Id::trusted(row.text(first + 1)?),
        delta: row.int(first + 2)?,
        reason: stored_name(row.text(first + 3)?)?,
        reference: row.optional_text(first + 4)?.map(Id::trusted),
        hold: row.optional_text(first + 5)?.map(Id::trusted),
        at: Time::from_ms(row.int(first + 6)?),
    })
}
