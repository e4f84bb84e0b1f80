//! Reading reservations.

use fencepost::sql::{Dialect, Row, Statement};

use super::expiry::{Expiring, still_expiring};
use super::page::{Listing, Sort};
use crate::service::Service;
use crate::sql::Scope;
use crate::value::{Error, Id, Page, PageQuery, Result, Status, Time};
use crate::workload::reservations::api::{Reservation, ReservationOrder, ReservationQuery};
use crate::workload::reservations::tables;
use crate::workload::reservations::windows::Windows;

impl Service {
    /// One reservation. Once this has said `expired`, only `if_available` can confirm it.
    pub async fn reservation(&self, id: &Id) -> Result<Reservation> {
        let rows = self.rows(tables::select(self.scope(), &[id])).await?;
        let row = rows.first();
        let row = row.ok_or_else(|| Error::not_found("reservation", id))?;
        let (reservation, now) = (tables::reservation(row)?, Time::from_ms(row.int(0)?));
        if !reservation.status.has_lapsed(now, reservation.expires_at) {
            return Ok(reservation);
        }
        let expire = Expiring::Reservations.command(reservation.id);
        self.record_expiry(expire).await
    }

    /// The reservations of a status, or else the held and confirmed ones, by start or by id. Once this
    /// has taken one for expired, only `if_available` can confirm it.
    pub async fn reservations(&self, query: &ReservationQuery) -> Result<Page<Reservation>> {
        if let (Some(from), Some(to)) = (query.from, query.to)
            && to < from
        {
            return Err(Error::invalid("to: must not be before from"));
        }
        let scope = self.scope();
        let mut filter = (scope.filter())
            .given("resource = ?", query.resource.as_ref())
            .given("customer = ?", query.customer.as_ref())
            .given("ends_at > ?", query.from)
            .given("starts_at < ?", query.to);
        if query.status == Some(Status::Expired) {
            self.expire_all(Expiring::Reservations, filter.clone())
                .await?;
        }
        filter = match query.status {
            Some(status) => filter.is("status", status),
            // Put so that no planner takes the index by status, and then has to sort.
            None => filter.and("status NOT IN ('cancelled', 'expired')", Vec::new()),
        };
        if let Some(from) = query.from {
            let earliest = earliest_start(from, query, scope);
            filter = filter.and(&format!("starts_at >= ({})", earliest.sql), earliest.params);
        }
        static ORDER: [Sort; 2] = [Sort::Int("starts_at"), Sort::Text("id")];
        let (first, order) = match query.order {
            None | Some(ReservationOrder::Start) => ("starts_at", &ORDER[..]),
            Some(ReservationOrder::Id) => ("id", &ORDER[1..]),
        };
        let table = match (&query.customer, &query.resource) {
            _ if query.status.is_none() || first == "id" => "reservations".into(),
            (Some(_), _) => scope.indexed("reservations", "reservations_by_customer"),
            (_, Some(_)) => scope.indexed("reservations", "reservations_by_resource"),
            _ => scope.indexed("reservations", "reservations_by_status"),
        };
        let (columns, clock) = (tables::COLUMNS, scope.clock());
        let select = format!("SELECT {first} AS place, {columns}, {clock} AS clock FROM {table}");
        let select_sizes =
            format!("SELECT {first} AS place, id, OCTET_LENGTH(metadata) AS bytes FROM {table}");
        let asked = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        let read = |row: &Row| {
            let now = Time::from_ms(row.int(row.0.len() - 1)?);
            Ok((tables::reservation(row)?, now))
        };
        // A hold that runs out after the first look is shown as held, so that this ends.
        let mut first_look: Option<Time> = None;
        for _ in 0..self.most_expiry_commits() {
            let [sizes, listing] = [&select_sizes, &select].map(|select| Listing {
                select: select.clone(),
                filter: filter.clone(),
                order,
            });
            let page = self.fit_metadata(sizes, asked.clone()).await?;
            let Page { items, next } = self.page(listing, &page, read).await?;
            let now = items.first().map_or(Time::default(), |(_, now)| *now);
            let now = now.min(*first_look.get_or_insert(now));
            let items = Vec::from_iter(items.into_iter().map(|(item, _)| item));
            if !items
                .iter()
                .any(|item| item.status.has_lapsed(now, item.expires_at))
            {
                return Ok(Page { items, next });
            }
            // Beyond this page too, or a short one would take a commit for each before it.
            let now = now.ms().to_string();
            (self.expire_some(Expiring::Reservations, filter.clone(), &now)).await?;
        }
        Err(still_expiring())
    }
}

/// Selects a bound on the start of the reservations that end after `from`, so that a list skips the past.
fn earliest_start(from: Time, query: &ReservationQuery, scope: Scope) -> Statement {
    let is_live = query.status.is_none_or(Status::is_live);
    if is_live && let Some(resource) = &query.resource {
        // Those that have started by then are all in progress.
        let mut instant = Windows::default();
        instant.add(resource, (from, from));
        let mut first = instant.first_start(scope);
        first.sql = format!("COALESCE(({}), {})", first.sql, from.ms());
        return first;
    }
    // None starts earlier than the longest could. Each of these has an index.
    let length = match (is_live, scope.dialect) {
        (true, Dialect::Mysql) => "taken_for",
        (true, _) => "taken_until - starts_at",
        (false, Dialect::Mysql) => "freed_for",
        (false, _) => "CASE WHEN taken_until IS NULL THEN ends_at - starts_at END",
    };
    scope.filter().read(
        &format!("SELECT ({}) - ({length}) FROM reservations", from.ms()),
        &format!("AND {length} > 0 ORDER BY {length} DESC LIMIT 1"),
    )
}
