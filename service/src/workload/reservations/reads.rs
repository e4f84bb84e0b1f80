//! Reading reservations.

use super::api::{Reservation, ReservationQuery};
use super::{Alteration, tables};
use crate::page::{Listing, Sort};
use crate::workload::status::Ending;
use crate::{Command, Error, Id, Page, PageQuery, Result, Service, Time};

impl Service {
    /// One reservation. Once this has said `expired`, it can never be confirmed.
    pub async fn reservation(&self, id: &Id) -> Result<Reservation> {
        let rows = self.rows(tables::select(self.scope(), &[id])).await?;
        let row = rows.first();
        let row = row.ok_or_else(|| Error::not_found("reservation", id))?;
        let (reservation, now) = (tables::reservation(row)?, Time::from_ms(row.int(0)?));
        if !reservation.status.has_lapsed(now, reservation.expires_at) {
            return Ok(reservation);
        }
        let expire = Command::alter_reservation(reservation.id, Alteration::End(Ending::Expire));
        self.record_expiry(expire).await
    }

    /// The held and confirmed reservations, by start.
    pub async fn reservations(&self, query: &ReservationQuery) -> Result<Page<Reservation>> {
        if let (Some(from), Some(to)) = (query.from, query.to)
            && to < from
        {
            return Err(Error::invalid("to: must not be before from"));
        }
        let scope = self.scope();
        let filter = (scope.filter())
            .given("resource = ?", query.resource.as_ref())
            .given("customer = ?", query.customer.as_ref())
            .given("taken_until > ?", query.from)
            .given("starts_at < ?", query.to)
            .and("taken_until IS NOT NULL", Vec::new())
            .and(&tables::not_lapsed(scope), Vec::new());
        // Hiding the order from the planner makes it skip the resource's past, not walk through it.
        let start = match (&query.resource, query.from) {
            (Some(_), Some(_)) => "starts_at + 0",
            _ => "starts_at",
        };
        let columns = tables::COLUMNS;
        let listing = Listing {
            select: &format!("SELECT starts_at AS place, {columns} FROM reservations"),
            filter,
            order: &[Sort::Int(start), Sort::Text("id")],
        };
        let page = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        self.page(listing, &page, tables::reservation).await
    }
}
