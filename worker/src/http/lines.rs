//! Bodies that are written or read one line at a time.

use std::cell::OnceCell;
use std::future::ready;
use std::rc::Rc;

use futures_util::{Stream, StreamExt, stream};
use wasm_bindgen::prelude::*;
use worker::js_sys::Uint8Array;
use worker::web_sys::ReadableStream;

use super::incoming::chunks;
use crate::host;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = ReadableStream)]
    type PushedStream;
    #[wasm_bindgen(constructor, js_class = "ReadableStream")]
    fn new(source: &JsValue) -> PushedStream;

    type Controller;
    #[wasm_bindgen(method, catch)]
    fn enqueue(this: &Controller, chunk: &Uint8Array) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn close(this: &Controller) -> Result<(), JsValue>;
}

/// Writes to a body, which ends when the last clone is dropped. If its reader has left, nothing
/// is written, and the writers carry on.
#[derive(Clone)]
pub struct LineWriter(Rc<OpenBody>);

struct OpenBody(OnceCell<Controller>);

impl LineWriter {
    pub fn new() -> (Self, ReadableStream) {
        let body = Rc::new(OpenBody(OnceCell::new()));
        let opening = body.clone();
        let start =
            Closure::once_into_js(move |controller: Controller| drop(opening.0.set(controller)));
        let stream = PushedStream::new(&host::object([("start", start)]));
        (Self(body), stream.unchecked_into())
    }

    pub fn write(&self, line: &str) {
        if let Some(controller) = self.0.0.get() {
            drop(controller.enqueue(&format!("{line}\n").as_bytes().into()));
        }
    }
}

impl Drop for OpenBody {
    fn drop(&mut self) {
        drop(self.0.get().map(Controller::close));
    }
}

/// The lines of a body as they arrive. If the body breaks off, they end.
pub fn lines(body: Option<ReadableStream>) -> impl Stream<Item = Vec<u8>> {
    let chunks = chunks(body).filter_map(|chunk| ready(chunk.ok()));
    let whole_lines = chunks.scan(Vec::new(), |pending, chunk| {
        pending.extend(chunk);
        let mut lines: Vec<_> = pending
            .split(|byte| *byte == b'\n')
            .map(Vec::from)
            .collect();
        *pending = lines.pop().unwrap_or_default();
        ready(Some(stream::iter(lines)))
    });
    whole_lines.flatten()
}
