//! One account that trades one asset at one price, in whole numbers.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::check::{Model, refusal};

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Open { balance: i64 },
    Quote { price: i64 },
    Read,
    Buy { quantity: i64 },
    Sell { quantity: i64 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Account {
    balance: i64,
    holding: i64,
    price: i64,
}

impl Model for Account {
    type Request = Request;

    fn run(&mut self, request: &Request, _new_id: &str) -> Value {
        match *request {
            Request::Open { balance } => {
                self.balance = balance;
                self.view()
            }
            Request::Quote { price } => {
                self.price = price;
                json!({ "price": price.to_string() })
            }
            Request::Read => self.view(),
            Request::Buy { quantity } if quantity * self.price > self.balance => {
                refusal("insufficient_funds")
            }
            Request::Sell { quantity } if quantity > self.holding => {
                refusal("insufficient_holding")
            }
            Request::Buy { quantity } => self.trade(quantity),
            Request::Sell { quantity } => self.trade(-quantity),
        }
    }
}

impl Account {
    fn trade(&mut self, bought: i64) -> Value {
        self.balance -= bought * self.price;
        self.holding += bought;
        json!({ "cost": (bought.abs() * self.price).to_string() })
    }

    fn view(&self) -> Value {
        let holding = (self.holding > 0).then(|| json!({ "quantity": self.holding.to_string() }));
        json!({ "balance": self.balance.to_string(), "holdings": Vec::from_iter(holding) })
    }
}
