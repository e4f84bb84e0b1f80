//! Errors as RFC 9457 problem documents.

use fencepost_service::{Code, Error};
use serde::Serialize;
use utoipa::ToSchema;

use super::Reply;

pub const PROBLEM_JSON: &str = "application/problem+json";

/// A refusal or a failure, as an RFC 9457 problem document. Programs should act on `code`.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`.
    r#type: &'static str,
    /// The name of the HTTP status.
    title: &'static str,
    status: u16,
    #[serde(flatten)]
    #[schema(inline)]
    error: Error,
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let (code, status) = (error.code, error.code.status());
        let noted = (code, error.detail.clone());
        let problem = Problem {
            r#type: "about:blank",
            title: title(status),
            status,
            error,
        };
        let mut reply = Self::text(status, PROBLEM_JSON, super::reply::to_json(&problem));
        reply.problem = Some(noted);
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
        409 => "Conflict",
        413 => "Content Too Large",
        422 => "Unprocessable Content",
        429 => "Too Many Requests",
        _ => "Service Unavailable",
    }
}
