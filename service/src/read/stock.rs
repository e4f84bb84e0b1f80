//! Reading stock.

use fencepost::sql::{Row, Value};

use super::page::{Listing, Sort};
use crate::limits::QUERY_SKUS;
use crate::service::Service;
use crate::sql::row;
use crate::value::{BAD_CURSOR, Cursor, Error, Id, Page, PageQuery, Prefix, Result, Time};
use crate::workload::stock::api::{Stock, StockQuery};
use crate::workload::stock::{KIND, StockCommand, tables};

/// A stock as it is stored, and whether its `held` counts lines that have expired.
type Stored = (Stock, bool);

fn stored(row: &Row) -> Result<Stored> {
    let (sku, level) = tables::level(row)?;
    let now = Time::from_ms(row.int(7)?.max(row.optional_int(8)?.unwrap_or(0)));
    Ok((
        level.view(&sku),
        level.first_expiry.is_some_and(|first| first <= now),
    ))
}

impl Service {
    /// The stock of one SKU.
    pub async fn stock(&self, sku: &Id) -> Result<Stock> {
        let stock = self.stocks_of(&[sku]).await?;
        let stock = self.without_expired(stock).await?.pop();
        stock.ok_or_else(|| Error::not_found("SKU", sku))
    }

    /// Stock, in the order of the SKUs' bytes. Each page is from one snapshot.
    pub async fn stocks(&self, query: &StockQuery) -> Result<Page<Stock>> {
        let (start, past) = query.prefix.as_ref().map_or(("", None), Prefix::bounds);
        let page = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        let Page { items, next } = match query.sku.len() {
            0 => {
                let filter = self.scope().filter().and("deleted = 0", Vec::new());
                // With two lower bounds, SQLite would enter the index at only one.
                let is_before = |it: &Cursor| it.0.first().is_none_or(|it| *it < start.into());
                let is_bound = !start.is_empty() && page.cursor.as_ref().is_none_or(is_before);
                let table = self.scope().indexed("stock", "stock_listed");
                let listing = Listing {
                    select: format!("SELECT {} FROM {table}", self.stock_columns()),
                    filter: (filter.given("sku >= ?", is_bound.then_some(start)))
                        .given("sku < ?", past),
                    order: &[Sort::Text("sku")],
                };
                self.page(listing, &page, stored).await?
            }
            count if count > QUERY_SKUS => {
                return Err(Error::invalid(format!(
                    "sku: must be given at most {QUERY_SKUS} times, not {count}"
                )));
            }
            _ => {
                let mut items = self.stocks_of(&Vec::from_iter(&query.sku)).await?;
                let last = match page.cursor.as_ref().map_or(&[][..], |cursor| &cursor.0) {
                    [] => "",
                    [Value::Text(last)] => last,
                    _ => return Err(Error::invalid(format!("cursor: {BAD_CURSOR}"))),
                };
                items
                    .retain(|(it, _)| it.sku.as_str().starts_with(start) && it.sku.as_str() > last);
                items.sort_by(|(a, _), (b, _)| a.sku.cmp(&b.sku));
                let limit = query.limit.map_or(QUERY_SKUS, |limit| limit.0);
                let cursor = || Cursor(row![&items[limit - 1].0.sku]).to_string();
                let next = (items.len() > limit).then(cursor);
                items.truncate(limit);
                Page { items, next }
            }
        };
        let items = self.without_expired(items).await?;
        Ok(Page { items, next })
    }

    async fn stocks_of(&self, skus: &[&Id]) -> Result<Vec<Stored>> {
        let stocks = self.scope().by_ids(tables::STOCK.name, &["sku"], skus);
        let rows = self.rows(stocks.read(&self.stock_columns())).await?;
        let exists = |row: &&Row| !tables::level(row).is_ok_and(|(_, level)| level.is_deleted);
        rows.iter().filter(exists).map(stored).collect()
    }

    /// A level, and the two times by which a write would judge its lines.
    fn stock_columns(&self) -> String {
        let scope = self.scope();
        let columns = tables::level_columns(scope.dialect);
        let (clock, key) = (
            scope.clock(),
            scope.dialect.concat(&[&format!("'{KIND}:'"), "sku"]),
        );
        format!(
            "{columns}, {clock} AS clock, CASE WHEN held > 0 THEN \
             (SELECT last_decided_at FROM key_versions WHERE key_versions.tenant = stock.tenant \
             AND name = {key}) END AS decided_at"
        )
    }

    /// If any has an expiry to record, all come from that write's snapshot.
    async fn without_expired(&self, stocks: Vec<Stored>) -> Result<Vec<Stock>> {
        let any_has_lapsed = stocks.iter().any(|(_, has_lapsed)| *has_lapsed);
        let stocks = stocks.into_iter().map(|(stock, _)| stock);
        if !any_has_lapsed {
            return Ok(stocks.collect());
        }
        let skus = stocks.map(|stock| stock.sku).collect();
        self.record_expiry(StockCommand::Expire(skus).into()).await
    }
}
