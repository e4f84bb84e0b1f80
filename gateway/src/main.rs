//! The `fencepost-gateway` command.

use std::process::ExitCode;
use std::{env, io};

use fencepost_gateway::{Gateway, unquote};
use tokio::net::TcpListener;

const USAGE: &str = "\
Gives any Redis the Upstash REST protocol. It takes no arguments, only these variables:

  GATEWAY_TOKEN         the bearer token that clients must send (required)
  REDIS_URL             redis://[user:password@]host[:port][/db]  [redis://127.0.0.1:6379]
  GATEWAY_LISTEN        address and port; port 0 takes a free one  [127.0.0.1:8079]
  GATEWAY_CORS_ORIGINS  comma-separated origins whose pages may call, or *  [none]";

#[tokio::main]
async fn main() -> ExitCode {
    if let Some(argument) = env::args_os().nth(1) {
        println!("{USAGE}");
        return ExitCode::from(u8::from(argument != "--help" && argument != "-h"));
    }
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("fencepost-gateway: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> io::Result<()> {
    let token = setting("GATEWAY_TOKEN", "");
    if token.is_empty() {
        return Err(io::Error::other("GATEWAY_TOKEN is not set; see --help"));
    }
    let gateway = Gateway::new(&setting("REDIS_URL", "redis://127.0.0.1:6379"), &token)?;
    let gateway = setting("GATEWAY_CORS_ORIGINS", "")
        .split(',')
        .map(unquote)
        .filter(|origin| !origin.is_empty())
        .fold(gateway, Gateway::allow_origin);

    let address = setting("GATEWAY_LISTEN", "127.0.0.1:8079");
    let listener = TcpListener::bind(&address)
        .await
        .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
    let stop = stop_signal()?;
    println!("listening on http://{}", listener.local_addr()?);
    gateway.serve(listener, stop).await
}

fn setting(name: &str, default: &str) -> String {
    unquote(env::var(name).as_deref().unwrap_or(default)).into()
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
