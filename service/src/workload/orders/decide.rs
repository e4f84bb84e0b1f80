//! Decisions about accounts.

use bigdecimal::RoundingMode;

use super::api::{Account, AdjustBalance, EntryReason, Holding, NewAccount};
use super::api::{NewOrder, Order, Price, SetPrice, Side};
use super::tables::{ACCOUNTS, ENTRIES, HOLDINGS, ORDERS, PRICES};
use super::{Brokerage, Funds};
use crate::limits::{self, DECIMAL_DIGITS};
use crate::observer::Event;
use crate::sql::row;
use crate::value::{Code, Decimal, Error, Id, Result, name};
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
        let funds = Funds {
            balance: balance.clone(),
            ordinal: 0,
        };
        let entry = (EntryReason::Open, balance.to_string(), &None);
        Ok(self.enter(&id, funds, entry, turn))
    }

    pub(super) fn deposit(
        &mut self,
        id: &Id,
        AdjustBalance { amount, reference }: &AdjustBalance,
        turn: &mut Turn,
    ) -> Result<Account> {
        let funds = self.funds(id, turn)?;
        let balance = funds.balance.plus(amount);
        let funds = funds.then(balance.ok_or_else(|| too_great("amount"))?);
        turn.note(Event::Wrote(id, BALANCE, &funds.balance));
        let entry = (EntryReason::Deposit, amount.to_string(), reference);
        Ok(self.enter(id, funds, entry, turn))
    }

    pub(super) fn withdraw(
        &mut self,
        id: &Id,
        AdjustBalance { amount, reference }: &AdjustBalance,
        turn: &mut Turn,
    ) -> Result<Account> {
        let funds = self.funds(id, turn)?;
        let funds = funds.then(funds.balance.minus(amount).ok_or_else(|| {
            let detail = format!("{amount} to withdraw, and the balance is {}", funds.balance);
            Error::new(Code::InsufficientFunds, detail)
        })?);
        turn.note(Event::Wrote(id, BALANCE, &funds.balance));
        let entry = (EntryReason::Withdraw, format!("-{amount}"), reference);
        Ok(self.enter(id, funds, entry, turn))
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
        let funds = self.funds(account, turn)?;
        let price = self.prices.get(symbol);
        let price = price.ok_or_else(|| Error::not_found("price for the symbol", symbol))?;
        let position = (account.clone(), symbol.clone());
        let holding = self.holdings.get(&position).cloned().unwrap_or_default();
        turn.note(Event::Read(account, HOLDING, &holding));
        let is_new = holding.is_zero() && matches!(request.side, Side::Buy);
        if is_new && self.holdings_of(account).count() >= limits::HOLDINGS {
            return Err(Error::invalid(format!(
                "symbol: an account can hold at most {} symbols",
                limits::HOLDINGS
            )));
        }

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
        turn.note(Event::Wrote(account, BALANCE, &balance));
        turn.note(Event::Wrote(account, HOLDING, &holding));

        let funds = funds.then(balance);
        let stored = row![
            account,
            funds.ordinal,
            &order.id,
            symbol,
            name(order.side),
            &order.quantity,
            &order.price,
            &order.cost,
            order.at,
        ];
        turn.changes.put(&ORDERS, stored);
        turn.announce("order.created", &order);
        if holding.is_zero() {
            turn.changes.delete(&HOLDINGS, row![account, symbol]);
            self.holdings.remove(position);
        } else {
            turn.changes.put(&HOLDINGS, row![account, symbol, &holding]);
            self.holdings.insert(position, holding);
        }
        self.save(account, funds, turn);
        Ok(order)
    }

    fn funds(&self, id: &Id, turn: &Turn) -> Result<&Funds> {
        let funds = self.accounts.get(id);
        let funds = funds.ok_or_else(|| Error::not_found("account", id))?;
        turn.note(Event::Read(id, BALANCE, &funds.balance));
        Ok(funds)
    }

    /// Saves `funds`, with the entry that led to them: its reason, its delta and its reference.
    fn enter(
        &mut self,
        id: &Id,
        funds: Funds,
        (reason, delta, reference): (EntryReason, String, &Option<Id>),
        turn: &mut Turn,
    ) -> Account {
        let (reason, reference) = (name(reason), reference.as_ref());
        let entry = row![
            id,
            funds.ordinal,
            turn.id,
            delta,
            reason,
            reference,
            turn.now
        ];
        turn.changes.put(&ENTRIES, entry);
        self.save(id, funds, turn)
    }

    fn holdings_of(&self, id: &Id) -> impl Iterator<Item = (&(Id, Id), &Decimal)> {
        let later = self.holdings.range((id.clone(), Id::trusted(""))..);
        later.take_while(move |((account, _), _)| account == id)
    }

    fn save(&mut self, id: &Id, funds: Funds, turn: &mut Turn) -> Account {
        let holdings = self.holdings_of(id).map(|((_, symbol), quantity)| Holding {
            symbol: symbol.clone(),
            quantity: quantity.clone(),
        });
        let account = Account {
            id: id.clone(),
            balance: funds.balance.clone(),
            holdings: holdings.collect(),
        };
        (turn.changes).put(&ACCOUNTS, row![id, &funds.balance, funds.ordinal]);
        turn.announce("account.changed", &account);
        self.accounts.insert(id.clone(), funds);
        account
    }
}

impl Funds {
    /// After one more order or entry.
    fn then(&self, balance: Decimal) -> Self {
        let ordinal = self.ordinal + 1;
        Self { balance, ordinal }
    }
}

impl NewOrder {
    /// It is rounded against the trader, or many tiny orders would make money out of nothing.
    fn cost(&self, price: &Decimal) -> Result<Decimal> {
        let rounding = match self.side {
            Side::Buy => RoundingMode::Up,
            Side::Sell => RoundingMode::Down,
        };
        let cost = self
            .quantity
            .times(price, rounding)
            .ok_or_else(|| too_great("quantity"))?;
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
                Ok((
                    left,
                    holding
                        .plus(quantity)
                        .ok_or_else(|| too_great("quantity"))?,
                ))
            }
            Side::Sell => {
                let left = holding.minus(quantity).ok_or_else(|| {
                    let detail = format!("{quantity} to sell, and the account has {holding}");
                    Error::new(Code::InsufficientHolding, detail)
                })?;
                Ok((
                    balance.plus(cost).ok_or_else(|| too_great("quantity"))?,
                    left,
                ))
            }
        }
    }
}

fn too_great(field: &str) -> Error {
    Error::invalid(format!(
        "{field}: would make an amount of more than {DECIMAL_DIGITS} digits before the point"
    ))
}
