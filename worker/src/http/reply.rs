//! A reply as the routes make it.

use fencepost_service::{Code, Span};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use worker::web_sys::{ReadableStream, Response};

use crate::host;

pub const JSON: &str = "application/json";

#[wasm_bindgen]
extern "C" {
    /// The host's `Response`, whose constructor takes a body of any kind.
    #[wasm_bindgen(js_name = Response)]
    type AnyResponse;
    #[wasm_bindgen(constructor, catch, js_class = "Response")]
    fn new(body: &JsValue, init: &JsValue) -> Result<AnyResponse, JsValue>;
}

pub struct Reply {
    pub status: u16,
    headers: Vec<(&'static str, String)>,
    pub body: Body,
    /// For `Server-Timing`.
    pub spans: Vec<Span>,
    /// The code and the detail of a problem, for the log.
    pub problem: Option<(Code, String)>,
}

pub enum Body {
    Empty,
    Text(String),
    Stream(ReadableStream),
}

impl Reply {
    pub fn empty() -> Self {
        Self::new(204, Body::Empty)
    }

    pub fn text(status: u16, media_type: &str, text: String) -> Self {
        Self::new(status, Body::Text(text)).header("content-type", media_type)
    }

    pub fn json(status: u16, value: &impl Serialize) -> Self {
        Self::text(status, JSON, to_json(value))
    }

    pub fn stream(media_type: &str, stream: ReadableStream) -> Self {
        Self::new(200, Body::Stream(stream)).header("content-type", media_type)
    }

    fn new(status: u16, body: Body) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body,
            spans: Vec::new(),
            problem: None,
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn into_response(self) -> Result<Response, JsValue> {
        let body = match self.body {
            Body::Empty => JsValue::NULL,
            Body::Text(text) => text.into(),
            Body::Stream(stream) => stream.into(),
        };
        let headers = self
            .headers
            .into_iter()
            .map(|(name, value)| (name, value.into()));
        let init = host::object([
            ("status", self.status.into()),
            ("headers", host::object(headers).into()),
        ]);
        Ok(AnyResponse::new(&body, &init)?.unchecked_into())
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("replies have only text for keys")
}
