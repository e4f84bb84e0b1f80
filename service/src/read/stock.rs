//! Reading stock, movements and holds.

use std::collections::BTreeMap;

use fencepost::sql::Row;

use super::page::{Listing, Sort};
use crate::service::Service;
use crate::value::{Error, Id, Page, PageQuery, Result, Time};
use crate::workload::stock::api::{Hold, Movement, Stock};
use crate::workload::stock::{KIND, StockCommand, tables};
use crate::workload::{Command, Ending};

/// A stock as it is stored, and whether its `held` counts lines that have expired.
type Stored = (Stock, bool);

fn stored(row: &Row) -> Result<Stored> {
    let (sku, level) = tables::level(row)?;
    let now = Time::from_ms(row.int(5)?.max(row.optional_int(6)?.unwrap_or(0)));
    Ok((
        level.view(&sku),
        level.first_expiry.is_some_and(|first| first <= now),
    ))
}

impl Service {
    /// The stock of one SKU.
    pub async fn stock(&self, sku: &Id) -> Result<Stock> {
        let filter = self.scope().filter().is("sku", sku);
        let rows = self.rows(filter.read(&self.select_stock(), "")).await?;
        let row = rows.first().ok_or_else(|| Error::not_found("SKU", sku))?;
        Ok(self.without_expired(vec![stored(row)?]).await?.remove(0))
    }

    /// Every SKU's stock, in the order of their bytes.
    pub async fn stocks(&self, query: &PageQuery) -> Result<Page<Stock>> {
        let listing = Listing {
            select: &self.select_stock(),
            filter: self.scope().filter(),
            order: &[Sort::Text("sku")],
        };
        let Page { items, next } = self.page(listing, query, stored).await?;
        let items = self.without_expired(items).await?;
        Ok(Page { items, next })
    }

    /// A level, and the two times by which a write would judge its lines.
    fn select_stock(&self) -> String {
        let scope = self.scope();
        let columns = tables::level_columns(scope.dialect);
        let (clock, key) = (
            scope.clock(),
            scope.dialect.concat(&[&format!("'{KIND}:'"), "sku"]),
        );
        format!(
            "SELECT {columns}, {clock} AS clock, CASE WHEN held > 0 THEN \
             (SELECT decided_at FROM key_versions WHERE key_versions.tenant = stock.tenant \
             AND name = {key}) END AS decided_at FROM stock"
        )
    }

    async fn without_expired(&self, stocks: Vec<Stored>) -> Result<Vec<Stock>> {
        let lapsed = stocks.iter().filter(|(_, has_lapsed)| *has_lapsed);
        let skus = Vec::from_iter(lapsed.map(|(stock, _)| stock.sku.clone()));
        let mut freed = BTreeMap::new();
        if !skus.is_empty() {
            let stocks: Vec<Stock> = self
                .record_expiry(StockCommand::Expire(skus).into())
                .await?;
            freed.extend(stocks.into_iter().map(|stock| (stock.sku.clone(), stock)));
        }
        let current = |(stock, _): Stored| freed.remove(&stock.sku).unwrap_or(stock);
        Ok(stocks.into_iter().map(current).collect())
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
        let now = Time::from_ms(row.int(5)?);
        if !hold.status.has_lapsed(now, Some(hold.expires_at)) {
            return Ok(hold);
        }
        let expire = Command::end_hold(hold.id, Ending::Expire);
        self.record_expiry(expire).await
    }
}
