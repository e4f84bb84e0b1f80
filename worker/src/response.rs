//! The API's response, as a Worker gives it.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{self, HeaderMap, StatusCode};
use fencepost::Runtime;
use fencepost_api::SMALL_REPLY_BYTES;
use futures_util::{FutureExt, Stream, StreamExt};
use wasm_bindgen::prelude::*;
use worker::js_sys::futures::JsFuture;
use worker::js_sys::{Object, Promise, Uint8Array};
use worker::web_sys::{ReadableStream, Response};

use crate::js;

/// Less than the 30 s for which the host lets a task outlive its caller, so the room is given back.
const LONGEST_DOWNLOAD_MS: u64 = 25_000;

#[wasm_bindgen]
extern "C" {
    /// The host's `Response`, whose constructor takes a body of any kind.
    #[wasm_bindgen(js_name = Response)]
    type AnyResponse;
    #[wasm_bindgen(constructor, catch, js_class = "Response")]
    fn new(body: &JsValue, init: &JsValue) -> Result<AnyResponse, JsValue>;

    /// It has no buffer: a write ends when all of it has been read.
    type IdentityTransformStream;
    #[wasm_bindgen(constructor)]
    fn new() -> IdentityTransformStream;
    #[wasm_bindgen(method, getter)]
    fn readable(this: &IdentityTransformStream) -> ReadableStream;
    #[wasm_bindgen(method, getter)]
    fn writable(this: &IdentityTransformStream) -> Writable;

    #[wasm_bindgen(extends = IdentityTransformStream)]
    type FixedLengthStream;
    #[wasm_bindgen(constructor)]
    fn new(length: usize) -> FixedLengthStream;

    type Writable;
    #[wasm_bindgen(method, js_name = getWriter)]
    fn get_writer(this: &Writable) -> Writer;

    type Writer;
    #[wasm_bindgen(method)]
    fn write(this: &Writer, chunk: &Uint8Array) -> Promise;
    #[wasm_bindgen(method)]
    fn close(this: &Writer) -> Promise;
    #[wasm_bindgen(method)]
    fn abort(this: &Writer) -> Promise;
}

pub fn to_js(
    response: http::Response<Body>,
    runtime: Arc<dyn Runtime>,
) -> Result<Response, JsValue> {
    let (head, body) = response.into_parts();
    let (length, mut chunks) = (body.size_hint().exact(), body.into_data_stream());
    let body = match length.map(|length| length as usize) {
        _ if head.status == StatusCode::NO_CONTENT => JsValue::NULL,
        Some(..=SMALL_REPLY_BYTES) => match chunks.next().now_or_never() {
            Some(Some(Ok(text))) => String::from_utf8_lossy(&text).as_ref().into(),
            _ => JsValue::NULL,
        },
        length => pipe(chunks, length, runtime).into(),
    };
    let headers = headers_to_js(&head.headers).into();
    let init = js::object([
        ("status", head.status.as_u16().into()),
        ("headers", headers),
    ]);
    Ok(AnyResponse::new(&body, &init)?.unchecked_into())
}

pub fn headers_to_js(headers: &HeaderMap) -> Object {
    let as_js =
        |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).as_ref().into();
    js::object(
        headers
            .iter()
            .map(|(name, value)| (name.as_str(), as_js(value))),
    )
}

/// Sends a body as fast as it is read. A large one keeps its room until then, so it is cut off.
fn pipe(
    mut chunks: impl Stream<Item = Result<Bytes, axum::Error>> + Unpin + 'static,
    length: Option<usize>,
    runtime: Arc<dyn Runtime>,
) -> ReadableStream {
    let stream = length.map_or_else(IdentityTransformStream::new, |it| {
        FixedLengthStream::new(it).into()
    });
    let (writer, timer) = (stream.writable().get_writer(), runtime.clone());
    runtime.spawn(Box::pin(async move {
        let written = async {
            while let Some(chunk) = chunks.next().await {
                // In pieces, since the host keeps a write that has begun even after an abort.
                for piece in chunk.ok()?.chunks(SMALL_REPLY_BYTES) {
                    JsFuture::from(writer.write(&piece.into())).await.ok()?;
                }
            }
            Some(())
        };
        let written = match length {
            Some(_) => timer.timeout(LONGEST_DOWNLOAD_MS, written).await.flatten(),
            None => written.await,
        };
        drop(chunks);
        let ended = written.map_or_else(|| writer.abort(), |()| writer.close());
        drop(JsFuture::from(ended).await);
    }));
    stream.readable()
}
