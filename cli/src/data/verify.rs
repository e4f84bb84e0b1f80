//! `fencepost verify`: reads a whole audit.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};
use serde::Deserialize;
use serde_json::Value;

use super::client::Client;

/// Not 1, so that a script can tell an outage from damage.
const COULD_NOT_CHECK: u8 = 2;

#[derive(Deserialize)]
struct Discrepancy {
    kind: String,
    id: String,
    hold: Option<String>,
    stored: Value,
    computed: Value,
}

pub fn command() -> Command {
    Command::new("verify").about(
        "Checks stock against its ledger and holds, and accounts against their entries. Exits with \
         1 if any differ, and 2 if it cannot tell",
    )
}

pub async fn run(matches: &ArgMatches) -> ExitCode {
    match report(matches).await {
        Ok(0) => {
            println!("Stock, holds and accounts agree with their records.");
            ExitCode::SUCCESS
        }
        Ok(count) => {
            eprintln!("fencepost: discrepancies found: {count}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("fencepost: the check did not finish: {error:#}");
            COULD_NOT_CHECK.into()
        }
    }
}

/// Prints each discrepancy, and counts them.
async fn report(matches: &ArgMatches) -> Result<usize> {
    let client = Client::new(matches)?;
    let (mut pages, mut count) = (client.list("/v1/audit", &[]), 0);
    while let Some(page) = pages.next::<Discrepancy>().await? {
        for discrepancy in page {
            writeln!(std::io::stdout(), "{}", discrepancy.describe())?;
            count += 1;
        }
    }
    Ok(count)
}

impl Discrepancy {
    fn describe(&self) -> String {
        let [stored, computed] = [&self.stored, &self.computed].map(|figure| match figure {
            Value::Null => "missing or unreadable".into(),
            Value::String(amount) => amount.clone(),
            units => units.to_string(),
        });
        let (id, hold) = (&self.id, self.hold.as_deref().unwrap_or_default());
        match &*self.kind {
            "on_hand" => {
                format!("SKU {id:?}: on_hand is {stored}; the sum of its movements is {computed}")
            }
            "held" => format!("SKU {id:?}: held is {stored}; the sum of its holds is {computed}"),
            "hold" => format!("SKU {id:?}: hold {hold} has {computed}; {stored} are set aside"),
            "balance" => {
                format!("account {id:?}: balance is {stored}; the sum of its entries is {computed}")
            }
            kind => format!("{kind} {id:?}: stored as {stored}; computed as {computed}"),
        }
    }
}
