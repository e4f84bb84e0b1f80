//! A Worker's request, as the API takes it.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{self, HeaderMap, HeaderValue};
use fencepost::Runtime;
use fencepost::platform::BoxFuture;
use fencepost_api::{Connection, SMALL_BYTES, is_loopback_name, target};
use fencepost_service::{Error, Result};
use futures_util::{Stream, TryStreamExt, stream};
use send_wrapper::SendWrapper;
use wasm_bindgen::{JsCast, JsValue};
use worker::Context;
use worker::js_sys::futures::JsFuture;
use worker::js_sys::{Promise, Uint8Array};
use worker::web_sys::{Headers, ReadableStream, ReadableStreamDefaultReader, Request};

use crate::js;

/// One request. Its background tasks outlive the reply, and a disconnect.
pub struct Invocation {
    request: Request,
    url: String,
    runtime: Arc<RequestRuntime>,
}

struct RequestRuntime {
    system: Arc<dyn Runtime>,
    context: Context,
}

impl Invocation {
    pub fn new(request: Request, context: Context) -> Self {
        let system = fencepost::runtime::system();
        Self {
            url: request.url(),
            request,
            runtime: Arc::new(RequestRuntime { system, context }),
        }
    }

    /// Its body is read only if the API asks for it.
    pub fn request(&self) -> Result<http::Request<Body>> {
        let (headers, source) = (
            headers(&self.request.headers()),
            Clone::clone(&self.request),
        );
        let length = headers.get("content-length");
        let length = length.and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
        let mut request = http::Request::new(match length {
            // One call into the host, where a stream would take several.
            Some(..=SMALL_BYTES) => body(stream::once(async move {
                let whole = JsFuture::from(source.array_buffer()?).await?;
                Ok(Uint8Array::new(&whole).to_vec())
            })),
            _ => streamed(source.body()),
        });
        let method = self.request.method().parse();
        *request.method_mut() = method.or(Err(Error::invalid("the method is not one of HTTP")))?;
        (*request.uri_mut(), *request.headers_mut()) = (target(self.host_and_target().1)?, headers);
        Ok(request)
    }

    /// The host has already normalised the URL.
    fn host_and_target(&self) -> (&str, &str) {
        let (_, rest) = self.url.split_once("://").unwrap_or_default();
        rest.split_at(rest.find('/').unwrap_or(rest.len()))
    }
}

impl Connection for Invocation {
    fn runtime(&self) -> Arc<dyn Runtime> {
        self.runtime.clone()
    }

    /// A caller chooses the host's name, but not the address that Cloudflare reports. Another
    /// Worker's call has no address.
    fn is_loopback(&self) -> bool {
        let (name, _) = self.host_and_target();
        let caller = self
            .request
            .headers()
            .get("cf-connecting-ip")
            .ok()
            .flatten();
        (is_loopback_name(name) || name == js::INTERNAL_HOST)
            && caller.as_deref().is_none_or(is_loopback_name)
    }

    fn closed(&self) -> BoxFuture<'_, ()> {
        let signal = self.request.signal();
        Box::pin(async move {
            if !signal.aborted() {
                let abort = Promise::new(&mut |resolve, _| {
                    drop(signal.add_event_listener_with_callback("abort", &resolve));
                });
                drop(JsFuture::from(abort).await);
            }
        })
    }
}

impl Runtime for RequestRuntime {
    fn now_ms(&self) -> u64 {
        self.system.now_ms()
    }

    fn ahead_ms(&self) -> u64 {
        self.system.ahead_ms()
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

/// They cross into wasm as one text, since each crossing has a cost.
pub fn headers(headers: &Headers) -> HeaderMap {
    let text = String::from(js::lines_of(headers));
    let (mut lines, mut map) = (text.split('\n'), HeaderMap::new());
    while let (Some(name), Some(value)) = (lines.next(), lines.next()) {
        if let (Ok(name), Ok(value)) = (
            http::HeaderName::try_from(name),
            HeaderValue::from_bytes(value.as_bytes()),
        ) {
            drop(map.try_append(name, value));
        }
    }
    map
}

/// The pieces of a body as they arrive.
pub fn streamed(source: Option<ReadableStream>) -> Body {
    let Some(source) = source else {
        return Body::empty();
    };
    body(stream::try_unfold(None, move |reader| {
        let reader: ReadableStreamDefaultReader =
            reader.unwrap_or_else(|| source.get_reader().unchecked_into());
        async move {
            let chunk = js::field(&JsFuture::from(reader.read()).await?, "value");
            Ok(chunk.map(|chunk| (chunk.unchecked_into::<Uint8Array>().to_vec(), Some(reader))))
        }
    }))
}

fn body(chunks: impl Stream<Item = Result<Vec<u8>, JsValue>> + 'static) -> Body {
    Body::from_stream(SendWrapper::new(
        chunks.map_err(|thrown| js::message(&thrown)),
    ))
}
