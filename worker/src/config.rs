//! The deployment's settings, read once for each isolate.

use std::cell::RefCell;
use std::rc::Rc;

use fencepost_service::limits::DEFAULT_WAIT_MS;
use fencepost_service::{DatabaseKind, Error, Result, SandboxCaps, Settings, Strategy};
use worker::Env;
use worker::worker_sys::Fetcher;

use crate::backends::Configured;
use crate::caller::{Caller, TokenHash};
use crate::http::cors::AllowList;
use crate::sandboxes;
use crate::vars::{self, Vars};

/// What the free plan allows, so that a deployment that says nothing is safe on every plan.
const DEFAULT_SUBREQUEST_LIMIT: u64 = 50;
/// A write must end within the 30 s that the host grants after its caller hangs up.
const LONGEST_WAIT_MS: u64 = 25_000;

pub struct Config {
    pub api_tokens: Vec<TokenHash>,
    pub locks_tokens: Vec<TokenHash>,
    /// Whom those tokens stand for, or why its settings cannot be used.
    pub deployment: Result<Rc<Caller>>,
    /// `None` while sandboxes are off.
    pub sandboxes: Option<SandboxCaps>,
    pub backends: Configured,
    pub peer: Option<Fetcher>,
    pub instance: String,
    pub cors: AllowList,
    pub log_requests: bool,
    pub subrequest_limit: u32,
}

thread_local! {
    static LAST_READ: RefCell<Option<(Env, Rc<Config>)>> = const { RefCell::new(None) };
}

impl Config {
    /// The host may keep an isolate when only its bindings change. It then passes a new `env`.
    pub fn of(env: Env) -> Result<Rc<Self>> {
        LAST_READ.with_borrow_mut(|last| match last {
            Some((known, config)) if **known == *env => Ok(config.clone()),
            _ => {
                let config = Rc::new(Self::read(Vars(&env))?);
                *last = Some((env, config.clone()));
                Ok(config)
            }
        })
    }

    fn read(vars: Vars) -> Result<Self> {
        let backends = Configured::read(vars)?;
        let subrequest_limit =
            vars.number("SUBREQUEST_LIMIT", DEFAULT_SUBREQUEST_LIMIT..=10_000_000)?;
        Ok(Self {
            api_tokens: read_tokens(vars, ["API_TOKEN", "API_TOKEN_NEXT"]),
            locks_tokens: read_tokens(vars, ["LOCKS_TOKEN", "LOCKS_TOKEN_NEXT"]),
            deployment: read_settings(vars, &backends)
                .map(Caller::deployment)
                .map(Rc::new),
            sandboxes: sandboxes::read_caps(vars)?,
            backends,
            peer: vars.binding("PEER"),
            instance: vars.text("INSTANCE").unwrap_or_else(|| "a".into()),
            cors: AllowList::read(vars)?,
            log_requests: vars.flag("LOG_REQUESTS")?.unwrap_or(true),
            subrequest_limit: subrequest_limit.unwrap_or(DEFAULT_SUBREQUEST_LIMIT) as u32,
        })
    }
}

fn read_tokens(vars: Vars, names: [&str; 2]) -> Vec<TokenHash> {
    let tokens = names.into_iter().filter_map(|name| vars.text(name));
    tokens.map(|token| TokenHash::of(&token)).collect()
}

fn read_settings(vars: Vars, backends: &Configured) -> Result<Settings> {
    let strategy = vars
        .word("STRATEGY")
        .map(|name| safe_strategy(&name))
        .transpose()?;
    let database = vars
        .word("DATABASE")
        .map(|name| database(&name))
        .transpose()?;
    let (strategy, database) = (strategy.unwrap_or_default(), database.unwrap_or_default());
    if let Some(obstacle) = backends.obstacle(strategy, database) {
        return Err(Error::unavailable(format!(
            "STRATEGY {} cannot run on DATABASE {}: {obstacle}",
            strategy.name(),
            database.name()
        )));
    }
    Ok(Settings {
        strategy,
        database,
        lease_ms: vars.number("LEASE_MS", 10..=60_000)?,
        wait_ms: vars
            .number("WAIT_MS", 0..=LONGEST_WAIT_MS)?
            .unwrap_or(DEFAULT_WAIT_MS),
        ..Settings::default()
    })
}

fn safe_strategy(name: &str) -> Result<Strategy> {
    let safe = Strategy::ALL
        .into_iter()
        .filter(|strategy| strategy.is_safe());
    let choices = format!(
        "one of {}",
        safe.map(Strategy::name).collect::<Vec<_>>().join(", ")
    );
    match name.parse::<Strategy>() {
        Ok(strategy) if strategy.is_safe() => Ok(strategy),
        Ok(_) => Err(Error::unavailable(format!(
            "the variable STRATEGY is \"{name}\", which is unsafe and only for sandboxes: \
             choose {choices}"
        ))),
        Err(_) => Err(vars::wrong("STRATEGY", &choices, name)),
    }
}

fn database(name: &str) -> Result<DatabaseKind> {
    let found = DatabaseKind::ALL
        .into_iter()
        .find(|database| database.name() == name);
    found.ok_or_else(|| vars::wrong("DATABASE", "one of d1, postgres, mysql", name))
}
