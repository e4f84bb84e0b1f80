//! Which other sites' pages may call the API.

use super::Reply;

const ALLOWED_HEADERS: &str = "authorization, content-type, idempotency-key, x-request-id";
const EXPOSED_HEADERS: &str = "idempotent-replayed, retry-after, server-timing, x-request-id";
const PREFLIGHT_LIFE_SECONDS: &str = "7200";

/// The origins in `CORS_ORIGINS`. `*` stands for all.
pub struct AllowList(Vec<String>);

impl AllowList {
    /// Browsers send an origin in lower case and without the slash that people copy with it.
    pub fn new(origins: &[String]) -> Self {
        Self(
            origins
                .iter()
                .map(|origin| origin.trim_end_matches('/').to_ascii_lowercase())
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lets the page at `origin` read `reply`, if that origin is listed.
    pub fn grant(&self, origin: Option<String>, reply: Reply) -> Reply {
        let reply = reply.header("vary", "origin");
        match origin {
            Some(origin)
                if self
                    .0
                    .iter()
                    .any(|listed| *listed == origin || listed == "*") =>
            {
                reply
                    .header("access-control-allow-origin", origin)
                    .header("access-control-expose-headers", EXPOSED_HEADERS)
            }
            _ => reply,
        }
    }
}

/// The answer to `OPTIONS`. It permits nothing until [`AllowList::grant`] adds the origin.
pub fn preflight(methods: &str) -> Reply {
    Reply::empty()
        .header("allow", methods)
        .header("access-control-allow-methods", methods)
        .header("access-control-allow-headers", ALLOWED_HEADERS)
        .header("access-control-max-age", PREFLIGHT_LIFE_SECONDS)
}
