//! The `fencepost` command. Each module uses only those above it.

mod location;
mod sqlite;

mod migrate;
mod settings;

mod host;

mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command};

use self::location::Location;
use self::settings::Settings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn command() -> Command {
    let serve = Command::new("serve")
        .about("Runs the HTTP API, and its reference at /docs")
        .after_help("A flag overrides its variable. Other users can see flags, so give secrets as variables.")
        .args(settings::arguments());
    let database = Arg::new("DATABASE")
        .help("postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql://, or a SQLite file")
        .env("DATABASE")
        .hide_env_values(true)
        .required(true);
    let migrate = Command::new("migrate")
        .about("Brings a database's tables up to date. Running it again changes nothing")
        .arg(database);
    Command::new("fencepost")
        .about("An HTTP API for stock, reservations and locks that never oversells")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands([serve, migrate])
        .subcommand_required(true)
        .arg_required_else_help(true)
}

fn main() -> ExitCode {
    match start(command().get_matches()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fencepost: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start(matches: ArgMatches) -> Result<()> {
    // A core is left for the lane, which has a thread of its own.
    let threads = (std::thread::available_parallelism()?.get() - 1).max(1);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).enable_all().build()?;
    runtime.block_on(run(matches))
}

async fn run(matches: ArgMatches) -> Result<()> {
    let (name, matches) = matches.subcommand().expect("clap requires one");
    let settings = Settings::read(matches);
    if name == "serve" {
        return serve::run(settings).await;
    }
    let location = Location::parse(settings.get("DATABASE").unwrap_or_default())?;
    match migrate::run(&location).await?.as_slice() {
        [] => println!("Already up to date."),
        applied => println!("Applied {}.", applied.join(", ")),
    }
    Ok(())
}
