//! From a URL to a lock client. No error quotes a URL that has not been checked for secrets.

use std::env;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches};
use fencepost::http::{Http, Request, Reqwest};
use fencepost::redis::Redis;
use fencepost::store::{Fair, Remote, SqlLease};
use fencepost::{Error, ErrorKind, Locks, Result};
use tokio::time::timeout;

use crate::settings::unquote;

pub const VARIABLE: &str = "FENCEPOST_STORE";
pub const HELP: &str = "\
The store is redis[s]://, postgres://, mysql://, or the http[s]:// of Fencepost or of a Redis REST API.
Fencepost takes LOCKS_TOKEN or API_TOKEN, and a REST API UPSTASH_REDIS_REST_TOKEN or KV_REST_API_TOKEN.
Other users can see flags, so give a URL that has a password as FENCEPOST_STORE.";

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn arguments() -> [Arg; 3] {
    let arguments = [
        Arg::new("store")
            .long("store")
            .value_name("URL")
            .env(VARIABLE)
            .hide_env_values(true)
            .help("Where the locks are kept"),
        Arg::new("key-prefix")
            .long("key-prefix")
            .value_name("TEXT")
            .help("On Redis: what your other clients put before each key"),
        Arg::new("allow-eviction")
            .long("allow-eviction")
            .action(ArgAction::SetTrue)
            .help("On Redis: takes locks even if maxmemory-policy may evict them"),
    ];
    arguments.map(|argument| argument.help_heading("Store"))
}

pub struct Store {
    pub locks: Locks,
    /// The server, if it is a Redis.
    pub redis: Option<Redis>,
}

impl Store {
    pub async fn open(matches: &ArgMatches) -> Result<Self> {
        let url = unquote(matches.get_one::<String>("store").map_or("", |url| url));
        let (scheme, _) = url.split_once("://").unwrap_or_default();
        let locks = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "rediss" => return Ok(Self::on_redis(Redis::from_url(url)?, matches)),
            "postgres" | "postgresql" | "mysql" => Locks::new(SqlLease::from_url(url)?),
            "http" | "https" if is_fencepost(url).await? => {
                Locks::new(Remote::new(url, &fencepost_token(url)?)?)
            }
            "http" | "https" => {
                return Ok(Self::on_redis(Redis::new(url, &rest_token(url)?)?, matches));
            }
            _ if url.is_empty() => {
                return Err(invalid(format!("give --store URL, or set {VARIABLE}")));
            }
            _ => {
                return Err(invalid(
                    "the store's URL must start with redis://, rediss://, postgres://, mysql://, \
                     https:// or http://",
                ));
            }
        };
        if matches.contains_id("key-prefix") {
            return Err(invalid("--key-prefix is only for a store that is a Redis"));
        }
        Ok(Self { locks, redis: None })
    }

    fn on_redis(redis: Redis, matches: &ArgMatches) -> Self {
        let prefix = matches.get_one::<String>("key-prefix");
        let redis = redis
            .lock_prefix(prefix.cloned().unwrap_or_default())
            .allow_eviction(matches.get_flag("allow-eviction"));
        Self {
            locks: Locks::new(Fair::new(redis.clone())),
            redis: Some(redis),
        }
    }
}

/// Asks without a token, and tells by the refusal. So neither kind of server is sent the other's.
async fn is_fencepost(url: &str) -> Result<bool> {
    // It refuses a URL with credentials, so this one may be shown.
    Remote::new(url, "none")?;
    let request = Request {
        url: format!("{}/v1/locks/batch", url.trim_end_matches('/')),
        headers: Vec::new(),
        body: String::new(),
    };
    let silent = |cause: String| Error::outage(format!("no answer from {url}: {cause}"));
    let reply = (timeout(PROBE_TIMEOUT, Reqwest::new()?.post(request)).await)
        .map_err(|_| silent(format!("it was given {PROBE_TIMEOUT:?}")))?
        .map_err(|error| silent(error.to_string()))?;
    let body: serde_json::Value = serde_json::from_str(&reply.body).unwrap_or_default();
    if body["code"].is_string() && body["status"] == reply.status {
        return Ok(true);
    }
    if reply.status == 401 && body["error"].is_string() {
        return Ok(false);
    }
    Err(Error::outage(format!(
        "{url} answered {}, and not as Fencepost or a Redis REST API does",
        reply.status
    )))
}

fn fencepost_token(url: &str) -> Result<String> {
    let token = variable("LOCKS_TOKEN").or_else(|| variable("API_TOKEN"));
    token.ok_or_else(|| invalid(format!("{url} is Fencepost: set LOCKS_TOKEN or API_TOKEN")))
}

/// A token that comes with the URL of another database is not this one's.
fn rest_token(url: &str) -> Result<String> {
    let token_for = |wanted: Option<&str>| {
        ["UPSTASH_REDIS_REST", "KV_REST_API"].iter().find_map(|it| {
            let own = variable(&format!("{it}_URL"));
            let own = own.as_deref().map(|url| url.trim_end_matches('/'));
            variable(&format!("{it}_TOKEN")).filter(|_| own == wanted)
        })
    };
    let token = token_for(Some(url.trim_end_matches('/'))).or_else(|| token_for(None));
    token.ok_or_else(|| {
        invalid(format!(
            "{url} is a Redis REST API: set UPSTASH_REDIS_REST_TOKEN, and leave \
             UPSTASH_REDIS_REST_URL unset or the same"
        ))
    })
}

/// Blank counts as not set.
fn variable(name: &str) -> Option<String> {
    Some(unquote(&env::var(name).ok()?).to_owned()).filter(|value| !value.is_empty())
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
