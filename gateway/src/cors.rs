//! Lets pages from the allowed origins call the gateway.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// The request's origin, if it is allowed.
pub fn allowed_origin(allowed: &[String], request: &HeaderMap) -> Option<HeaderValue> {
    let origin = request.get(header::ORIGIN)?;
    let matches = |entry: &String| entry == "*" || entry.as_bytes() == origin.as_bytes();
    allowed.iter().any(matches).then(|| origin.clone())
}

pub fn preflight(request: &HeaderMap) -> Response {
    let fixed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, POST, PUT"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let echoed = asked.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names)]);
    (StatusCode::NO_CONTENT, fixed, echoed, ()).into_response()
}

pub fn share(response: Response, origin: HeaderValue) -> Response {
    let fixed = [
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, "upstash-sync-token"),
        (header::VARY, "origin"),
    ];
    let origin = [(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)];
    (fixed, origin, response).into_response()
}
