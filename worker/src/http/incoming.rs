//! A request as the routes see it.

use std::pin::pin;

use fencepost_service::{Code, Error, Result};
use futures_util::{Stream, StreamExt, stream};
use wasm_bindgen::{JsCast, JsValue};
use worker::js_sys::futures::JsFuture;
use worker::js_sys::{Reflect, Uint8Array};
use worker::web_sys::{AbortSignal, Headers, ReadableStream, ReadableStreamDefaultReader, Request};

use crate::host;

/// Holds a full import whose every identifier is 200 characters of four bytes each.
const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;

/// A request from outside, or one of a volley's.
pub struct Incoming {
    pub id: String,
    pub method: String,
    /// The path and the query, still percent-encoded.
    pub target: String,
    pub authorization: Option<String>,
    pub idempotency_key: Option<String>,
    pub source: Source,
    pub body: String,
    /// Aborts when the caller hangs up.
    pub hang_up: AbortSignal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Caller,
    /// The other instance passed it on.
    Peer,
    /// A volley made it, and has already chosen its instance and counted it.
    Volley,
}

impl Incoming {
    pub fn path_and_query(&self) -> (&str, &str) {
        self.target.split_once('?').unwrap_or((&self.target, ""))
    }
}

/// Reads the body as text, and stops as soon as it is known to be too long.
pub async fn read_body(request: &Request, headers: &Headers) -> Result<String> {
    let too_large = || {
        Error::new(
            Code::TooLarge,
            format!("the body must be at most {MAX_BODY_BYTES} bytes"),
        )
    };
    let cut_off =
        |thrown| Error::invalid(format!("the body was cut off: {}", host::message(&thrown)));
    let declared = host::header(headers, "content-length");
    let mut bytes = Vec::new();
    match declared.and_then(|length| length.parse::<u64>().ok()) {
        Some(length) if length > MAX_BODY_BYTES as u64 => return Err(too_large()),
        // One call into the host, where a stream would take several.
        Some(_) => {
            let buffer = JsFuture::from(request.array_buffer().map_err(cut_off)?).await;
            bytes = Uint8Array::new(&buffer.map_err(cut_off)?).to_vec();
        }
        None => {
            let mut chunks = pin!(chunks(request.body()));
            while let Some(chunk) = chunks.next().await {
                bytes.extend(chunk.map_err(cut_off)?);
                if bytes.len() > MAX_BODY_BYTES {
                    return Err(too_large());
                }
            }
        }
    }
    String::from_utf8(bytes).map_err(|error| {
        let at = error.utf8_error().valid_up_to();
        Error::invalid(format!("the body must be UTF-8, and byte {at} is not"))
    })
}

/// The pieces of a body as they arrive. An error is the last item.
pub fn chunks(body: Option<ReadableStream>) -> impl Stream<Item = Result<Vec<u8>, JsValue>> {
    let reader = body.map(|body| {
        body.get_reader()
            .unchecked_into::<ReadableStreamDefaultReader>()
    });
    stream::try_unfold(reader, async |reader| {
        let Some(reader) = reader else {
            return Ok(None);
        };
        let read = JsFuture::from(reader.read()).await?;
        let chunk = Reflect::get(&read, &"value".into())?.dyn_into::<Uint8Array>();
        Ok(chunk.ok().map(|chunk| (chunk.to_vec(), Some(reader))))
    })
}
