//! Whose data a token opens.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use fencepost_service::{Code, Error, Result, Settings, Tenant, bearer_token};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::Deployment;
use crate::vars::Vars;

/// The token of `.env`, which everyone knows.
pub const DEV_TOKEN: &str = "dev";
pub const TOKEN_NAMES: [&str; 4] = [
    "API_TOKEN",
    "API_TOKEN_NEXT",
    "LOCKS_TOKEN",
    "LOCKS_TOKEN_NEXT",
];

/// Who may call a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// With an API token or a sandbox's.
    Token,
    /// With either of those, or with `LOCKS_TOKEN`.
    Locks,
    /// Only with a sandbox's token.
    Sandbox,
}

/// Whose data a request reaches, and how it is written.
#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub settings: Settings,
}

pub(super) struct Tokens {
    api: Vec<TokenHash>,
    locks: Vec<TokenHash>,
}

impl Tokens {
    pub fn read(vars: Vars) -> Self {
        let read = |names: &[&str]| {
            let tokens = names.iter().filter_map(|name| vars.text(name));
            tokens.map(|token| TokenHash::of(&token)).collect()
        };
        Self {
            api: read(&TOKEN_NAMES[..2]),
            locks: read(&TOKEN_NAMES[2..]),
        }
    }
}

impl Deployment {
    /// The deployment itself, if `token` is one of its own that gives this access.
    pub fn authenticate(&self, token: &str, access: Access) -> Result<Caller> {
        let (hash, tokens) = (TokenHash::of(token), &self.tokens);
        let (is_api_token, is_locks_token) =
            (hash.is_among(&tokens.api), hash.is_among(&tokens.locks));
        Err(unauthorized(match access {
            Access::Sandbox => "this route takes only the token of a sandbox",
            _ if is_api_token || (is_locks_token && access == Access::Locks) => {
                let (tenant, settings) = (Tenant::main(), self.settings.clone()?);
                return Ok(Caller { tenant, settings });
            }
            _ if is_locks_token => "LOCKS_TOKEN opens only /v1/locks",
            _ if token == DEV_TOKEN && tokens.api.is_empty() => {
                "API_TOKEN is not configured, or is \"dev\", which works only over loopback"
            }
            _ if tokens.api.is_empty() => {
                "API_TOKEN is not configured, so the deployment's data is closed"
            }
            _ => "the token is wrong",
        }))
    }
}

/// The token in the `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    let header = headers.get(AUTHORIZATION);
    let header = header.and_then(|value| str::from_utf8(value.as_bytes()).ok());
    (header.and_then(bearer_token))
        .ok_or_else(|| unauthorized("send the header Authorization: Bearer TOKEN"))
}

/// All that is kept of a token. Comparing hashes also hides the token's length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenHash([u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }

    /// Takes the same time whichever matches, and however nearly.
    fn is_among(&self, known: &[Self]) -> bool {
        let matches = known.iter().map(|other| self.0.ct_eq(&other.0));
        matches.fold(Choice::from(0), |any, this| any | this).into()
    }
}

pub fn unauthorized(detail: &str) -> Error {
    Error::new(Code::Unauthorized, detail)
}
