//! Writes Redis's replies in the format that the client asked for.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use redis::Value;
use serde_json::{Value as Json, json};

use crate::failure::{Failure, error_text};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Base64,
    Resp2,
}

impl Format {
    pub fn requested(headers: &HeaderMap) -> Result<Self, Failure> {
        let is = |name: &str, word: &[u8]| {
            let value = headers.get(name);
            value.map(|value| value.as_bytes().eq_ignore_ascii_case(word))
        };
        let format = "upstash-response-format";
        match (is("upstash-encoding", b"base64"), is(format, b"resp2")) {
            (Some(false), _) => Err(Failure::refused("ERR Upstash-Encoding must be base64")),
            (_, Some(false)) if is(format, b"json") == Some(false) => Err(Failure::refused(
                "ERR Upstash-Response-Format must be json or resp2",
            )),
            (Some(true), Some(true)) => Err(Failure::refused(
                "ERR Upstash-Encoding: base64 cannot be combined with the resp2 format",
            )),
            (Some(true), _) => Ok(Self::Base64),
            (None, Some(true)) => Ok(Self::Resp2),
            (None, _) => Ok(Self::Text),
        }
    }

    /// Upstash answers a transaction in JSON whatever was asked.
    pub fn without_resp2(self) -> Self {
        if self == Self::Resp2 {
            Self::Text
        } else {
            self
        }
    }

    /// The reply to a single command, whose error is the request's.
    pub fn one(self, reply: Outcome) -> Response {
        let status = reply.as_ref().err().map(|failure| failure.status);
        let mut response = match self {
            Self::Resp2 => resp2_response(&[reply]),
            _ => json_response(&self.entry(reply)),
        };
        *response.status_mut() = status.unwrap_or_default();
        response
    }

    pub fn many(self, replies: Vec<Outcome>) -> Response {
        match self {
            Self::Resp2 => resp2_response(&replies),
            _ => json_response(&replies.into_iter().map(|reply| self.entry(reply)).collect()),
        }
    }

    fn entry(self, reply: Outcome) -> Json {
        let (field, value) = match reply {
            // Upstash's SDK leaves "OK" undecoded here, but decodes every string inside an array.
            Ok(Value::Okay) => ("result", "OK".into()),
            Ok(value) => ("result", self.json(value)),
            Err(failure) => ("error", failure.message.into()),
        };
        Json::from_iter([(field, value)])
    }

    fn json(self, value: Value) -> Json {
        match value {
            Value::Int(number) => number.into(),
            Value::Okay => self.string(b"OK"),
            Value::SimpleString(text) => self.string(text.as_bytes()),
            Value::BulkString(bytes) => self.string(&bytes),
            Value::Array(items) => items.into_iter().map(|item| self.json(item)).collect(),
            Value::ServerError(error) => json!({ "error": error_text(&error) }),
            // RESP2 has only nil left.
            _ => Json::Null,
        }
    }

    fn string(self, bytes: &[u8]) -> Json {
        match self {
            Self::Base64 => STANDARD.encode(bytes).into(),
            _ => String::from_utf8_lossy(bytes).into(),
        }
    }
}

/// What became of one command.
pub type Outcome = Result<Value, Failure>;

pub fn outcome(reply: Value) -> Outcome {
    match reply {
        Value::ServerError(error) => Err(Failure::from_redis(&error)),
        value => Ok(value),
    }
}

fn json_response(body: &Json) -> Response {
    let content_type = [(header::CONTENT_TYPE, "application/json")];
    (content_type, body.to_string()).into_response()
}

fn resp2_response(replies: &[Outcome]) -> Response {
    let mut body = Vec::new();
    for reply in replies {
        match reply {
            Ok(value) => write_resp2(&mut body, value),
            Err(failure) => write_line(&mut body, '-', failure.message.replace(['\r', '\n'], " ")),
        }
    }
    ([(header::CONTENT_TYPE, "application/octet-stream")], body).into_response()
}

fn write_resp2(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Int(number) => write_line(out, ':', number),
        Value::Okay => write_line(out, '+', "OK"),
        Value::SimpleString(text) => write_line(out, '+', text),
        Value::BulkString(bytes) => {
            write_line(out, '$', bytes.len());
            out.extend_from_slice(bytes);
            out.extend_from_slice(b"\r\n");
        }
        Value::Array(items) => {
            write_line(out, '*', items.len());
            items.iter().for_each(|item| write_resp2(out, item));
        }
        Value::ServerError(error) => write_line(out, '-', error_text(error)),
        _ => write_line(out, '$', -1),
    }
}

fn write_line(out: &mut Vec<u8>, kind: char, content: impl std::fmt::Display) {
    out.extend_from_slice(format!("{kind}{content}\r\n").as_bytes());
}
