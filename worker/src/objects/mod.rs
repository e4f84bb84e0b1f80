//! The Durable Objects, and the way to them: one JSON message in, one JSON answer out.

pub mod lane;
pub mod lock;
mod shared_call;
mod stored_queue;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;
use worker::{ObjectNamespace, Request, Response, Stub};

use crate::js;

/// Sends `message` to the object called `name`. After an error, it may or may not have acted.
pub async fn ask<T: DeserializeOwned>(
    objects: &ObjectNamespace,
    name: &str,
    message: &impl Serialize,
) -> Result<T, String> {
    let answer = async { exchange(objects.get_by_name(name)?, message).await };
    answer.await.map_err(|error| silence(&error))
}

async fn exchange<T: DeserializeOwned>(
    object: Stub,
    message: &impl Serialize,
) -> worker::Result<T> {
    let body = JsValue::from(serde_json::to_string(message)?);
    let init = js::object([("method", "POST".into()), ("body", body)]);
    let response = js::fetch(&object.into_rpc(), "/", init).await?;
    Ok(serde_json::from_str(&js::text(response.text()).await?)?)
}

fn silence(error: &worker::Error) -> String {
    format!("the Durable Object did not answer: {error}")
}

/// The other end of [`ask`].
async fn answer<M: DeserializeOwned, T: Serialize>(
    request: Request,
    act: impl AsyncFnOnce(M) -> worker::Result<T>,
) -> worker::Result<Response> {
    let message = serde_json::from_str(&js::text(request.inner().text()).await?)?;
    let body = serde_json::to_vec(&act(message).await?)?;
    Ok(Response::builder().fixed(body))
}
