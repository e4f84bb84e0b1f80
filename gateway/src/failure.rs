//! A request that failed as a whole.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// An error reply. Those that mean "not now" are no fault of the request.
    pub fn from_redis(error: &redis::ServerError) -> Self {
        let status = match error.code() {
            "BUSY" | "LOADING" | "NOAUTH" => StatusCode::SERVICE_UNAVAILABLE,
            _ if is_from_replica(error) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error_text(error))
    }
}

/// Before Redis 7, a script's error has the code ERR, and the command's own code in its text.
pub fn is_from_replica(error: &redis::ServerError) -> bool {
    matches!(error.code(), "READONLY" | "MASTERDOWN")
        || (error.details()).is_some_and(|text| text.contains("-READONLY "))
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = serde_json::json!({ "error": self.message }).to_string();
        let json = [(header::CONTENT_TYPE, "application/json")];
        (self.status, json, body).into_response()
    }
}

pub fn error_text(error: &redis::ServerError) -> String {
    match error.details() {
        Some(details) => format!("{} {details}", error.code()),
        None => error.code().to_owned(),
    }
}
