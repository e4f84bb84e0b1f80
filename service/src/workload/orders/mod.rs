//! Accounts, prices and market orders.

pub(crate) mod api;
mod decide;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::api::{NewAccount, NewOrder, SetPrice};
use super::{AnyCommand, Command, Decision, Key, Query, Turn, Workload};
use crate::sql::{Scope, Table, row};
use crate::value::{Decimal, Id};
use crate::workload::Answer;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum OrderCommand {
    Open(NewAccount),
    Quote(Id, SetPrice),
    Place(NewOrder),
}

impl Command {
    /// Opens an account. Answers 201 with the [`Account`](crate::Account).
    pub fn create_account(request: NewAccount) -> Self {
        Self(AnyCommand::Brokerage(OrderCommand::Open(request)))
    }

    /// Sets a price. Answers 200 with the [`Price`](crate::Price).
    pub fn set_price(symbol: Id, request: SetPrice) -> Self {
        Self(AnyCommand::Brokerage(OrderCommand::Quote(symbol, request)))
    }

    /// Buys or sells. Answers 201 with the [`Order`](crate::Order).
    pub fn place_order(request: NewOrder) -> Self {
        Self(AnyCommand::Brokerage(OrderCommand::Place(request)))
    }
}

/// Some accounts, holdings and prices.
#[derive(Clone, Default)]
pub(crate) struct Brokerage {
    accounts: BTreeMap<Id, Funds>,
    /// By account and symbol.
    holdings: BTreeMap<(Id, Id), Decimal>,
    prices: BTreeMap<Id, Decimal>,
}

#[derive(Clone)]
struct Funds {
    balance: Decimal,
    /// How many orders it has had, which numbers the next.
    orders: i64,
}

impl Workload for Brokerage {
    type Command = OrderCommand;

    const TABLES: &[&Table] = &[
        &tables::ACCOUNTS,
        &tables::HOLDINGS,
        &tables::PRICES,
        &tables::ORDERS,
    ];

    /// An order is filled at the price that it loaded. Locking the symbol too would make every
    /// account wait for every other.
    fn keys(&self, command: &OrderCommand) -> Vec<Key> {
        vec![match command {
            OrderCommand::Open(request) => Key::new("account", &request.id),
            OrderCommand::Place(request) => Key::new("account", &request.account),
            OrderCommand::Quote(symbol, _) => Key::new("price", symbol),
        }]
    }

    fn load(&self, commands: &[&OrderCommand], scope: Scope) -> Vec<Query<Self>> {
        let (mut accounts, mut symbols, mut holdings) = (Vec::new(), Vec::new(), Vec::new());
        for command in commands {
            match command {
                OrderCommand::Open(request) => accounts.push(&request.id),
                OrderCommand::Place(request) => {
                    accounts.push(&request.account);
                    symbols.push(&request.symbol);
                    holdings.push(row![&request.account, &request.symbol]);
                }
                // Such a symbol can be priced only if it has a price already.
                OrderCommand::Quote(symbol, _) if symbol.has_invisible() => symbols.push(symbol),
                OrderCommand::Quote(..) => {}
            }
        }
        let mut queries = Vec::new();
        if !accounts.is_empty() {
            queries.push(tables::load_accounts(scope, &accounts));
        }
        if !holdings.is_empty() {
            queries.push(tables::load_holdings(scope, holdings));
        }
        if !symbols.is_empty() {
            queries.push(tables::load_prices(scope, &symbols));
        }
        queries
    }

    fn decide(&mut self, command: &OrderCommand, turn: &mut Turn) -> Decision {
        self.keys(command)
            .into_iter()
            .for_each(|key| turn.guard(key));
        Ok(match command {
            OrderCommand::Open(request) => Answer::created(&self.open(request, turn)?),
            OrderCommand::Quote(symbol, request) => Answer::ok(&self.quote(symbol, request, turn)?),
            OrderCommand::Place(request) => Answer::created(&self.place(request, turn)?),
        })
    }
}
