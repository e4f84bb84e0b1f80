//! Small bridges to the JavaScript host.

use wasm_bindgen::prelude::*;
use worker::js_sys::futures::JsFuture;
use worker::js_sys::{self, Array, JsString, Object, Reflect};
use worker::web_sys::{Headers, RequestInit, Response};
use worker::worker_sys::Fetcher;

/// The name by which another Worker or a Durable Object is called.
pub const INTERNAL_HOST: &str = "fencepost";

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

/// Each name and each value, on a line of its own.
pub fn lines_of(headers: &Headers) -> JsString {
    Array::from(headers).flat(1).join("\n")
}

/// Sends a request to another Worker or to a Durable Object.
pub async fn fetch(to: &Fetcher, target: &str, init: Object) -> Result<Response, JsValue> {
    let url = format!("https://{INTERNAL_HOST}{target}");
    let sent = to.fetch_with_str_and_init(&url, init.unchecked_ref::<RequestInit>())?;
    Ok(JsFuture::from(sent).await?.unchecked_into())
}

/// Awaits the promise that `text()` gave.
pub async fn text(promised: Result<js_sys::Promise, JsValue>) -> Result<String, JsValue> {
    Ok(JsFuture::from(promised?)
        .await?
        .as_string()
        .unwrap_or_default())
}
