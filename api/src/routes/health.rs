//! Whether the deployment's back ends work, for anyone who asks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fencepost::platform::{BoxFuture, lock};
use fencepost::redis::Redis;
use fencepost_service::{Database, DatabaseKind, Error, Result};
use futures_util::future::join_all;
use serde::Serialize;
use utoipa::ToSchema;

use crate::deployment::Access;
use crate::route::{Call, Route, Scope};

const CHECK_TIMEOUT_MS: u64 = 5_000;
/// Anyone can ask, and each probe spends some of D1's daily quota of written rows.
const PROBE_KEPT_MS: u64 = 30_000;
const PROBE_POLL_MS: u64 = 25;

/// The latest trial write to a database.
#[derive(Clone)]
struct Probe {
    started_ms: u64,
    /// `None` while it is in flight.
    verdict: Option<Result<()>>,
}

/// By database. Requests share this, so it holds no waker, and those that wait for a verdict poll.
type Probes = Mutex<BTreeMap<&'static str, Probe>>;

pub fn route() -> Route {
    let probes = Arc::<Probes>::default();
    Route::new("GET /health", "checkHealth", move |call, ()| {
        health(call, probes.clone())
    })
    .about(
        "Check every configured back end. It is a 503 if the deployment's own data \
             cannot be written. The log has the cause of each failure.",
    )
    .access(Access::Open)
}

/// The state of the back ends.
#[derive(Serialize, ToSchema)]
struct Health {
    /// `ok`, or `degraded` if a back end fails that the deployment's own data can do without.
    status: &'static str,
    /// `ok` or `failing`, for each of `d1`, `postgres`, `mysql`, `redis`, `redlock-1` and so on.
    checks: BTreeMap<String, &'static str>,
}

async fn health(call: Arc<Call>, probes: Arc<Probes>) -> Result<Health> {
    let (scope, settings) = (&call.scope, call.scope.deployment.settings.clone()?);
    let mut running = Vec::new();
    for (name, check) in checks(scope, &probes) {
        running.push(run(scope, name, check));
    }
    let passed = BTreeMap::from_iter(join_all(running).await);
    let failing: Vec<_> = passed
        .iter()
        .filter(|(_, ok)| !**ok)
        .map(|(name, _)| name.as_str())
        .collect();
    let is_node = |name: &&str| name.starts_with("redlock");
    let nodes = passed.keys().map(String::as_str).filter(is_node).count();
    let failing_nodes = failing.iter().copied().filter(is_node).count();
    let needs = settings.strategy.needs();
    if failing.contains(&settings.database.name())
        || needs.redis && failing.contains(&"redis")
        || needs.redlock && failing_nodes * 2 >= nodes
    {
        return Err(Error::unavailable(format!(
            "failing: {}. A back end is down or set wrongly, or a database is read-only, \
             is full or lacks its migrations; the log says which",
            failing.join(", ")
        )));
    }
    let status = if failing.is_empty() { "ok" } else { "degraded" };
    let checks = passed
        .into_iter()
        .map(|(name, ok)| (name, if ok { "ok" } else { "failing" }));
    Ok(Health {
        status,
        checks: checks.collect(),
    })
}

type Check<'a> = BoxFuture<'a, Result<()>>;

fn checks<'a>(scope: &'a Scope, probes: &'a Probes) -> Vec<(String, Check<'a>)> {
    let (deployment, mut checks) = (&scope.deployment, Vec::<(String, Check)>::new());
    for kind in deployment.databases() {
        checks.push((
            kind.name().into(),
            Box::pin(check_database(scope, kind, probes)),
        ));
    }
    checks.extend(
        deployment
            .redis
            .clone()
            .map(|redis| ("redis".into(), check_redis(redis))),
    );
    match deployment.redlock.clone() {
        Some(Ok(nodes)) => {
            let numbered = nodes.into_iter().zip(1..);
            checks.extend(
                numbered.map(|(node, number)| (format!("redlock-{number}"), check_redis(Ok(node)))),
            );
        }
        Some(Err(error)) => checks.push(("redlock".into(), check_redis(Err(error)))),
        None => {}
    }
    checks
}

async fn check_database(scope: &Scope, kind: DatabaseKind, probes: &Probes) -> Result<()> {
    let database = scope.deployment.database(kind, &scope.runtime)?;
    let checked = match database.check_tables().await {
        Ok(()) => probe(scope, kind.name(), &database, probes).await,
        failed => failed,
    };
    database.close().await;
    checked
}

/// The verdict of this instance's recent trial write, or else of a new one.
async fn probe(
    scope: &Scope,
    name: &'static str,
    database: &Database,
    probes: &Probes,
) -> Result<()> {
    let runtime = &*scope.runtime;
    let probe = |started_ms, verdict| Probe {
        started_ms,
        verdict,
    };
    let started_ms = loop {
        {
            let (mut probes, now_ms) = (lock(probes), runtime.now_ms());
            match probes
                .get(name)
                .filter(|it| now_ms.abs_diff(it.started_ms) < PROBE_KEPT_MS)
            {
                Some(Probe {
                    verdict: Some(verdict),
                    ..
                }) => return verdict.clone(),
                Some(_) => {}
                None => {
                    probes.insert(name, probe(now_ms, None));
                    break now_ms;
                }
            }
        }
        runtime.sleep(PROBE_POLL_MS).await;
    };
    let verdict = database.check_write(runtime).await;
    lock(probes).insert(name, probe(started_ms, Some(verdict.clone())));
    verdict
}

fn check_redis(redis: Result<Redis>) -> Check<'static> {
    Box::pin(async { Ok(redis?.command(&["PING"]).await.map(drop)?) })
}

/// A back end's own words may name its host or its user, so they go only to the log.
async fn run(scope: &Scope, name: String, check: Check<'_>) -> (String, bool) {
    let outcome = scope.runtime.timeout(CHECK_TIMEOUT_MS, check).await;
    let outcome = outcome.unwrap_or_else(|| {
        Err(Error::unavailable(format!(
            "no answer within {CHECK_TIMEOUT_MS} ms"
        )))
    });
    if let Err(error) = &outcome {
        scope.deployment.log(
            true,
            "health",
            &serde_json::json!({ "backend": name, "detail": error.detail }),
        );
    }
    (name, outcome.is_ok())
}
