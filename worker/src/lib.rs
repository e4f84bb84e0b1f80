//! The Fencepost edge API on Cloudflare Workers. It parses, calls and maps errors.

#![cfg(target_arch = "wasm32")]

mod backends;
mod caller;
mod config;
mod host;
mod http;
mod log;
mod objects;
mod peer;
mod reference;
mod routes;
mod sandboxes;
mod scope;
mod serve;
mod sweep;
mod vars;

use std::sync::Arc;

use fencepost::Runtime;
use futures_channel::oneshot;
use worker::web_sys::{Request, Response};
use worker::{Context, Env, ScheduleContext, ScheduledEvent, event};

use crate::config::Config;
use crate::host::RequestRuntime;
use crate::scope::Scope;

#[event(fetch)]
async fn fetch(request: Request, env: Env, context: Context) -> worker::Result<Response> {
    let runtime: Arc<dyn Runtime> = Arc::new(RequestRuntime::new(context));
    // When its caller hangs up, this task just stops. A spawned one goes on to commit and release.
    let (answer, answered) = oneshot::channel();
    let serving = serve::serve(request, env, runtime.clone());
    runtime.spawn(Box::pin(async { drop(answer.send(serving.await)) }));
    let reply = answered
        .await
        .map_err(|_| "the request's task was dropped")?;
    Ok(reply.into_response()?)
}

#[event(scheduled)]
async fn scheduled(_event: ScheduledEvent, env: Env, _context: ScheduleContext) {
    let runtime = fencepost::runtime::system();
    match Config::of(env) {
        Ok(config) => sweep::run(&Scope { config, runtime }).await,
        Err(error) => log::error("config", &error),
    }
}
