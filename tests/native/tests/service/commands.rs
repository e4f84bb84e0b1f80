//! Commands, made from JSON as a request's would be.

use fencepost_service::{Command, Id, Time};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

#[track_caller]
pub fn parse<T: DeserializeOwned>(json: Json) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}

pub fn id(text: &str) -> Id {
    Id::parse("id", text).unwrap()
}

pub fn id_of(reply: &Json) -> Id {
    id(reply["id"].as_str().unwrap())
}

pub fn set(sku: &str, quantity: i64) -> Command {
    Command::set_stock(id(sku), parse(json!({"quantity": quantity})))
}

pub fn increase(sku: &str, quantity: i64) -> Command {
    Command::increase_stock(id(sku), parse(json!({"quantity": quantity})))
}

pub fn decrease(sku: &str, quantity: i64) -> Command {
    Command::decrease_stock(id(sku), parse(json!({"quantity": quantity})))
}

pub fn import(items: impl IntoIterator<Item = Json>) -> Command {
    Command::import_stock(parse(json!({"items": Json::from_iter(items)})))
}

pub fn lines(lines: &[(&str, i64)]) -> Json {
    let line = |(sku, quantity): &(&str, i64)| json!({"sku": sku, "quantity": quantity});
    Json::from_iter(lines.iter().map(line))
}

/// A hold of an hour.
pub fn hold(cart: &[(&str, i64)]) -> Command {
    let request = json!({"lines": lines(cart), "ttl_seconds": 3600, "reference": "order 7"});
    Command::create_hold(parse(request))
}

pub fn edit(hold: &Id, cart: &[(&str, i64)]) -> Command {
    Command::update_hold(hold.clone(), parse(json!({"lines": lines(cart)})))
}

pub fn extend(hold: &Id, seconds: i64) -> Command {
    Command::update_hold(hold.clone(), parse(json!({"ttl_seconds": seconds})))
}

pub fn confirm(hold: Id) -> Command {
    Command::confirm_hold(hold, Default::default())
}

pub fn confirm_if_available(hold: &Id) -> Command {
    Command::confirm_hold(hold.clone(), parse(json!({"if_available": true})))
}

/// An hour of the first days of 2030.
pub fn hour(hour: i64) -> Time {
    Time::from_ms(1_893_456_000_000 + hour * 3_600_000)
}

pub fn book(resource: &str, start: i64, end: i64) -> Command {
    book_with(resource, start, end, json!({}))
}

pub fn book_with(resource: &str, start: i64, end: i64, mut request: Json) -> Command {
    request["resource"] = json!(resource);
    (request["start"], request["end"]) = (json!(hour(start)), json!(hour(end)));
    if request["customer"].is_null() {
        request["customer"] = json!("ann");
    }
    Command::create_reservation(parse(request))
}

pub fn declare(resource: &str, capacity: i64, buffer_minutes: i64) -> Command {
    let request = json!({"capacity": capacity, "buffer_minutes": buffer_minutes});
    Command::set_resource(id(resource), parse(request))
}

pub fn erase(customer: &str) -> Command {
    Command::erase_customer(parse(json!({"customer": customer})))
}

pub fn shift(reservation: &Id, resource: &str, start: i64, end: i64) -> Command {
    let to = json!({"resource": resource, "start": hour(start), "end": hour(end)});
    Command::move_reservation(reservation.clone(), parse(to))
}

pub fn open(account: &str, balance: &str) -> Command {
    Command::create_account(parse(json!({"id": account, "balance": balance})))
}

pub fn quote(symbol: &str, price: &str) -> Command {
    Command::set_price(id(symbol), parse(json!({"price": price})))
}

pub fn order(account: &str, side: &str, quantity: &str, symbol: &str) -> Command {
    let order = json!({"account": account, "symbol": symbol, "side": side, "quantity": quantity});
    Command::place_order(parse(order))
}

pub fn deposit(account: &str, amount: &str) -> Command {
    Command::deposit(id(account), parse(json!({"amount": amount})))
}

pub fn withdraw(account: &str, amount: &str) -> Command {
    Command::withdraw(id(account), parse(json!({"amount": amount})))
}

pub fn transaction(steps: impl IntoIterator<Item = Command>) -> Command {
    Command::transaction(steps.into_iter().collect())
}
