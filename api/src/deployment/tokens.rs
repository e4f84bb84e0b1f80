//! Whose data a token opens.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use fencepost_service::{Code, Error, Result, Settings, Tenant, bearer_token};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::Deployment;
use crate::vars::{Vars, misconfigured};

/// The token of `.env`, which everyone knows.
pub const DEV_TOKEN: &str = "dev";
pub const TOKEN_NAMES: [&str; 6] = [
    "API_TOKEN",
    "API_TOKEN_NEXT",
    "LOCKS_TOKEN",
    "LOCKS_TOKEN_NEXT",
    "STOREFRONT_TOKEN",
    "STOREFRONT_TOKEN_NEXT",
];

/// Who may call a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// With an API token or a sandbox's.
    Token,
    /// With either of those, or with `LOCKS_TOKEN`.
    Locks,
    /// With an API token, a sandbox's, or `STOREFRONT_TOKEN`. It must name no customer and no order.
    Storefront,
    /// Only with a sandbox's token.
    Sandbox,
}

/// Whose data a request reaches, and how it is written.
#[derive(Clone)]
pub struct Caller {
    pub tenant: Tenant,
    pub settings: Settings,
    /// Whether anyone may have its token, as with a sandbox's or a storefront's.
    pub is_stranger: bool,
}

pub(super) struct Tokens {
    api: Vec<TokenHash>,
    locks: Vec<TokenHash>,
    storefront: Vec<TokenHash>,
}

impl Tokens {
    /// Fails if the token that pages publish would open more than stock.
    pub fn read(vars: Vars) -> Result<Self> {
        let (secret, public) = TOKEN_NAMES.split_at(4);
        for public in public {
            let token = vars.text(public);
            let is_same = |name: &&&str| token.is_some() && vars.text(name) == token;
            if let Some(secret) = secret.iter().find(is_same) {
                let cause = format!(
                    "it is the same as {secret}, and a page would publish that. Replace both"
                );
                return Err(misconfigured(public, cause));
            }
        }
        let read = |names: &[&str]| {
            let tokens = names.iter().filter_map(|name| vars.text(name));
            tokens.map(|token| TokenHash::of(&token)).collect()
        };
        Ok(Self {
            api: read(&secret[..2]),
            locks: read(&secret[2..]),
            storefront: read(public),
        })
    }
}

impl Deployment {
    /// The deployment itself, if `token` is one of its own that gives this access.
    pub fn authenticate(&self, token: &str, access: Access) -> Result<Caller> {
        let (hash, tokens) = (TokenHash::of(token), &self.tokens);
        let (is_api_token, is_locks_token) =
            (hash.is_among(&tokens.api), hash.is_among(&tokens.locks));
        let is_storefront_token = hash.is_among(&tokens.storefront);
        Err(unauthorized(match access {
            Access::Sandbox => "this route takes only the token of a sandbox",
            _ if is_api_token || (is_locks_token && access == Access::Locks) => {
                return self.own_caller();
            }
            Access::Storefront if is_storefront_token => {
                return Ok(Caller {
                    is_stranger: true,
                    ..self.own_caller()?
                });
            }
            _ if is_storefront_token => {
                "STOREFRONT_TOKEN opens only GET /v1/stock, /v1/stock/{sku} and /v1/availability"
            }
            _ if is_locks_token => "LOCKS_TOKEN opens only /v1/locks, and no DELETE there",
            _ if token == DEV_TOKEN && tokens.api.is_empty() => {
                "API_TOKEN is not configured, or is \"dev\", which works only over loopback"
            }
            _ if tokens.api.is_empty() => {
                "API_TOKEN is not configured, so the deployment's data is closed"
            }
            _ => "the token is wrong",
        }))
    }

    /// The deployment, as a caller of its own data.
    pub fn own_caller(&self) -> Result<Caller> {
        Ok(Caller {
            tenant: Tenant::main(),
            settings: self.settings.clone()?,
            is_stranger: false,
        })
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
