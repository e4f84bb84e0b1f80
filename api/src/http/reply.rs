//! A reply as the routes make it.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Response, StatusCode};
use bytes::Bytes;
use fencepost_service::{Code, Error, Id, Subject, Trace};
use serde::Serialize;

use super::{Admission, SMALL_REPLY_BYTES};

pub const JSON: &str = "application/json";

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub content: Content,
    /// That of a write.
    pub trace: Option<Trace>,
    pub write: Option<Box<LoggedWrite>>,
    /// What its content reports, if that is a problem.
    pub error: Option<Error>,
    /// What a large text is counted under, until it has been sent.
    pub room: Option<Arc<Admission>>,
}

/// What the log's line says of a write.
#[derive(Clone, Serialize)]
pub struct LoggedWrite {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<Id>,
    #[serde(flatten)]
    pub subject: Subject,
}

pub enum Content {
    Text(String),
    Stream(Body),
}

/// What came of a request. It is an extension of each response, for logs and metrics.
#[derive(Clone, Default)]
pub struct Served {
    /// The `operationId`, if the request had a route.
    pub route: Option<&'static str>,
    pub code: Option<Code>,
    /// That of a write.
    pub trace: Option<Trace>,
    /// Only for the server's own failures, since a refusal may quote the body.
    pub(crate) detail: Option<String>,
    pub(crate) write: Option<Box<LoggedWrite>>,
    pub(crate) room: Option<Arc<Admission>>,
}

/// The host drops a body's bytes when its caller has read them, or has left.
struct Counted {
    text: String,
    _room: Arc<Admission>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Reply {
    pub fn new(status: u16, content: Content) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            content,
            trace: None,
            write: None,
            error: None,
            room: None,
        }
    }

    pub fn text(status: u16, media_type: &'static str, text: String) -> Self {
        Self::new(status, Content::Text(text)).header("content-type", media_type)
    }

    pub fn json(status: u16, value: &impl Serialize) -> Self {
        Self::text(status, JSON, to_json(value))
    }

    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    /// The size of its text, if that is enough to count.
    pub fn large_bytes(&self) -> Option<usize> {
        match &self.content {
            Content::Text(text) if text.len() > SMALL_REPLY_BYTES => Some(text.len()),
            _ => None,
        }
    }

    pub fn into_response(self, route: Option<&'static str>) -> Response<Body> {
        let mut response = Response::new(match (self.content, self.room.clone()) {
            (Content::Text(text), Some(_room)) => Bytes::from_owner(Counted { text, _room }).into(),
            (Content::Text(text), None) => text.into(),
            (Content::Stream(body), _) => body,
        });
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or_default();
        *response.headers_mut() = self.headers;
        response.extensions_mut().insert(Served {
            route,
            code: self.error.as_ref().map(|error| error.code),
            trace: self.trace,
            write: self.write,
            detail: (self.error.filter(|_| self.status >= 500)).map(|error| error.detail),
            room: self.room,
        });
        response
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("replies have only text for keys")
}
