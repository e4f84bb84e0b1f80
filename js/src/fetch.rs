//! The core's HTTP over `fetch`, in a fraction of the bytes that reqwest takes.

use fencepost::http::{Chunks, Http, Request, Response, SYNC_TOKEN_HEADER, uncacheable};
use fencepost::platform::BoxFuture;
use fencepost::runtime::settled;
use fencepost::{Error, ErrorKind, Result};
use futures_util::stream;
use js_sys::{Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "../lib/exchange.ts")]
extern "C" {
    type Exchange;

    #[wasm_bindgen(constructor)]
    fn new(fetch: Option<&Function>, url: &str, body: &str, wanted_header: &str) -> Exchange;
    #[wasm_bindgen(method, js_name = setHeader)]
    fn set_header(this: &Exchange, name: &str, value: &str);
    #[wasm_bindgen(method)]
    fn text(this: &Exchange) -> Promise;
    #[wasm_bindgen(method)]
    fn open(this: &Exchange) -> Promise;
    #[wasm_bindgen(method)]
    fn read(this: &Exchange) -> Promise;
    #[wasm_bindgen(method, getter)]
    fn status(this: &Exchange) -> u16;
    #[wasm_bindgen(method, getter)]
    fn header(this: &Exchange) -> Option<String>;
    #[wasm_bindgen(method)]
    fn abort(this: &Exchange);

    type Failure;

    #[wasm_bindgen(method, getter)]
    fn code(this: &Failure) -> String;
    #[wasm_bindgen(method, getter)]
    fn message(this: &Failure) -> String;
}

/// The user's own `fetch`, or else the global one.
pub struct Fetch(pub Option<Function>);

/// Aborts its request when dropped.
struct Call(Exchange);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Fetch {
    async fn send(
        &self,
        request: Request,
        start: fn(&Exchange) -> Promise,
    ) -> Result<(Call, Response<JsValue>)> {
        let Request { url, headers, body } = request;
        let call = Call(Exchange::new(
            self.0.as_ref(),
            &url,
            &body,
            SYNC_TOKEN_HEADER,
        ));
        for (name, value) in &headers {
            call.0.set_header(name, value);
        }
        let response = Response {
            body: settled(start(&call.0)).await.map_err(failure)?,
            status: call.0.status(),
            sync_token: call.0.header(),
        };
        Ok((call, response))
    }
}

impl Http for Fetch {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>> {
        let body = uncacheable(request.body);
        let request = Request { body, ..request };
        Box::pin(async {
            let (_, response) = self.send(request, Exchange::text).await?;
            Ok(Response {
                status: response.status,
                sync_token: response.sync_token,
                body: response.body.as_string().unwrap_or_default(),
            })
        })
    }

    fn stream(&self, request: Request) -> BoxFuture<'_, Result<Response<Chunks>>> {
        Box::pin(async {
            let (call, response) = self.send(request, Exchange::open).await?;
            let chunks = stream::unfold(call, |call| async {
                let chunk = settled(call.0.read()).await.ok()?;
                let chunk =
                    (!chunk.is_undefined()).then(|| chunk.unchecked_into::<Uint8Array>())?;
                Some((chunk.to_vec(), call))
            });
            Ok(Response {
                status: response.status,
                sync_token: response.sync_token,
                body: Box::pin(chunks) as Chunks,
            })
        })
    }
}

/// The error for a `LockError` that a carrier of requests rejected with.
pub fn failure(thrown: JsValue) -> Error {
    let failure: Failure = thrown.unchecked_into();
    match &*failure.code() {
        "invalid" => Error::new(ErrorKind::Invalid, failure.message()),
        "unavailable" => Error::outage(failure.message()),
        _ => Error::new(ErrorKind::OutcomeUnknown, failure.message()),
    }
}
