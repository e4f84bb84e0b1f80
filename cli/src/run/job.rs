//! The holder's side of a running command: it starts the keeper, and passes renewals and signals on.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::future::pending;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use fencepost::Lease;
use tokio::time::sleep;

use super::family::{Family, Reach};
use super::link::{self, Order, Report, Sender, Start, now};
use super::signals::Signals;
use crate::locks::store;

const LONGEST_GRACE: Duration = Duration::from_secs(2);
/// However long the lease, an unlock is noticed within this time. `fencepost unlock` counts on that.
const RENEW_EVERY: Duration = Duration::from_millis(2_500);

/// Ends when the command and what it started have gone.
pub async fn run(
    command: &[OsString],
    lease: &Lease,
    length: Duration,
    signals: &mut Signals,
) -> Result<Report> {
    let grace = (length / 5).min(LONGEST_GRACE);
    let has_terminal = File::open("/dev/tty").is_ok();
    let (socket, mut keeper) =
        start_keeper(lease, has_terminal).context("cannot start a keeper")?;
    let (mut reports, mut orders) = link::split(socket)?;
    let start = Start {
        command: command.into(),
        has_terminal,
        stop_at: stop_at(lease, grace),
        grace,
    };
    orders.send(&start).await;
    let report = tokio::select! {
        // A key's signal comes before the report of what it did, and must be seen.
        biased;
        never = direct(orders, lease, grace, signals) => match never {},
        never = renew_often(lease, length) => match never {},
        report = reports.next() => report,
    };
    match report {
        Some(_) => drop(keeper.wait().await),
        None => {
            let kill_at = now().min(stop_at(lease, grace)) + grace;
            keeper.end(Reach::All, kill_at).await;
        }
    }
    report.context("the keeper process was killed, so the command was stopped")
}

/// When SIGTERM must be sent, for SIGKILL to have done its work before the lease can run out.
fn stop_at(lease: &Lease, grace: Duration) -> Duration {
    (now() + lease.remaining()).saturating_sub(grace + grace / 4)
}

/// Hangs up when the lease is lost.
async fn direct(
    mut orders: Sender,
    lease: &Lease,
    grace: Duration,
    signals: &mut Signals,
) -> Infallible {
    loop {
        let order = tokio::select! {
            _ = lease.lost() => break,
            () = sleep(grace / 4) => Order::StopAt(stop_at(lease, grace)),
            signal = signals.next() => match signal.is_typed {
                true => Order::StopAt(stop_at(lease, grace)),
                false => Order::Signal(signal.number),
            },
        };
        orders.send(&order).await;
    }
    drop(orders);
    pending().await
}

/// The client's own renewals come once in a third of the lease, and make up for any that fail here.
async fn renew_often(lease: &Lease, length: Duration) -> Infallible {
    loop {
        sleep(RENEW_EVERY).await;
        let _ = lease.extend(length).await;
    }
}

fn start_keeper(lease: &Lease, has_terminal: bool) -> io::Result<(UnixStream, Family)> {
    let (ours, theirs) = UnixStream::pair()?;
    link::send_stdin(&ours)?;
    // This path still leads to the same build after an upgrade.
    let mut keeper = Command::new(match cfg!(target_os = "linux") {
        true => "/proc/self/exe".into(),
        false => env::current_exe()?,
    });
    // Under another name, it outlives a `pkill -9 fencepost` for long enough to end the command.
    keeper.arg0("lock-keeper").arg(super::keeper::NAME);
    keeper.stdin(OwnedFd::from(theirs));
    let fence = lease.fence().expect("a store with a queue has fences");
    keeper.env("FENCEPOST_FENCE", fence.to_string());
    // A URL has its credentials before an @, or among its parameters.
    if env::var(store::VARIABLE).is_ok_and(|url| url.contains(['@', '?'])) {
        keeper.env_remove(store::VARIABLE);
    }
    Ok((ours, Family::start(&mut keeper, !has_terminal)?))
}
