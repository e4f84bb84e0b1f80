//! Fencepost's API on Cloudflare Workers: bindings, sockets, Durable Objects and the cron trigger.
//!
//! Each module below uses only those above it.

#![cfg(target_arch = "wasm32")]

mod js;

mod request;
mod response;
mod socket;

mod bindings;

mod objects;

mod host;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use fencepost_api::{Api, Connection, problem};
use fencepost_service::Result;
use futures_channel::oneshot;
use worker::web_sys::{Request, Response};
use worker::{Context, Env, ScheduleContext, ScheduledEvent, event};

use crate::request::Invocation;

thread_local! {
    static LAST_READ: RefCell<Option<(Env, Rc<Result<Api>>)>> = const { RefCell::new(None) };
}

/// The host may keep an isolate when only its bindings change. It then passes a new `env`.
fn api(env: Env) -> Rc<Result<Api>> {
    LAST_READ.with_borrow_mut(|last| {
        last.take_if(|(known, _)| **known != *env);
        let (_, api) = last.get_or_insert_with(|| (env.clone(), Rc::new(host::api(&env))));
        api.clone()
    })
}

#[event(fetch)]
async fn fetch(request: Request, env: Env, context: Context) -> worker::Result<Response> {
    let (api, invocation) = (api(env), Arc::new(Invocation::new(request, context)));
    let (runtime, (answer, answered)) = (invocation.runtime(), oneshot::channel());
    // When its caller hangs up, this task just stops. A spawned one goes on to commit and release.
    runtime.spawn(Box::pin(async move {
        let runtime = invocation.runtime();
        let response = match (&*api, invocation.request()) {
            (Ok(api), Ok(request)) => api.serve(request, invocation).await,
            (Err(error), _) => problem(error.clone()),
            (_, Err(error)) => problem(error),
        };
        drop(answer.send(response::to_js(response, runtime)));
    }));
    Ok(answered.await.or(Err("the request's task was dropped"))??)
}

#[event(scheduled)]
async fn scheduled(_event: ScheduledEvent, env: Env, _context: ScheduleContext) {
    if let Ok(api) = &*api(env) {
        api.sweep(fencepost::runtime::system()).await;
    }
}
