//! Decisions about accounts.

use bigdecimal::RoundingMode;

use super::api::{Account, NewAccount, NewOrder, Order, Price, SetPrice, Side};
use super::tables::{ACCOUNTS, HOLDINGS, ORDERS, PRICES};
use super::{Brokerage, Funds};
use crate::limits::DECIMAL_DIGITS;
use crate::observer::Event;
use crate::sql::row;
use crate::value::{Code, Decimal, Error, Id, Result};
use crate::workload::Turn;

const BALANCE: &str = "balance";
const HOLDING: &str = "holding";

impl Brokerage {
    pub(super) fn open(&mut self, request: &NewAccount, turn: &mut Turn) -> Result<Account> {
        let NewAccount { id, balance } = request.clone();
        if self.accounts.contains_key(&id) {
            let detail = format!("the account \"{id}\" exists already");
            return Err(Error::new(Code::AlreadyExists, detail));
        }
        id.check_new("id")?;
        self.save(&id, balance.clone(), 0, turn);
        Ok(Account {
            id,
            balance,
            holdings: Vec::new(),
        })
    }

    pub(super) fn quote(
        &mut self,
        symbol: &Id,
        request: &SetPrice,
        turn: &mut Turn,
    ) -> Result<Price> {
        if !self.prices.contains_key(symbol) {
            symbol.check_new("symbol")?;
        }
        let (symbol, price) = (symbol.clone(), request.price.clone());
        turn.changes.put(&PRICES, row![&symbol, &price]);
        self.prices.insert(symbol.clone(), price.clone());
        Ok(Price { symbol, price })
    }

    pub(super) fn place(&mut self, request: &NewOrder, turn: &mut Turn) -> Result<Order> {
        let (account, symbol) = (&request.account, &request.symbol);
        let funds = self.accounts.get(account);
        let funds = funds.ok_or_else(|| Error::not_found("account", account))?;
        let price = self.prices.get(symbol);
        let price = price.ok_or_else(|| Error::not_found("price for the symbol", symbol))?;
        let position = (account.clone(), symbol.clone());
        let holding = self.holdings.get(&position).cloned().unwrap_or_default();
        turn.note(Event::Read(account, BALANCE, &funds.balance));
        turn.note(Event::Read(account, HOLDING, &holding));

        let order = Order {
            id: turn.id.clone(),
            account: account.clone(),
            symbol: symbol.clone(),
            side: request.side,
            quantity: request.quantity.clone(),
            price: price.clone(),
            cost: request.cost(price)?,
            at: turn.now,
        };
        let (balance, holding) = order.settle(&funds.balance, &holding)?;
        let ordinal = funds.orders + 1;
        turn.note(Event::Wrote(account, BALANCE, &balance));
        turn.note(Event::Wrote(account, HOLDING, &holding));

        let stored = row![
            account,
            ordinal,
            &order.id,
            symbol,
            order.side.as_str(),
            &order.quantity,
            &order.price,
            &order.cost,
            order.at,
        ];
        turn.changes.put(&ORDERS, stored);
        turn.changes.put(&HOLDINGS, row![account, symbol, &holding]);
        self.holdings.insert(position, holding);
        self.save(account, balance, ordinal, turn);
        Ok(order)
    }

    fn save(&mut self, id: &Id, balance: Decimal, orders: i64, turn: &mut Turn) {
        turn.changes.put(&ACCOUNTS, row![id, &balance, orders]);
        self.accounts.insert(id.clone(), Funds { balance, orders });
    }
}

impl NewOrder {
    /// It is rounded against the trader, or many tiny orders would make money out of nothing.
    fn cost(&self, price: &Decimal) -> Result<Decimal> {
        let rounding = match self.side {
            Side::Buy => RoundingMode::Up,
            Side::Sell => RoundingMode::Down,
        };
        let cost = self.quantity.times(price, rounding).ok_or_else(too_great)?;
        if cost.is_zero() {
            return Err(Error::invalid(format!(
                "quantity: is too small to sell at {price}: it would bring in nothing"
            )));
        }
        Ok(cost)
    }
}

impl Order {
    /// The balance and the holding after this order.
    fn settle(&self, balance: &Decimal, holding: &Decimal) -> Result<(Decimal, Decimal)> {
        let (cost, quantity) = (&self.cost, &self.quantity);
        match self.side {
            Side::Buy => {
                let left = balance.minus(cost).ok_or_else(|| {
                    let detail = format!("the order costs {cost}, and the balance is {balance}");
                    Error::new(Code::InsufficientFunds, detail)
                })?;
                Ok((left, holding.plus(quantity).ok_or_else(too_great)?))
            }
            Side::Sell => {
                let left = holding.minus(quantity).ok_or_else(|| {
                    let detail = format!("{quantity} to sell, and the account has {holding}");
                    Error::new(Code::InsufficientHolding, detail)
                })?;
                Ok((balance.plus(cost).ok_or_else(too_great)?, left))
            }
        }
    }
}

impl Side {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Buy => "buy",
            Self::Sell => "sell",
        }
    }
}

fn too_great() -> Error {
    Error::invalid(format!(
        "quantity: would make an amount of more than {DECIMAL_DIGITS} digits before the point"
    ))
}
