//! Which other sites' pages may call the API.

use fencepost_service::Result;

use super::Reply;
use crate::vars::{self, Vars};

const ALLOWED_HEADERS: &str = "authorization, content-type, idempotency-key, x-request-id";
const EXPOSED_HEADERS: &str = "idempotent-replayed, retry-after, server-timing, x-request-id";
const PREFLIGHT_LIFE_SECONDS: &str = "7200";

/// The origins in `CORS_ORIGINS`. `*` stands for all.
pub struct AllowList(Vec<String>);

impl AllowList {
    pub fn read(vars: Vars) -> Result<Self> {
        let entries = vars.list("CORS_ORIGINS");
        let origins = entries.iter().map(|entry| origin(entry));
        origins.collect::<Result<_>>().map(Self)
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

/// Browsers send an origin in lower case and without the slash that people copy with it.
fn origin(entry: &str) -> Result<String> {
    let origin = entry.trim_end_matches('/').to_ascii_lowercase();
    let host = origin.split_once("://").map(|(_, host)| host);
    if origin == "*" || host.is_some_and(|host| !host.contains(['/', '*'])) {
        return Ok(origin);
    }
    let expected = "* or origins such as https://shop.example";
    Err(vars::wrong("CORS_ORIGINS", expected, entry))
}

/// The answer to `OPTIONS`. It permits nothing until [`AllowList::grant`] adds the origin.
pub fn preflight(methods: &str) -> Reply {
    Reply::empty()
        .header("allow", methods)
        .header("access-control-allow-methods", methods)
        .header("access-control-allow-headers", ALLOWED_HEADERS)
        .header("access-control-max-age", PREFLIGHT_LIFE_SECONDS)
}
