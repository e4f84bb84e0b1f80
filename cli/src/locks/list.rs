//! `fencepost locks`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command};
use fencepost::ErrorKind;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::store::{self, Store};
use super::table;

const INSPECTS_AT_ONCE: usize = 8;

pub fn command() -> Command {
    let prefix = Arg::new("PREFIX").help("How their names start. On a Worker, one whole name");
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue);
    Command::new("locks")
        .about("Shows the locks that are in use: who holds each, since when, and how many wait")
        .after_help(store::HELP)
        .args([prefix, json.help("Prints JSON")])
        .args(store::arguments())
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let locks = Store::open(matches).await?.locks;
    let prefix = matches.get_one::<String>("PREFIX").map_or("", |it| it);
    let names = match locks.list(prefix).await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            if prefix.is_empty() {
                bail!("a Worker cannot list its locks: give a whole name, `fencepost locks NAME`");
            }
            eprintln!("A Worker cannot list its locks, so this looks only at that exact name.");
            vec![prefix.into()]
        }
        names => names?,
    };
    let inspect = async |name: String| locks.inspect(&name).await.map(|status| (name, status));
    let inspected = stream::iter(names).map(inspect).buffered(INSPECTS_AT_ONCE);
    let mut in_use: Vec<_> = inspected.try_collect().await?;
    in_use.retain(|(_, status)| !status.holders.is_empty() || status.waiting > Some(0));
    table::print(&match matches.get_flag("json") {
        true => table::json(in_use)?,
        false if in_use.is_empty() => "No such lock is in use.\n".into(),
        false => table::text(&in_use),
    })?;
    Ok(ExitCode::SUCCESS)
}
