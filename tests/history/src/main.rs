//! Reads a recorded history as JSON from standard input, and prints whether it is linearizable.
//!
//! The models restate the API's rules for one caller at a time, and share no code with the service.

mod accounts;
mod check;
mod seats;
mod stock;

use std::io::{read_to_string, stdin};

use serde::Deserialize;

use crate::accounts::Accounts;
use crate::check::{Operation, is_linearizable};
use crate::seats::Seats;
use crate::stock::Stock;

#[derive(Deserialize)]
#[serde(tag = "model", content = "operations", rename_all = "snake_case")]
enum History {
    Accounts(Vec<Operation<accounts::Request>>),
    Seats(Vec<Operation<seats::Request>>),
    Stock(Vec<Operation<stock::Request>>),
}

fn main() -> std::io::Result<()> {
    let verdict = match serde_json::from_str(&read_to_string(stdin())?)? {
        History::Accounts(operations) => is_linearizable::<Accounts>(&operations),
        History::Seats(operations) => is_linearizable::<Seats>(&operations),
        History::Stock(operations) => is_linearizable::<Stock>(&operations),
    };
    println!("{verdict}");
    Ok(())
}
