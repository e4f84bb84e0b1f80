//! The `fencepost` command. Each module uses only those above it.

mod location;
mod spawning;
mod sqlite;

mod settings;

mod migrate;

mod host;

mod serve;

mod data;
mod locks;

#[cfg(unix)]
mod run;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ContextValue;
use clap::{ArgMatches, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A subcommand's module declares its arguments in `command`, and gives its exit code from `run`.
fn command() -> Command {
    #[cfg(unix)]
    let on_unix = [run::command(), run::keeper::command()];
    #[cfg(not(unix))]
    let on_unix: [Command; 0] = [];
    Command::new("fencepost")
        .about("An HTTP API for stock, reservations and locks that never oversells")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand(serve::command())
        .subcommand(migrate::command())
        .subcommands(on_unix)
        .subcommand(locks::list::command())
        .subcommand(locks::unlock::command())
        .subcommands(data::commands())
        .subcommand_required(true)
        .arg_required_else_help(true)
}

async fn run(name: &str, matches: &ArgMatches) -> Result<ExitCode> {
    match name {
        "serve" => serve::run(matches).await,
        "migrate" => migrate::run(matches).await,
        #[cfg(unix)]
        "run" => run::run(matches).await,
        #[cfg(unix)]
        run::keeper::NAME => run::keeper::run().await,
        "locks" => locks::list::run(matches).await,
        "unlock" => locks::unlock::run(matches).await,
        "import" | "export" | "verify" => data::run(name, matches).await,
        _ => unreachable!("clap lets no other through"),
    }
}

fn main() -> ExitCode {
    let matches = (command().try_get_matches()).unwrap_or_else(|error| without_urls(error).exit());
    start(&matches).unwrap_or_else(|error| {
        eprintln!("fencepost: {error:#}");
        ExitCode::FAILURE
    })
}

/// clap quotes a misplaced argument, and a URL may hold a password.
fn without_urls(mut error: clap::Error) -> clap::Error {
    let quoted = error
        .context()
        .filter(|(_, value)| matches!(value, ContextValue::String(text) if text.contains("://")));
    for kind in Vec::from_iter(quoted.map(|(kind, _)| kind)) {
        error.insert(kind, ContextValue::String("[a URL]".into()));
    }
    error
}

fn start(matches: &ArgMatches) -> Result<ExitCode> {
    let (name, matches) = matches.subcommand().expect("clap requires one");
    let threads = match name {
        // A core is left for the lane, which has a thread of its own.
        "serve" => (std::thread::available_parallelism()?.get() - 1).max(1),
        _ => 1,
    };
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).enable_all().build()?;
    runtime.block_on(run(name, matches))
}
