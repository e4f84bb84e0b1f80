//! The Durable Objects, and the way to them: one JSON message in, one JSON answer out.

pub mod batch;
pub mod lock;
mod shelf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;
use worker::{ObjectNamespace, Request, Response};

use crate::host;

/// Sends `message` to the object called `name`. After an error, it may or may not have acted.
pub async fn ask<T: DeserializeOwned>(
    objects: &ObjectNamespace,
    name: &str,
    message: &impl Serialize,
) -> Result<T, String> {
    let exchange = async {
        let body = JsValue::from(serde_json::to_string(message)?);
        let init = host::object([("method", "POST".into()), ("body", body)]);
        let stub = objects.get_by_name(name)?.into_rpc();
        let response = host::fetch(&stub, "/", init).await?;
        Ok(serde_json::from_str(&host::text(response.text()).await?)?)
    };
    let answer: worker::Result<T> = exchange.await;
    answer.map_err(|error| format!("the Durable Object did not answer: {error}"))
}

/// The other end of [`ask`].
async fn answer<M: DeserializeOwned, T: Serialize>(
    request: Request,
    act: impl AsyncFnOnce(M) -> worker::Result<T>,
) -> worker::Result<Response> {
    let message = serde_json::from_str(&host::text(request.inner().text()).await?)?;
    let body = serde_json::to_vec(&act(message).await?)?;
    Ok(Response::builder().fixed(body))
}
