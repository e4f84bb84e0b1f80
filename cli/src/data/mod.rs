//! `import`, `export` and `verify`, which call a deployment on either host.

mod client;
mod spreadsheet;
mod times;

mod export;
mod import;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};

pub fn commands() -> [Command; 3] {
    [import::command(), export::command(), verify::command()]
        .map(|command| command.arg(client::argument()).after_help(client::HELP))
}

pub async fn run(name: &str, matches: &ArgMatches) -> Result<ExitCode> {
    match name {
        "import" => import::run(matches).await,
        "export" => export::run(matches).await,
        _ => Ok(verify::run(matches).await),
    }
}
