//! Errors as RFC 9457 problem documents.

use axum::response::Response;
use fencepost_service::{Code, Error};
use serde::Serialize;

use super::Reply;

pub const PROBLEM_JSON: &str = "application/problem+json";

/// `reference/problems.rs` describes it.
#[derive(Serialize)]
struct Problem {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    #[serde(flatten)]
    error: Error,
}

/// The response that reports `error`.
pub fn problem(error: Error) -> Response {
    Reply::from(error).into_response(None)
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let (code, status) = (error.code, error.code.status());
        let problem = Problem {
            r#type: "about:blank",
            title: title(status),
            status,
            error,
        };
        let mut reply = Self::text(status, PROBLEM_JSON, super::to_json(&problem));
        reply.error = Some(problem.error);
        match code {
            Code::Unauthorized => reply.header("www-authenticate", "Bearer"),
            _ if status == 503 => reply.header("retry-after", "1"),
            _ => reply,
        }
    }
}

fn title(status: u16) -> &'static str {
    match status {
        400 => "Bad Request",
        401 => "Unauthorized",
        404 => "Not Found",
        405 => "Method Not Allowed",
        408 => "Request Timeout",
        409 => "Conflict",
        410 => "Gone",
        413 => "Content Too Large",
        422 => "Unprocessable Content",
        429 => "Too Many Requests",
        _ => "Service Unavailable",
    }
}
