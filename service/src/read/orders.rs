//! Reading accounts, prices and orders.

use fencepost::sql::Row;

use super::page::{Listing, Sort};
use crate::service::Service;
use crate::value::{Decimal, Error, Id, Page, PageQuery, Result, Time};
use crate::workload::orders::api::{Account, Holding, Order, OrderQuery, Price, Side};

impl Service {
    /// One account, with its holdings.
    pub async fn account(&self, id: &Id) -> Result<Account> {
        // One statement, so that they agree even where a transaction has no snapshot. No symbol is
        // empty, so the balance comes first.
        let filter = self.scope().filter();
        let holdings = filter.clone().is("account", id).read(
            "SELECT symbol, quantity FROM holdings",
            "AND quantity <> '0' ORDER BY symbol",
        );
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
        const ORDER: [Sort; 3] = [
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
            select: &format!(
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

fn stored_order(row: &Row) -> Result<Order> {
    let is_buy = row.text(6)? == Side::Buy.as_str();
    Ok(Order {
        id: Id::trusted(row.text(3)?),
        account: Id::trusted(row.text(4)?),
        symbol: Id::trusted(row.text(5)?),
        side: if is_buy { Side::Buy } else { Side::Sell },
        quantity: Decimal::stored(row.text(7)?)?,
        price: Decimal::stored(row.text(8)?)?,
        cost: Decimal::stored(row.text(9)?)?,
        at: Time::from_ms(row.int(10)?),
    })
}
