//! Reading holds.

use fencepost::sql::Row;

use super::expiry::Expiring;
use super::page::{Listing, Sort, fitting};
use crate::limits::PAGE_BYTES;
use crate::service::Service;
use crate::value::{Cursor, Error, Id, Page, PageQuery, Result, Status, Time};
use crate::workload::stock::api::{Hold, HoldQuery};
use crate::workload::stock::tables;

impl Service {
    /// One hold. Once this has said `expired`, only `if_available` can confirm it.
    pub async fn hold(&self, id: &Id) -> Result<Hold> {
        let rows = self.rows(tables::select_holds(self.scope(), &[id])).await?;
        let row = rows.first().ok_or_else(|| Error::not_found("hold", id))?;
        let (hold, now) = (tables::hold(row)?, Time::from_ms(row.int(0)?));
        if !hold.status.has_lapsed(now, Some(hold.expires_at)) {
            return Ok(hold);
        }
        self.record_expiry(Expiring::Holds.command(hold.id)).await
    }

    /// Holds, oldest first.
    pub async fn holds(&self, query: &HoldQuery) -> Result<Page<Hold>> {
        let status = query.status;
        if !matches!(status, Some(Status::Confirmed | Status::Cancelled)) {
            self.expire_all(Expiring::Holds, self.scope().filter())
                .await?;
        }
        let page = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        // Each status has its own stretch of each index.
        let statuses = Status::ALL.into_iter();
        let statuses = statuses.filter(|it| status.is_none_or(|status| status == *it));
        let listings = statuses.map(|status| self.hold_sizes(query, status));
        let (places, mut next) = self.page_rows(listings.collect(), &page).await?;
        let (count, bytes) = fitting(&places, |row| Ok(row.int(2)? as usize), PAGE_BYTES)?;
        self.backends.admit(bytes)?;
        if count < places.len() {
            next = Some(Cursor(places[count - 1].0[..2].to_vec()).to_string());
        }

        let id = |row: &Row| Ok(Id::trusted(row.text(1)?));
        let ids: Vec<Id> = places[..count].iter().map(id).collect::<Result<_>>()?;
        let mut items = Vec::new();
        if !ids.is_empty() {
            let select = tables::select_holds(self.scope(), &Vec::from_iter(&ids));
            let rows = self.rows(select).await?;
            items = rows.iter().map(tables::hold).collect::<Result<_>>()?;
        }
        // One may have been ended or edited between the two queries.
        items.retain(|hold| {
            let has_sku = |sku: &Id| hold.lines.iter().any(|line| line.sku == *sku);
            status.is_none_or(|it| it == hold.status) && query.sku.as_ref().is_none_or(has_sku)
        });
        items.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        Ok(Page { items, next })
    }

    /// Lists the place of each hold, and the size of its lines.
    fn hold_sizes(&self, query: &HoldQuery, status: Status) -> Listing {
        let scope = self.scope();
        let (filter, bytes) = (
            scope.filter().is("status", status),
            tables::lines_bytes(scope.dialect),
        );
        let (select, filter) = match (&query.sku, &query.reference) {
            (Some(sku), None) => (
                format!(
                    "SELECT created_at, id, (SELECT {bytes} FROM holds WHERE holds.tenant = \
                     hold_skus.tenant AND holds.id = hold_skus.id) AS bytes FROM hold_skus"
                ),
                filter.is("sku", sku),
            ),
            // As a value and not a join, so that no planner starts from the SKU.
            (sku, reference) => (
                format!("SELECT created_at, id, {bytes} AS bytes FROM holds"),
                filter.given("reference = ?", reference.as_ref()).given(
                    "1 = (SELECT 1 FROM hold_skus AS own WHERE own.tenant = holds.tenant \
                     AND own.sku = ? AND own.status = holds.status \
                     AND own.created_at = holds.created_at AND own.id = holds.id)",
                    sku.as_ref(),
                ),
            ),
        };
        Listing {
            select,
            filter,
            order: &[Sort::Int("created_at"), Sort::Text("id")],
        }
    }
}
