//! Accounts that trade one asset at one price, in whole numbers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, Outcome, refusal};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Quote { price: i64 },
    Open { id: String, balance: i64 },
    Read { id: String },
    Deposit { id: String, amount: i64 },
    Withdraw { id: String, amount: i64 },
    Buy { id: String, quantity: i64 },
    Sell { id: String, quantity: i64 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Accounts {
    by_id: BTreeMap<String, Account>,
    price: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Account {
    balance: i64,
    holding: i64,
}

impl Model for Accounts {
    type Request = Request;

    fn run(&mut self, request: &Request, _answer: &Value) -> Outcome {
        let price = self.price;
        match request {
            Request::Quote { price } => {
                self.price = *price;
                Ok(json!({ "price": price.to_string() }))
            }
            Request::Open { id, balance } => {
                self.by_id.entry(id.clone()).or_default().add(*balance)
            }
            Request::Read { id } => Ok(self.account(id)?.view()),
            Request::Deposit { id, amount } => self.account(id)?.add(*amount),
            Request::Withdraw { id, amount } => self.account(id)?.add(-amount),
            Request::Buy { id, quantity } => self.account(id)?.trade(*quantity, price),
            Request::Sell { id, quantity } => self.account(id)?.trade(-quantity, price),
        }
    }
}

impl Accounts {
    fn account(&mut self, id: &str) -> Result<&mut Account, Value> {
        self.by_id.get_mut(id).ok_or(refusal("not_found"))
    }
}

impl Account {
    fn add(&mut self, amount: i64) -> Outcome {
        self.balance += amount;
        match self.balance {
            ..0 => Err(refusal("insufficient_funds")),
            _ => Ok(self.view()),
        }
    }

    fn trade(&mut self, bought: i64, price: i64) -> Outcome {
        self.add(-bought * price)?;
        self.holding += bought;
        match self.holding {
            ..0 => Err(refusal("insufficient_holding")),
            _ => Ok(json!({ "cost": (bought.abs() * price).to_string() })),
        }
    }

    fn view(&self) -> Value {
        let holding = (self.holding > 0).then(|| json!({ "quantity": self.holding.to_string() }));
        json!({ "balance": self.balance.to_string(), "holdings": Vec::from_iter(holding) })
    }
}
