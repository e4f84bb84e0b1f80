//! One line of JSON for each request and each sweep. No token, body or query is ever logged.

use fencepost_service::Code;
use serde::Serialize;
use worker::web_sys::console;

use crate::http::to_json;

#[derive(Serialize)]
pub struct Request<'a> {
    pub request_id: &'a str,
    pub instance: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub status: u16,
    pub duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// Only for the server's own failures, since a refusal may quote the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<&'a str>,
}

#[derive(Serialize)]
struct Line<'a, T> {
    level: &'a str,
    event: &'a str,
    #[serde(flatten)]
    fields: &'a T,
}

pub fn info(event: &str, fields: &impl Serialize) {
    console::log_1(
        &to_json(&Line {
            level: "info",
            event,
            fields,
        })
        .into(),
    );
}

pub fn error(event: &str, fields: &impl Serialize) {
    console::error_1(
        &to_json(&Line {
            level: "error",
            event,
            fields,
        })
        .into(),
    );
}
