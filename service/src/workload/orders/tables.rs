//! How accounts are stored. Amounts are text, so that no database rounds them.

use super::{Brokerage, Funds};
use crate::sql::{Conflict, Scope, Table};
use crate::workload::Query;
use crate::{Decimal, Id};

pub(super) const ACCOUNTS: Table = Table {
    name: "accounts",
    columns: &["id", "balance", "order_count"],
    key_columns: 1,
    conflict: Conflict::Replace,
};

pub(super) const HOLDINGS: Table = Table {
    name: "holdings",
    columns: &["account", "symbol", "quantity"],
    key_columns: 2,
    conflict: Conflict::Replace,
};

pub(super) const PRICES: Table = Table {
    name: "prices",
    columns: &["symbol", "price"],
    key_columns: 1,
    conflict: Conflict::Replace,
};

/// The id is in the key so that the ledger never stands in for a missing version check.
pub(super) const ORDERS: Table = Table {
    name: "orders",
    columns: &[
        "account",
        "ordinal",
        "id",
        "symbol",
        "side",
        "quantity",
        "price",
        "cost",
        "created_at",
    ],
    key_columns: 3,
    conflict: Conflict::Fail,
};

pub(super) fn load_accounts(scope: Scope, ids: &[&Id]) -> Query<Brokerage> {
    let filter = scope.filter().among("id", Id::texts(ids));
    let select = filter.read("SELECT id, balance, order_count FROM accounts", "");
    Query(select, |brokerage, row| {
        let funds = Funds {
            balance: Decimal::stored(row.text(1)?)?,
            orders: row.int(2)?,
        };
        brokerage.accounts.insert(Id::trusted(row.text(0)?), funds);
        Ok(())
    })
}

pub(super) fn load_holdings(scope: Scope, accounts: &[&Id], symbols: &[&Id]) -> Query<Brokerage> {
    let select = (scope.filter())
        .among("account", Id::texts(accounts))
        .among("symbol", Id::texts(symbols))
        .read("SELECT account, symbol, quantity FROM holdings", "");
    Query(select, |brokerage, row| {
        let holding = (Id::trusted(row.text(0)?), Id::trusted(row.text(1)?));
        (brokerage.holdings).insert(holding, Decimal::stored(row.text(2)?)?);
        Ok(())
    })
}

pub(super) fn load_prices(scope: Scope, symbols: &[&Id]) -> Query<Brokerage> {
    let filter = scope.filter().among("symbol", Id::texts(symbols));
    let select = filter.read("SELECT symbol, price FROM prices", "");
    Query(select, |brokerage, row| {
        let price = Decimal::stored(row.text(1)?)?;
        brokerage.prices.insert(Id::trusted(row.text(0)?), price);
        Ok(())
    })
}
