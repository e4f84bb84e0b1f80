//! Reading stock, movements and holds.

use super::api::{Hold, Movement, Stock};
use super::{Inventory, tables};
use crate::page::{Listing, Sort};
use crate::workload::status::Ending;
use crate::{Command, Error, Id, Page, PageQuery, Result, Service, Time};

impl Service {
    /// The stock of one SKU.
    pub async fn stock(&self, sku: &Id) -> Result<Stock> {
        let queries = tables::load_levels(self.scope(), &[sku]);
        let statements = queries.each_ref().map(|query| query.0.clone());
        let mut inventory = Inventory::default();
        for (query, rows) in queries.iter().zip(self.read(&statements).await?) {
            (rows.iter()).try_for_each(|row| query.1(&mut inventory, row))?;
        }
        Ok(inventory.level(sku)?.view(sku))
    }

    /// Every SKU's stock, in the order of their bytes.
    pub async fn stocks(&self, query: &PageQuery) -> Result<Page<Stock>> {
        let has_expired = tables::expires_within(self.scope(), 0);
        let select = format!(
            "SELECT sku, on_hand, CASE WHEN held = 0 THEN 0 ELSE held - \
             (SELECT COALESCE(SUM(line.quantity), 0) FROM hold_lines AS line \
             WHERE line.tenant = stock.tenant AND line.sku = stock.sku \
             AND {has_expired}) END AS still_held, version FROM stock"
        );
        let listing = Listing {
            select: &select,
            filter: self.scope().filter(),
            order: &[Sort::Text("sku")],
        };
        self.page(listing, query, |row| {
            tables::level(row).map(|(sku, level)| level.view(&sku))
        })
        .await
    }

    /// The ledger of one SKU, oldest first.
    pub async fn movements(&self, sku: &Id, query: &PageQuery) -> Result<Page<Movement>> {
        let listing = Listing {
            select: "SELECT version, id, delta, reason, reference, hold, created_at FROM movements",
            filter: self.scope().filter().is("sku", sku),
            order: &[Sort::Int("version"), Sort::Text("id")],
        };
        let page = self.page(listing, query, |row| {
            Ok(Movement {
                id: Id::trusted(row.text(1)?),
                delta: row.int(2)?,
                reason: row.text(3)?.into(),
                reference: row.optional_text(4)?.map(Id::trusted),
                hold: row.optional_text(5)?.map(Id::trusted),
                at: Time::from_ms(row.int(6)?),
            })
        });
        let page = page.await?;
        if page.items.is_empty() {
            self.stock(sku).await?;
        }
        Ok(page)
    }

    /// One hold. Once this has said `expired`, the hold can never be confirmed.
    pub async fn hold(&self, id: &Id) -> Result<Hold> {
        let rows = self.rows(tables::select_holds(self.scope(), &[id])).await?;
        let row = rows.first().ok_or_else(|| Error::not_found("hold", id))?;
        let hold = tables::hold(row)?;
        let now = Time::from_ms(row.int(tables::HOLDS.columns.len())?);
        if !hold.status.has_lapsed(now, Some(hold.expires_at)) {
            return Ok(hold);
        }
        let expire = Command::end_hold(hold.id, Ending::Expire);
        self.record_expiry(expire).await
    }
}
