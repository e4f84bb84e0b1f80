//! `fencepost serve`, from its start to its orderly end.

mod clients;
mod large_replies;
mod metrics;
mod to_the_end;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{ArgMatches, Command};
use fencepost::runtime;
use fencepost_api::{Api, Vars};
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::clients::Clients;
use self::metrics::Metrics;
use crate::host::Process;
use crate::settings::{self, Settings};

/// Load balancers keep an idle connection for a minute, and fail a request if it closes sooner.
const CLIENT_TIMEOUT_MS: u64 = 65_000;
const DATABASE_CONNECTIONS: u64 = 16;
const SWEEP_EVERY: Duration = Duration::from_secs(15 * 60);
/// Lanes and pooled connections are let go after this long without use, or up to twice that.
const IDLE: Duration = Duration::from_secs(15);
/// Longer than any write may wait for its keys.
const LONGEST_STOP: Duration = Duration::from_secs(30);

pub fn command() -> Command {
    Command::new("serve")
        .about("Runs the HTTP API, and its reference at /docs")
        .after_help("A flag overrides its variable. Other users can see flags, so give secrets as variables.")
        .args(settings::arguments())
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let settings = Settings::read(matches);
    if settings.get("API_TOKEN").is_none() {
        bail!(
            "API_TOKEN is not set. Make one, and give it to your callers too:\n  \
             export API_TOKEN=$(openssl rand -hex 32)"
        );
    }
    let databases = settings.databases()?;
    let connections = settings.number("DATABASE_CONNECTIONS", 1..=1000)?;
    let lanes = settings.number("LANES", 1..=64)?.unwrap_or(1) as usize;
    let timeout_ms = settings.number("CLIENT_TIMEOUT_MS", 100..=3_600_000)?;
    let address = settings.get("LISTEN").unwrap_or("127.0.0.1:8787");
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on \"{address}\" (choose another with --listen ADDRESS:PORT)")
    })?;

    let stopping = CancellationToken::new();
    let connections = connections.unwrap_or(DATABASE_CONNECTIONS) as usize;
    let host = Arc::new(Process::open(&databases, connections, lanes, stopping.clone()).await?);
    let vars = |name: &str| match name {
        "DATABASE" => Some(databases.main.kind().name().into()),
        // Only a Worker has such a limit.
        "SUBREQUEST_LIMIT" => Some("10000000".into()),
        _ => settings.get(name).map(Into::into),
    };
    let api = Api::new(host.clone(), Vars::new(&vars));
    api.check()?;

    let clients = Arc::new(Clients {
        api,
        metrics: Metrics::new(),
        timeout: Duration::from_millis(timeout_ms.unwrap_or(CLIENT_TIMEOUT_MS)),
        tasks: TaskTracker::new(),
        stopping,
    });
    let mut signals = Signals::new()?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("listening on {url}");
    eprintln!(
        "The data is in {}, and the reference at {url}/docs",
        databases.main
    );
    tokio::spawn(sweep(clients.clone()));
    tokio::spawn(close_idle(host));
    clients.tasks.spawn(clients.clone().accept(listener));

    signals.next().await;
    clients.stopping.cancel();
    clients.tasks.close();
    tokio::select! {
        () = clients.tasks.wait() => Ok(ExitCode::SUCCESS),
        () = signals.next() => bail!("stopped by a second signal, with requests unanswered"),
        () = sleep(LONGEST_STOP) => bail!("stopped after {LONGEST_STOP:?}, with requests unanswered"),
    }
}

/// The first is at the start, or a server that is often restarted would never sweep.
async fn sweep(clients: Arc<Clients>) {
    loop {
        clients.api.sweep(runtime::system()).await;
        sleep(SWEEP_EVERY).await;
    }
}

async fn close_idle(host: Arc<Process>) {
    loop {
        let since_ms = runtime::system().now_ms();
        sleep(IDLE).await;
        host.close_idle(since_ms).await;
    }
}

/// SIGTERM and Ctrl-C.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self([terminate, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        runtime::first(terminate.recv(), interrupt.recv()).await;
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
