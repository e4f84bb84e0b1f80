//! Fingerprints, which tell a repeat of a write from another request under the same key.
//!
//! They are stored, and a retry may reach another release than its first send did. So the text
//! that is hashed is declared here, and must never change for a request that could be sent before:
//!
//! - It is JSON without spaces, and with the members of each object sorted.
//! - Its tags are the literals below, whatever the Rust types are called.
//! - A body has its fields under their names in the API. One that was not given is left out, so a
//!   new optional field changes nothing. Only the fields listed below are written as null instead.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::orders::OrderCommand;
use super::reservations::{Alteration, ReservationCommand};
use super::stock::StockCommand;
use super::stock::api::ImportStock;
use super::{Command, Ending, Operation, Steps};
use crate::value::Count;

/// Several times the longest valid item. A longer one is hashed as text, since a tree of JSON can
/// take a hundred times the memory.
const LONGEST_PARSED_ITEM: usize = 16 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    digest: String,
    /// Release 0.1 stored the digest of an import's items as they were written, with `5.0` for `5`.
    as_written: Option<String>,
}

impl Fingerprint {
    pub fn of(command: &Command) -> Self {
        let as_written = match &command.0 {
            Steps::One(Operation::Inventory(StockCommand::Import(request))) => {
                Some(crate::value::digest(&import(request, |_| {})))
            }
            _ => None,
        };
        let digest = crate::value::digest(&text(command));
        Self { digest, as_written }
    }

    /// What is stored.
    pub fn as_str(&self) -> &str {
        &self.digest
    }

    pub fn matches(&self, stored: &str) -> bool {
        self.digest == stored || self.as_written.as_deref() == Some(stored)
    }
}

fn text(command: &Command) -> String {
    match &command.0 {
        Steps::One(one) => operation(one),
        Steps::Transaction(steps) => {
            let steps = Vec::from_iter(steps.iter().map(operation));
            format!(r#"{{"Transaction":[{}]}}"#, steps.join(","))
        }
    }
}

fn operation(operation: &Operation) -> String {
    sorted(match operation {
        Operation::Inventory(command) => {
            let command = match command {
                StockCommand::Set(sku, request) => {
                    json!({"Set": [sku, body(request, &["if_version", "reference"])]})
                }
                StockCommand::Increase(sku, request) => {
                    json!({"Increase": [sku, body(request, &["reference"])]})
                }
                StockCommand::Decrease(sku, request) => {
                    json!({"Decrease": [sku, body(request, &["reference"])]})
                }
                StockCommand::Delete(sku) => json!({"Delete": sku}),
                StockCommand::Import(request) => return import(request, normalise_item),
                StockCommand::Hold(request) => {
                    let mut hold = body(request, &["reference", "ttl_seconds"]);
                    hold["lines"] = request.lines.iter().map(|line| body(line, &[])).collect();
                    json!({"Hold": hold})
                }
                StockCommand::Update(hold, request) => {
                    json!({"Update": [hold, body(request, &[])]})
                }
                StockCommand::ConfirmIfAvailable(hold) => json!({"ConfirmIfAvailable": hold}),
                StockCommand::End { hold, ending } => {
                    json!({"End": {"hold": hold, "ending": tag(*ending), "skus": []}})
                }
                StockCommand::Expire(skus) => json!({"Expire": skus}),
            };
            json!({"Inventory": command})
        }
        Operation::Calendar(command) => json!({"Calendar": calendar(command)}),
        Operation::Brokerage(command) => json!({"Brokerage": brokerage(command)}),
    })
}

fn calendar(command: &ReservationCommand) -> Value {
    match command {
        ReservationCommand::Create(request) => {
            json!({"Create": body(request, &["metadata", "ttl_seconds"])})
        }
        ReservationCommand::Alter { id, alteration } => {
            let alteration = match alteration {
                Alteration::End(ending) => json!({"End": tag(*ending)}),
                Alteration::Move(to) => json!({"Move": body(to, &["end", "resource", "start"])}),
                Alteration::ConfirmIfAvailable => json!("ConfirmIfAvailable"),
                Alteration::Update(request) => json!({"Update": body(request, &[])}),
                Alteration::Erase => json!("Erase"),
            };
            json!({"Alter": {"id": id, "alteration": alteration, "found": null}})
        }
        ReservationCommand::Declare(id, request) => json!({"Declare": [id, body(request, &[])]}),
        ReservationCommand::Erasure { customer, .. } => json!({"Erasure": customer}),
    }
}

fn brokerage(command: &OrderCommand) -> Value {
    match command {
        OrderCommand::Open(request) => json!({"Open": body(request, &[])}),
        OrderCommand::Deposit(id, request) => json!({"Deposit": [id, body(request, &[])]}),
        OrderCommand::Withdraw(id, request) => json!({"Withdraw": [id, body(request, &[])]}),
        OrderCommand::Quote(symbol, request) => json!({"Quote": [symbol, body(request, &[])]}),
        OrderCommand::Place(request) => json!({"Place": body(request, &[])}),
    }
}

fn tag(ending: Ending) -> &'static str {
    match ending {
        Ending::Confirm => "Confirm",
        Ending::Cancel => "Cancel",
        Ending::Expire => "Expire",
    }
}

/// The fields of `request` that were given, and those of `nulls` in any case.
fn body(request: &impl Serialize, nulls: &[&str]) -> Value {
    let mut body = json!(request);
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|name, value| !value.is_null() || nulls.contains(&name.as_str()));
    }
    body
}

/// An import's items count with all that they hold, since the invalid ones are answered too. They
/// are parsed one at a time, to keep the memory near the size of the body.
fn import(request: &ImportStock, adjust: fn(&mut Map<String, Value>)) -> String {
    let ImportStock { items } = request;
    let mut text = String::from(r#"{"Inventory":{"Import":{"items":["#);
    for (place, entry) in items.iter().enumerate() {
        text += if place == 0 { "" } else { "," };
        let sent = Some(entry.sent()).filter(|sent| sent.len() <= LONGEST_PARSED_ITEM);
        match sent.and_then(|sent| serde_json::from_str(sent).ok()) {
            Some(mut item) => {
                adjust(&mut item);
                text += &sorted(item.into());
            }
            None => text += &crate::value::digest(entry.sent()),
        }
    }
    text + "]}}}"
}

/// Leaves out what was not given, and writes each number in one way.
fn normalise_item(item: &mut Map<String, Value>) {
    item.retain(|_, value| !crate::value::is_blank(value));
    for name in ["quantity", "if_version"] {
        if let Some(Ok(count)) = item.get(name).map(Count::deserialize) {
            item[name] = count.get().into();
        }
    }
}

fn sorted(mut json: Value) -> String {
    json.sort_all_objects();
    json.to_string()
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::value::Id;

    fn parse<T: DeserializeOwned>(json: &str) -> T {
        crate::value::read_json("the body", json).unwrap()
    }

    fn import_of(first: &str) -> Command {
        let invalid = r#"{"sku":"b","quantity":-1,"x":[{"z":1,"y":null}]}"#;
        Command::import_stock(parse(&format!(r#"{{"items":[{first},{invalid}]}}"#)))
    }

    /// Each digest is what release 0.1 stored for the request.
    #[test]
    #[rustfmt::skip]
    fn every_write_keeps_its_released_fingerprint() {
        let (id, one) = (Id::trusted, r#"{"quantity":1}"#);
        let slot = r#""customer":"ann","start":"2030-01-01T09:00Z","end":"2030-01-01T10:00Z""#;
        let book = |rest| Command::create_reservation(parse(&format!("{{{slot},{rest}}}")));
        for (stored, command) in [
            ("ugTc5JEQHwSupKxE8SrN0sfJ", Command::set_stock(id("tea"), parse(r#"{"quantity":50}"#))),
            ("D2xurk6BzMCaMhSPbNr_vESl", Command::set_stock(id("tea"), parse(r#"{"quantity":50,"if_version":1,"reference":"é"}"#))),
            ("SNyXbIZ9bjyBok31h7NN4w0e", Command::increase_stock(id("tea"), parse(one))),
            ("ivBEYM0R4QDdkhJnQl7Pb7aG", Command::decrease_stock(id("tea"), parse(one))),
            ("KwG39Nidd26nZmi0RMsfXP7y", import_of(r#"{"sku":"a","quantity":5}"#)),
            ("BSHOGQQgIIk550CSbkkVnmvC", Command::create_hold(parse(r#"{"lines":[{"sku":"tea","quantity":1}]}"#))),
            ("6L-pu6liX8F9vZQ69djAQi0a", Command::confirm_hold(id("h"), parse(r#"{"if_available":false}"#))),
            ("Qnx469McnABwd3nFJcV2bS5Q", Command::cancel_hold(id("h"))),
            ("SmZColqDDZ4WhoU2GJWQBk1O", book(r#""resource":"sofa""#)),
            ("AkhzXhTOApD6H5Lb4FZwzhiy", book(r#""resource":"bed","ttl_seconds":9,"metadata":{"b":null,"a":[1.50,"\u00e9"]}"#)),
            ("RIiUN96_bveobbtEMZ9XgjMm", Command::confirm_reservation(id("r"))),
            ("qP3SD_BSyXV4T9KYySq9Wv-s", Command::move_reservation(id("r"), parse(r#"{"end":"2030-01-01T20:00+09:00"}"#))),
            ("N3AVooCBJwxBIqMZsxxzNCHl", Command::cancel_reservation(id("r"))),
            ("HmtFWppQ2J0NCtR4NYzK7QGN", Command::create_account(parse(r#"{"id":"ann","balance":10.50}"#))),
            ("2nRtOrxmByjbxAO4pYRH8_cd", Command::set_price(id("gold"), parse(r#"{"price":"0.5"}"#))),
            ("K7vbuADLGz0do1Q9T6OR8wn1", Command::place_order(parse(r#"{"account":"ann","symbol":"gold","side":"buy","quantity":1}"#))),
        ] {
            assert_eq!(Fingerprint::of(&command).as_str(), stored, "{}", text(&command));
        }
    }

    #[test]
    fn an_import_matches_its_plain_form_and_what_the_release_stored_for_it() {
        let loose = Fingerprint::of(&import_of(r#"{"sku":"a","quantity":5.0,"reference":null}"#));
        assert_eq!(loose.as_str(), "KwG39Nidd26nZmi0RMsfXP7y");
        assert!(loose.matches("D_ww0Z9VNyYhZ2g1M7GcP-t1"));
        let other = Fingerprint::of(&import_of(r#"{"sku":"a","quantity":6}"#));
        assert!(!loose.matches(other.as_str()));
    }

    #[test]
    fn a_new_optional_field_counts_only_when_it_is_given() {
        let later = |seats: Option<u8>| body(&json!({"old": null, "seats": seats}), &["old"]);
        assert_eq!(later(None), json!({"old": null}));
        assert_eq!(later(Some(2)), json!({"old": null, "seats": 2}));
    }
}
