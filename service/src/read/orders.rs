//! Reading accounts, prices and orders.

use fencepost::sql::Row;

use super::page::{Listing, Sort};
use crate::service::Service;
use crate::value::{Decimal, Delta, Error, Id, Page, PageQuery, Result, Time, stored_name};
use crate::workload::orders::api::{Account, Entry, EntryReason, Holding};
use crate::workload::orders::api::{Order, OrderQuery, Price};

impl Service {
    /// One account, with its holdings.
    pub async fn account(&self, id: &Id) -> Result<Account> {
        // One statement, so that they agree even where a transaction has no snapshot. No symbol is
        // empty, so the balance comes first.
        let filter = self.scope().filter();
        let holdings = (filter.clone().is("account", id))
            .read("SELECT symbol, quantity FROM holdings", "ORDER BY symbol");
        let mut both = filter.is("id", id).read(
            "SELECT '' AS symbol, balance FROM accounts",
            &format!("UNION ALL {}", holdings.sql),
        );
        both.params.extend(holdings.params);
        let rows = self.rows(both).await?;
        let unknown = || Error::not_found("account", id);
        let (account, holdings) = rows.split_first().ok_or_else(unknown)?;
        let holding = |row: &Row| {
            Ok(Holding {
                symbol: Id::trusted(row.text(0)?),
                quantity: Decimal::stored(row.text(1)?)?,
            })
        };
        Ok(Account {
            id: id.clone(),
            balance: Decimal::stored(account.text(1)?)?,
            holdings: holdings.iter().map(holding).collect::<Result<_>>()?,
        })
    }

    /// What has moved an account's balance, oldest first.
    pub async fn entries(&self, id: &Id, query: &PageQuery) -> Result<Page<Entry>> {
        let selects = [
            "SELECT ordinal, id, delta, reason, reference, created_at FROM entries",
            "SELECT ordinal, id, cost, side, NULL AS reference, created_at FROM orders",
        ];
        let listings = selects.map(|select| Listing {
            select: select.into(),
            filter: self.scope().filter().is("account", id),
            order: &[Sort::Int("ordinal"), Sort::Text("id")],
        });
        let (rows, next) = self.page_rows(listings.into(), query).await?;
        if rows.is_empty() {
            self.account(id).await?;
        }
        let items = rows.iter().map(stored_entry).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    /// The price of one symbol.
    pub async fn price(&self, symbol: &Id) -> Result<Price> {
        let filter = self.scope().filter().is("symbol", symbol);
        let rows = (self.rows(filter.read("SELECT price FROM prices", ""))).await?;
        let row = rows.first();
        let row = row.ok_or_else(|| Error::not_found("price for the symbol", symbol))?;
        Ok(Price {
            symbol: symbol.clone(),
            price: Decimal::stored(row.text(0)?)?,
        })
    }

    /// Orders, account by account and oldest first.
    pub async fn orders(&self, query: &OrderQuery) -> Result<Page<Order>> {
        static ORDER: [Sort; 3] = [
            Sort::Text("account"),
            Sort::Int("ordinal"),
            Sort::Text("id"),
        ];
        // With one account, the cursor leaves it out, so that the index is entered at the cursor.
        let (first, order) = match query.account {
            Some(_) => ("ordinal, id, 0 AS unused", &ORDER[1..]),
            None => ("account AS place, ordinal, id", &ORDER[..]),
        };
        let listing = Listing {
            select: format!(
                "SELECT {first}, id AS order_id, account, symbol, side, quantity, price, cost, \
                 created_at FROM orders"
            ),
            filter: (self.scope().filter()).given("account = ?", query.account.as_ref()),
            order,
        };
        let page = PageQuery {
            cursor: query.cursor.clone(),
            limit: query.limit,
        };
        self.page(listing, &page, stored_order).await
    }
}

fn stored_entry(row: &Row) -> Result<Entry> {
    let (id, amount) = (Id::trusted(row.text(1)?), Delta::stored(row.text(2)?)?);
    let reason = stored_name(row.text(3)?)?;
    Ok(Entry {
        order: matches!(reason, EntryReason::Buy | EntryReason::Sell).then(|| id.clone()),
        id,
        delta: match reason {
            EntryReason::Buy => amount.negated(),
            _ => amount,
        },
        reason,
        reference: row.optional_text(4)?.map(Id::trusted),
        at: row.optional_int(5)?.map(Time::from_ms),
    })
}

fn stored_order(row: &Row) -> Result<Order> {
    Ok(Order {
        id: Id::trusted(row.text(3)?),
        account: Id::trusted(row.text(4)?),
        symbol: Id::trusted(row.text(5)?),
        side: stored_name(row.text(6)?)?,
        quantity: Decimal::stored(row.text(7)?)?,
        price: Decimal::stored(row.text(8)?)?,
        cost: Decimal::stored(row.text(9)?)?,
        at: Time::from_ms(row.int(10)?),
    })
}
