//! Whose data a token opens.

use std::cell::Cell;
use std::rc::Rc;

use fencepost_service::{
    Code, Error, Result, Sandbox, Sandboxes, Settings, Tenant, Time, bearer_token,
};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use crate::routes::Access;
use crate::sandboxes;
use crate::scope::Scope;

/// The deployment itself, or one sandbox.
pub struct Caller {
    pub tenant: Tenant,
    pub settings: Settings,
    /// Only a sandbox ends.
    pub expires_at: Option<Time>,
    pub has_two_instances: bool,
    is_peers_turn: Cell<bool>,
}

impl Caller {
    pub fn deployment(settings: Settings) -> Self {
        Self {
            tenant: Tenant::main(),
            settings,
            expires_at: None,
            has_two_instances: false,
            is_peers_turn: Cell::default(),
        }
    }

    pub fn sandbox(sandbox: Sandbox) -> Self {
        Self {
            tenant: sandbox.tenant,
            settings: sandbox.settings,
            expires_at: Some(sandbox.expires_at),
            has_two_instances: sandbox.instances == 2,
            is_peers_turn: Cell::default(),
        }
    }

    pub fn is_sandbox(&self) -> bool {
        self.expires_at.is_some()
    }

    /// True every second time, if there are two instances.
    pub fn take_turn(&self) -> bool {
        self.has_two_instances && self.is_peers_turn.replace(!self.is_peers_turn.get())
    }

    /// The caller that an `Authorization` header stands for, on a route with this access.
    pub async fn authenticate(
        scope: &Scope,
        authorization: Option<&str>,
        access: Access,
    ) -> Result<Rc<Self>> {
        let token = bearer_token(authorization.unwrap_or_default())
            .ok_or_else(|| unauthorized("send the header Authorization: Bearer TOKEN"))?;
        let (hash, config) = (TokenHash::of(token), &scope.config);
        let is_api_token = hash.is_among(&config.api_tokens);
        let is_locks_token = hash.is_among(&config.locks_tokens);
        let refusal = match access {
            Access::Token | Access::Locks if is_api_token => return config.deployment.clone(),
            Access::Locks if is_locks_token => return config.deployment.clone(),
            _ if token.starts_with(Sandboxes::TOKEN_PREFIX) => {
                return sandboxes::find(scope, token, hash).await;
            }
            Access::Sandbox => "this route takes only the token of a sandbox",
            _ if is_locks_token => "LOCKS_TOKEN opens only /v1/locks",
            _ if config.api_tokens.is_empty() => {
                "API_TOKEN is not configured, so the deployment's data is closed"
            }
            _ => "the token is wrong",
        };
        Err(unauthorized(refusal))
    }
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
