//! Which other sites' pages may call the API.

use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderName, HeaderValue, Method};
use fencepost_service::Result;
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::vars::{self, Vars};

const PREFLIGHT_LIFE: Duration = Duration::from_secs(7200);

/// For the origins in `CORS_ORIGINS`, if there are any. `*` stands for all.
pub fn layer(vars: Vars, methods: Vec<Method>) -> Result<Option<CorsLayer>> {
    let entries = vars.list("CORS_ORIGINS");
    let origins = match &*entries {
        [] => return Ok(None),
        entries => entries.iter().map(|entry| origin(entry)),
    };
    let origins = match origins.collect::<Result<Vec<_>>>()? {
        origins if origins.iter().any(|origin| origin == "*") => AllowOrigin::mirror_request(),
        origins => AllowOrigin::list(origins),
    };
    let [key, id, replayed, timing] = [
        "idempotency-key",
        "x-request-id",
        "idempotent-replayed",
        "server-timing",
    ]
    .map(HeaderName::from_static);
    let layer = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(methods)
        .allow_headers([AUTHORIZATION, CONTENT_TYPE, key, id.clone()])
        .expose_headers([replayed, RETRY_AFTER, timing, id]);
    Ok(Some(layer.max_age(PREFLIGHT_LIFE)))
}

/// Browsers send an origin in lower case and without the slash that people copy with it.
fn origin(entry: &str) -> Result<HeaderValue> {
    let origin = entry.trim_end_matches('/').to_ascii_lowercase();
    let host = origin.split_once("://").map(|(_, host)| host);
    let is_origin = origin == "*" || host.is_some_and(|host| !host.contains(['/', '*']));
    let expected = "* or origins such as https://shop.example";
    (origin.parse().ok().filter(|_| is_origin))
        .ok_or_else(|| vars::wrong("CORS_ORIGINS", expected, entry))
}
