//! The deployment's Redis, and its Redlock nodes.

use fencepost::redis::Redis;
use fencepost_service::Result;

use super::Deployment;
use crate::vars::{Vars, misconfigured, missing};

const FEWEST_REDLOCK_NODES: usize = 3;

impl Deployment {
    pub(super) fn redis(&self) -> Result<Redis> {
        let what = "Redis: set UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN";
        self.redis.clone().ok_or_else(|| missing(what))?
    }

    pub(super) fn redlock(&self) -> Result<Vec<Redis>> {
        let what = "three or more Redis nodes: set REDLOCK_URLS and REDLOCK_TOKENS";
        self.redlock.clone().ok_or_else(|| missing(what))?
    }
}

/// Versions guard every commit, so a lock that Redis evicts costs only a retry.
fn redis(url: &str, token: &str) -> fencepost::Result<Redis> {
    Ok(Redis::new(url, token)?.allow_eviction(true))
}

pub(super) fn read_one(vars: Vars) -> Result<Option<Result<Redis>>> {
    let key_locking = vars.flag("REDIS_KEY_LOCKING")?.unwrap_or(false);
    let token = vars.text("UPSTASH_REDIS_REST_TOKEN").unwrap_or_default();
    let connect = |url: String| match redis(&url, &token) {
        Ok(redis) => Ok(redis.key_locking(key_locking)),
        Err(error) => Err(misconfigured("UPSTASH_REDIS_REST_URL or _TOKEN", error)),
    };
    Ok(vars.text("UPSTASH_REDIS_REST_URL").map(connect))
}

pub(super) fn read_redlock(vars: Vars) -> Option<Result<Vec<Redis>>> {
    let (urls, tokens) = (vars.list("REDLOCK_URLS"), vars.list("REDLOCK_TOKENS"));
    let wrong = |cause: String| misconfigured("REDLOCK_URLS or REDLOCK_TOKENS", cause);
    Some(match (urls.len(), tokens.len()) {
        (0, _) => return None,
        (nodes @ ..FEWEST_REDLOCK_NODES, _) => Err(wrong(format!(
            "Redlock needs three or more nodes, not {nodes}"
        ))),
        (nodes, count) if nodes != count => {
            Err(wrong(format!("there are {nodes} URLs and {count} tokens")))
        }
        _ => {
            let nodes = urls
                .iter()
                .zip(&tokens)
                .map(|(url, token)| redis(url, token));
            nodes
                .collect::<Result<_, _>>()
                .map_err(|error| wrong(error.to_string()))
        }
    })
}
