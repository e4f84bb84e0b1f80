//! Accounts, prices and market orders.

pub(crate) mod api;
mod decide;
mod tables;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::api::{AdjustBalance, NewAccount, NewOrder, SetPrice};
use super::{Answer, Command, Decision, Key, Operation, Query, Turn, Undo, UndoMap, Workload};
use crate::sql::{Scope, Table};
use crate::value::{Decimal, Id};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum OrderCommand {
    Open(NewAccount),
    Deposit(Id, AdjustBalance),
    Withdraw(Id, AdjustBalance),
    Quote(Id, SetPrice),
    Place(NewOrder),
}

impl Command {
    /// Opens an account. Answers 201 with the [`Account`](crate::Account).
    pub fn create_account(request: NewAccount) -> Self {
        Operation::Brokerage(OrderCommand::Open(request)).into()
    }

    /// Adds to a balance. Answers 200 with the [`Account`](crate::Account).
    pub fn deposit(id: Id, request: AdjustBalance) -> Self {
        Operation::Brokerage(OrderCommand::Deposit(id, request)).into()
    }

    /// Takes from a balance. Answers 200 with the [`Account`](crate::Account).
    pub fn withdraw(id: Id, request: AdjustBalance) -> Self {
        Operation::Brokerage(OrderCommand::Withdraw(id, request)).into()
    }

    /// Sets a price. Answers 200 with the [`Price`](crate::Price).
    pub fn set_price(symbol: Id, request: SetPrice) -> Self {
        Operation::Brokerage(OrderCommand::Quote(symbol, request)).into()
    }

    /// Buys or sells. Answers 201 with the [`Order`](crate::Order).
    pub fn place_order(request: NewOrder) -> Self {
        Operation::Brokerage(OrderCommand::Place(request)).into()
    }
}

/// Some accounts, holdings and prices.
#[derive(Clone, Default)]
pub(crate) struct Brokerage {
    accounts: UndoMap<Id, Funds>,
    /// By account and symbol.
    holdings: UndoMap<(Id, Id), Decimal>,
    prices: UndoMap<Id, Decimal>,
}

#[derive(Clone)]
struct Funds {
    balance: Decimal,
    /// That of its last order or entry.
    ordinal: i64,
}

impl Workload for Brokerage {
    type Command = OrderCommand;

    const TABLES: &[&Table] = &[
        &tables::ACCOUNTS,
        &tables::HOLDINGS,
        &tables::PRICES,
        &tables::ORDERS,
        &tables::ENTRIES,
    ];

    /// An order is filled at the price that it loaded. Locking the symbol too would make every
    /// account wait for every other.
    fn keys(&self, command: &OrderCommand) -> Vec<Key> {
        vec![match command {
            OrderCommand::Open(request) => Key::new("account", &request.id),
            OrderCommand::Deposit(id, _) | OrderCommand::Withdraw(id, _) => Key::new("account", id),
            OrderCommand::Place(request) => Key::new("account", &request.account),
            OrderCommand::Quote(symbol, _) => Key::new("price", symbol),
        }]
    }

    fn load(&self, commands: &[&OrderCommand], scope: Scope) -> Vec<Query<Self>> {
        let (mut accounts, mut symbols) = (Vec::new(), Vec::new());
        for command in commands {
            match command {
                OrderCommand::Open(request) => accounts.push(&request.id),
                OrderCommand::Deposit(id, _) | OrderCommand::Withdraw(id, _) => accounts.push(id),
                OrderCommand::Place(request) => {
                    accounts.push(&request.account);
                    symbols.push(&request.symbol);
                }
                // Such a symbol can be priced only if it has a price already.
                OrderCommand::Quote(symbol, _) if symbol.has_invisible() => symbols.push(symbol),
                OrderCommand::Quote(..) => {}
            }
        }
        let mut queries = Vec::new();
        if !accounts.is_empty() {
            queries.push(tables::load_accounts(scope, &accounts));
            queries.push(tables::load_holdings(scope, &accounts));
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
            OrderCommand::Deposit(id, request) => Answer::ok(&self.deposit(id, request, turn)?),
            OrderCommand::Withdraw(id, request) => Answer::ok(&self.withdraw(id, request, turn)?),
        })
    }

    fn state(&mut self) -> Vec<&mut dyn Undo> {
        vec![&mut self.accounts, &mut self.holdings, &mut self.prices]
    }
}
