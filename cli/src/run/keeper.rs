//! The keeper: the command's parent, which knows of no store, only when to stop.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Command;
use fencepost::runtime::first;
use rustix::process::setpgid;
use tokio::time::sleep;

use super::family::{Family, Reach};
use super::link::{self, Order, Receiver, Report, Start, now};
use super::signals::{ENDING, Signals};

pub const NAME: &str = "keep";
/// How long what the command leaves behind may take to end by itself, as a `tee` of its output does.
const LINGER: Duration = Duration::from_secs(1);

pub fn command() -> Command {
    Command::new(NAME).hide(true)
}

pub async fn run() -> Result<ExitCode> {
    const MISUSE: &str = "this is only for `fencepost run` to start";
    // A service manager signals every process, and this one must outlast the command.
    let _signals = Signals::listen()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdin = link::receive_stdin(&socket).context(MISUSE)?;
    let (mut orders, mut reports) = link::split(socket)?;
    let start: Start = orders.next().await.context(MISUSE)?;
    let report = if now() >= start.stop_at {
        Report::Stopped
    } else {
        // At a terminal the command stays in its caller's process group, as under flock. So it can
        // read the keyboard, also within a pipeline, and Ctrl-C and Ctrl-Z reach it.
        let family = Family::start(
            (process::Command::new(&start.command[0]).args(&start.command[1..])).stdin(stdin),
            !start.has_terminal,
        );
        // The keeper itself must not be stopped or killed with that group.
        let _ = setpgid(None, None);
        match family {
            Ok(family) => keep(family, orders, &start).await,
            Err(error) => Report::NotStarted {
                cause: error.to_string(),
                is_missing: error.kind() == io::ErrorKind::NotFound,
            },
        }
    };
    reports.send(&report).await;
    Ok(ExitCode::SUCCESS)
}

async fn keep(mut family: Family, mut orders: Receiver, start: &Start) -> Report {
    let (mut stop_at, mut was_told_to_end) = (start.stop_at, false);
    let status = loop {
        tokio::select! {
            biased;
            status = family.wait() => break status,
            order = orders.next() => match order {
                Some(Order::StopAt(time)) => stop_at = stop_at.max(time),
                Some(Order::Signal(number)) => {
                    let is_ending = ENDING.contains(&number);
                    was_told_to_end |= is_ending;
                    family.pass_on(number, is_ending);
                }
                None => return stop(family, stop_at.min(now()) + start.grace).await,
            },
            () = sleep(stop_at.saturating_sub(now())) => {
                return stop(family, stop_at + start.grace).await;
            }
        }
    };
    // A command that ran its course may have started a daemon on purpose, as a deploy does.
    let reach = match was_told_to_end || status.signaled() {
        true => Reach::All,
        false => Reach::AllButDaemons,
    };
    let term_at = stop_at.min(now() + LINGER);
    let hang_up = async { while orders.next::<Order>().await.is_some() {} };
    first(family.outwait(reach, term_at), hang_up).await;
    let leftovers = family.end(reach, term_at.min(now()) + start.grace).await;
    let status = status.as_raw();
    Report::Ended { status, leftovers }
}

async fn stop(mut family: Family, kill_at: Duration) -> Report {
    family.end(Reach::All, kill_at).await;
    Report::Stopped
}
