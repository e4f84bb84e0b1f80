//! Small bridges to the JavaScript host.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::platform::BoxFuture;
use wasm_bindgen::prelude::*;
use worker::Context;
use worker::js_sys::futures::JsFuture;
use worker::js_sys::{self, Object, Reflect};
use worker::web_sys::{AbortSignal, Headers, RequestInit, Response};
use worker::worker_sys::Fetcher;

/// The runtime of one request. Its background tasks outlive the reply, and a disconnect.
pub struct RequestRuntime {
    system: Arc<dyn Runtime>,
    context: Context,
}

impl RequestRuntime {
    pub fn new(context: Context) -> Self {
        let system = fencepost::runtime::system();
        Self { system, context }
    }
}

impl Runtime for RequestRuntime {
    fn now_ms(&self) -> u64 {
        self.system.now_ms()
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        self.system.sleep(ms)
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.context.wait_until(task);
    }

    fn is_request_scoped(&self) -> bool {
        true
    }
}

pub fn field(object: &JsValue, name: &str) -> Option<JsValue> {
    let value = Reflect::get(object, &name.into()).ok()?;
    (!value.is_null_or_undefined()).then_some(value)
}

pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, JsValue)>) -> Object {
    let object = Object::new();
    for (name, value) in fields {
        // Setting a field of a fresh object cannot throw.
        drop(Reflect::set(&object, &name.into(), &value));
    }
    object
}

/// What a thrown value says.
pub fn message(thrown: &JsValue) -> String {
    match thrown.dyn_ref::<js_sys::Error>() {
        Some(error) => error.message().into(),
        None => format!("{thrown:?}"),
    }
}

pub fn header(headers: &Headers, name: &str) -> Option<String> {
    headers.get(name).ok().flatten()
}

/// Sends a request to another Worker or to a Durable Object.
pub async fn fetch(to: &Fetcher, target: &str, init: Object) -> Result<Response, JsValue> {
    let url = format!("https://fencepost{target}");
    let sent = to.fetch_with_str_and_init(&url, init.unchecked_ref::<RequestInit>())?;
    Ok(JsFuture::from(sent).await?.unchecked_into())
}

pub async fn aborted(signal: &AbortSignal) {
    if !signal.aborted() {
        let abort = js_sys::Promise::new(&mut |resolve, _| {
            drop(signal.add_event_listener_with_callback("abort", &resolve));
        });
        drop(JsFuture::from(abort).await);
    }
}

/// Awaits the promise that `text()` gave.
pub async fn text(promised: Result<js_sys::Promise, JsValue>) -> Result<String, JsValue> {
    Ok(JsFuture::from(promised?)
        .await?
        .as_string()
        .unwrap_or_default())
}
