//! How accounts are stored. Amounts are text, so that no database rounds them.

use super::{Brokerage, Funds};
use crate::sql::{OnConflict, Scope, Table};
use crate::value::{Decimal, Id};
use crate::workload::Query;

/// `order_count` is the last ordinal, which orders and entries share.
pub(super) const ACCOUNTS: Table = Table {
    name: "accounts",
    columns: &["id", "balance", "order_count"],
    key_columns: 1,
    conflict: OnConflict::Replace,
};

pub(super) const HOLDINGS: Table = Table {
    name: "holdings",
    columns: &["account", "symbol", "quantity"],
    key_columns: 2,
    conflict: OnConflict::Replace,
};

pub(super) const PRICES: Table = Table {
    name: "prices",
    columns: &["symbol", "price"],
    key_columns: 1,
    conflict: OnConflict::Replace,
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
    conflict: OnConflict::Fail,
};

/// What moved a balance, other than an order.
pub(super) const ENTRIES: Table = Table {
    name: "entries",
    columns: &[
        "account",
        "ordinal",
        "id",
        "delta",
        "reason",
        "reference",
        "created_at",
    ],
    key_columns: 3,
    conflict: OnConflict::Fail,
};

pub(super) fn load_accounts(scope: Scope, ids: &[&Id]) -> Query<Brokerage> {
    let select = (scope.by_ids(ACCOUNTS.name, &["id"], ids)).read("id, balance, order_count");
    Query(select, |brokerage, row| {
        let funds = Funds {
            balance: Decimal::stored(row.text(1)?)?,
            ordinal: row.int(2)?,
        };
        brokerage.accounts.insert(Id::trusted(row.text(0)?), funds);
        Ok(())
    })
}

pub(super) fn load_holdings(scope: Scope, accounts: &[&Id]) -> Query<Brokerage> {
    let holdings = scope.by_ids(HOLDINGS.name, &["account"], accounts);
    let select = holdings.read("account, symbol, quantity");
    Query(select, |brokerage, row| {
        let holding = (Id::trusted(row.text(0)?), Id::trusted(row.text(1)?));
        (brokerage.holdings).insert(holding, Decimal::stored(row.text(2)?)?);
        Ok(())
    })
}

pub(super) fn load_prices(scope: Scope, symbols: &[&Id]) -> Query<Brokerage> {
    let select = (scope.by_ids(PRICES.name, &["symbol"], symbols)).read("symbol, price");
    Query(select, |brokerage, row| {
        let price = Decimal::stored(row.text(1)?)?;
        brokerage.prices.insert(Id::trusted(row.text(0)?), price);
        Ok(())
    })
}
