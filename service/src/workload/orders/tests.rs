use serde_json::json;

use super::*;
use crate::value::Code::{
    AlreadyExists, InsufficientFunds, InsufficientHolding, InvalidRequest, NotFound,
};
use crate::workload::fixture::{Fixture, id, parse};

fn open() -> Command {
    Command::create_account(parse(json!({"id": "ann", "balance": "10"})))
}

fn order(side: &str, quantity: &str) -> Command {
    let order = json!({"account": "ann", "symbol": "gold", "side": side, "quantity": quantity});
    Command::place_order(parse(order))
}

/// Ann has 10, and gold costs 0.5.
fn market() -> Fixture {
    let mut market = Fixture::new();
    market.ok(open());
    market.ok(Command::set_price(
        id("gold"),
        parse(json!({"price": "0.5"})),
    ));
    market
}

#[test]
fn neither_a_balance_nor_a_holding_goes_below_zero() {
    let mut market = market();
    market.ok(order("buy", "20"));
    assert_eq!(market.refused(order("buy", "1")), InsufficientFunds);
    assert_eq!(market.refused(order("sell", "21")), InsufficientHolding);
    assert_eq!(market.refused(open()), AlreadyExists);
}

#[test]
fn an_order_guards_its_account_and_not_the_price() {
    let mut market = market();
    market.ok(order("buy", "1"));
    assert_eq!(market.guarded, ["account:ann"]);
}

#[test]
fn rounding_never_favours_the_trader() {
    let mut market = market();
    assert_eq!(market.ok(order("buy", "0.00000003"))["cost"], "0.00000002");
    assert_eq!(market.refused(order("sell", "0.00000001")), InvalidRequest);
    assert_eq!(market.ok(order("sell", "0.00000003"))["cost"], "0.00000001");
}

#[test]
fn a_transfer_moves_all_of_its_amount_or_none() {
    let mut market = market();
    market.ok(order("buy", "2"));
    let transfer = |to: &str, amount: &str| {
        let amount = || parse(json!({"amount": amount}));
        let steps = [
            Command::withdraw(id("ann"), amount()),
            Command::deposit(id(to), amount()),
        ];
        Command::transaction(steps.into())
    };
    assert_eq!(market.refused(transfer("nobody", "9")), NotFound);
    assert_eq!(market.refused(transfer("ann", "9.01")), InsufficientFunds);
    let emptied =
        json!({"id": "ann", "balance": "0", "holdings": [{"symbol": "gold", "quantity": "2"}]});
    assert_eq!(market.ok(transfer("ann", "9"))["results"][0], emptied);
}

#[test]
fn a_full_account_trades_what_it_has_and_buys_nothing_new() {
    let mut market = market();
    market.ok(order("buy", "2"));
    for number in 1..crate::limits::HOLDINGS {
        let position = (id("ann"), id(&number.to_string()));
        (market.world.orders.holdings).insert(position, parse(json!("1")));
    }
    market.ok(order("buy", "1"));
    market.ok(order("sell", "3"));
    let position = (id("ann"), id("one more"));
    (market.world.orders.holdings).insert(position, parse(json!("1")));
    assert_eq!(market.refused(order("buy", "1")), InvalidRequest);
}
