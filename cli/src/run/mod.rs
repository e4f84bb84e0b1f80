//! `fencepost run`: `flock` across machines.
//!
//! This process holds the lease, and may be killed or frozen at any moment. So the command's parent
//! is a second process, the *keeper*, which ends the command in time unless it keeps hearing that
//! the lease was renewed. If the keeper is killed instead, this process ends the command.

mod background;
mod family;
mod link;
mod signals;

mod job;
pub mod keeper;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fencepost::{Error, ErrorKind, Guard, Options};

use self::background::Background;
use self::link::Report;
use self::signals::Signals;
use crate::locks::store::{self, Store};

// As in sysexits.h, clap and the shell.
const INVALID: u8 = 2;
const UNAVAILABLE: u8 = 69;
const LOST: u8 = 70;
const BUSY: u8 = 75;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;

const HELP: &str = "\
The command gets FENCEPOST_FENCE. If the lock is lost, it and all that it started get SIGTERM, and
after a fifth of the lease, or at most 2 s, SIGKILL.

The exit code is the command's, or 128 plus the signal that ended it. Otherwise:
    0  --once is done already      70  the lock was lost
    2  an argument is wrong        75  the lock is busy
   69  the store failed           126  the command cannot run, and 127 if it is not found";

pub fn command() -> Command {
    let time = |name: &'static str, help: &'static str| {
        let argument = Arg::new(name).long(name).value_name("TIME");
        argument.value_parser(humantime::parse_duration).help(help)
    };
    Command::new("run")
        .about("Runs a command while it holds a lock, as flock does, but across machines")
        .after_help(format!("{HELP}\n\n{}", store::HELP))
        .args([
            Arg::new("NAME").required(true).help("The lock's name"),
            Arg::new("COMMAND")
                .required(true)
                .last(true)
                .num_args(1..)
                .value_parser(value_parser!(OsString))
                .help("A program and its arguments"),
            time(
                "wait",
                "Gives up after this long, such as 30s [default: never]",
            ),
            Arg::new("no-wait")
                .long("no-wait")
                .action(ArgAction::SetTrue)
                .conflicts_with("wait")
                .help("Gives up at once"),
            time("lease", "How long the lock outlives a machine that dies").default_value("10s"),
            time(
                "once",
                "Does nothing if a run exited with 0 within this time",
            ),
            Arg::new("label")
                .long("label")
                .value_name("TEXT")
                .help("What `fencepost locks` shows [default: the host, process and program]"),
        ])
        .args(store::arguments())
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let (mut signals, background) = (Signals::listen()?, Background::default());
    let request = Request::read(matches);
    let code = tokio::select! {
        biased;
        signal = signals.next() => SIGNALLED + signal.number as u8,
        guard = request.acquire(matches, &background) => match guard {
            Ok(Some(guard)) => request.run_under(guard, &mut signals).await,
            Ok(None) => {
                // Cron would mail it.
                if io::stderr().is_terminal() {
                    say("it is done already");
                }
                0
            }
            Err(error) => failure(&error),
        },
    };
    background.finish().await;
    signals.die_if_interrupted(code == SIGNALLED + signals::INTERRUPT as u8);
    Ok(code.into())
}

struct Request<'a> {
    name: &'a str,
    command: Vec<OsString>,
    lease: Duration,
    once: Option<Duration>,
}

impl<'a> Request<'a> {
    fn read(matches: &'a ArgMatches) -> Self {
        let command = matches.get_many("COMMAND").expect("it is required");
        Self {
            name: matches.get_one::<String>("NAME").expect("it is required"),
            command: command.cloned().collect(),
            lease: *matches.get_one("lease").expect("it has a default"),
            once: matches.get_one("once").copied(),
        }
    }

    /// `None` if the job is done already.
    async fn acquire(
        &self,
        matches: &ArgMatches,
        background: &Background,
    ) -> fencepost::Result<Option<Guard>> {
        let label = matches.get_one("label").cloned();
        let label = label.unwrap_or_else(|| self.default_label());
        let locks = Store::open(matches).await?.locks;
        let locks = locks.with_runtime(background.runtime()).labelled(&label);
        let wait = match matches.get_flag("no-wait") {
            true => Duration::ZERO,
            false => matches.get_one("wait").copied().unwrap_or(Duration::MAX),
        };
        let options = Options::new().lease(self.lease).wait(wait);
        let Some(keep) = self.once else {
            return locks.acquire(self.name, options).await.map(Some);
        };
        // Without a wait, `None` also stands for a job that another is running. And a lock that is
        // busy may only be that of another who is finding the job done.
        let busy = match locks.acquire_unless_done(self.name, keep, options).await {
            Ok(None) if wait.is_zero() => {
                let message = format!("the lock \"{}\" is busy", self.name);
                Error::new(ErrorKind::Busy, message)
            }
            Err(error) if error.kind() == ErrorKind::Busy => error,
            settled => return settled,
        };
        match locks.is_done(self.name).await? {
            true => Ok(None),
            false => Err(busy),
        }
    }

    /// It leaves out the command's arguments, which may be secret.
    fn default_label(&self) -> String {
        let system = rustix::system::uname();
        let program = Path::new(&self.command[0]).file_name().unwrap_or_default();
        let (host, program) = (system.nodename().to_string_lossy(), program.display());
        let label = format!("{host} pid {}: {program}", process::id());
        let characters = label.chars().filter(|it| !it.is_control());
        characters.take(200).collect()
    }

    /// The lock is released only when the command has gone, with all that it started.
    async fn run_under(&self, guard: Guard, signals: &mut Signals) -> u8 {
        let report = job::run(&self.command, &guard, self.lease, signals).await;
        let held = guard.check();
        let marked = match (&report, self.once) {
            (Ok(Report::Ended { status: 0, .. }), Some(keep)) => guard.mark_done(keep).await,
            _ => Ok(()),
        };
        let released = guard.release().await;
        let code = match report {
            Ok(Report::Ended { status, leftovers }) => {
                if leftovers > 0 {
                    say(format!(
                        "stopped what the command left running (processes: {leftovers})"
                    ));
                }
                let status = ExitStatus::from_raw(status);
                let signalled = || SIGNALLED + status.signal().unwrap_or(0) as u8;
                status.code().map_or_else(signalled, |code| code as u8)
            }
            Ok(Report::Stopped) => {
                let unrenewed = format!("the lease of \"{}\" was not renewed in time", self.name);
                let cause = held.err().map_or(unrenewed, |error| error.to_string());
                say(format!("{cause}; the command was stopped"));
                return LOST;
            }
            Ok(Report::NotStarted { cause, is_missing }) => {
                say(format!("cannot run {:?}: {cause}", self.command[0]));
                return if is_missing { NOT_FOUND } else { CANNOT_RUN };
            }
            Err(error) => {
                say(format!("{error:#}"));
                return LOST;
            }
        };
        match (released, marked) {
            (Err(error), _) if error.kind() == ErrorKind::Lost => {
                say(format!("the command exited with {code}, but {error}"));
                LOST
            }
            (_, Err(error)) => {
                say(format!("the job is done, but may be run again: {error}"));
                UNAVAILABLE
            }
            // If the release failed, the lease runs out by itself.
            _ => code,
        }
    }
}

/// Reports why there is no lock, and gives the exit code.
fn failure(error: &Error) -> u8 {
    say(error.to_string());
    match error.kind() {
        ErrorKind::Busy => BUSY,
        ErrorKind::Invalid => INVALID,
        _ => UNAVAILABLE,
    }
}

/// The terminal may have hung up, and that must not change the exit code.
fn say(message: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "fencepost: {}", message.as_ref());
}
