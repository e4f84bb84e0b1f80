//! `fencepost unlock`.
//!
//! It steals the lock, so the holders learn `lost` at their next renewal and the next fence is
//! greater than theirs. A holder that hangs may still be at work, so it then keeps the lock until
//! they have had that renewal and stopped, and only then lets the queue move on.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgMatches, Command};
use fencepost::redis::Redis;
use fencepost::store::SingleKey;
use fencepost::{ErrorKind, Locks, Options};
use tokio::time::sleep;

use super::store::{self, Store};
use super::table::{self, duration, printable};

/// The longest that holders are given to stop. A client with the default lease renews within 3.4 s,
/// and `fencepost run` has ended its command within 4.5 s, whatever its lease.
const NOTICE_MS: u64 = 5_000;

pub fn command() -> Command {
    Command::new("unlock")
        .about("Ends the leases of a lock's holders, and within 5 s lets the next waiter in")
        .after_help(store::HELP)
        .arg(Arg::new("NAME").required(true).help("The lock's name"))
        .args(store::arguments())
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let Store { locks, redis } = Store::open(matches).await?;
    let name = matches.get_one::<String>("NAME").expect("it is required");
    let holders = locks.inspect(name).await?.holders;
    if holders.is_empty() {
        if let Some(redis) = redis {
            refuse_single_key(redis, name).await?;
        }
        table::print(&format!("Nobody holds \"{}\".\n", printable(name)))?;
        return Ok(ExitCode::SUCCESS);
    }
    let theft = Options::new().steal(true).wait(Duration::ZERO);
    let guard = (locks.labelled("fencepost unlock").acquire(name, theft)).await?;
    let mut notice_ms = 0;
    for holder in holders {
        let label = printable(holder.label.as_deref().unwrap_or("a holder with no label"));
        let held = duration(holder.held_for_ms.unwrap_or(0));
        table::print(&format!("Ended the lease of {label}, held for {held}.\n"))?;
        // It may have renewed since the inspect, when it had at least two thirds of its lease left.
        let lease_ms = holder.expires_in_ms.map_or(u64::MAX, |ms| ms + ms / 2);
        notice_ms = notice_ms.max(lease_ms.min(NOTICE_MS));
    }
    sleep(Duration::from_millis(notice_ms)).await;
    match guard.release().await {
        // Another operator has unlocked it too.
        Err(error) if error.kind() == ErrorKind::Lost => {}
        released => released.context("the holders are out, and the lock frees itself in 10 s")?,
    }
    table::print(&format!("Unlocked \"{}\".\n", printable(name)))?;
    Ok(ExitCode::SUCCESS)
}

/// The protocols without a queue cannot be stolen from, and their key looks like any other data.
async fn refuse_single_key(redis: Redis, name: &str) -> Result<()> {
    let status = match Locks::new(SingleKey::spin(redis)).inspect(name).await {
        // They cannot have this name.
        Err(error) if error.kind() == ErrorKind::Invalid => return Ok(()),
        status => status?,
    };
    if let Some(ms) = status.holders.first().and_then(|it| it.expires_in_ms) {
        bail!(
            "\"{}\" has no holder in a queue, but is a Redis key that expires in {}. If it is a lock \
             under spin, pubsub or Redlock, it cannot be unlocked: stop its holder, and let it expire",
            printable(name),
            duration(ms)
        );
    }
    Ok(())
}
