//! What the deployment says about itself, to anyone.

use std::collections::BTreeMap;

use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost_service::{DatabaseKind, Error, Result};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Access, Call, Group, Route};
use crate::http::Reply;
use crate::scope::Scope;
use crate::{log, reference};

const CHECK_TIMEOUT_MS: u64 = 5_000;
const HTML: &str = "text/html; charset=utf-8";
const PAGE_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub fn routes() -> Group {
    let routes = vec![
        Route::new("GET /health", "checkHealth", health)
            .about(
                "Check every configured back end. It is a 503 if the deployment's own data \
                 cannot be written. The log has the cause of each failure.",
            )
            .access(Access::Open),
        Route::raw::<_, Value>("GET /openapi.json", "getOpenApi", async |_: &Call, ()| {
            Ok(Reply::json(200, &reference::document()))
        })
        .about("Read this API's OpenAPI 3.1 document.")
        .access(Access::Open),
        Route::raw::<_, String>("GET /docs", "getReference", async |_: &Call, ()| {
            let page = Reply::text(200, HTML, reference::render(&reference::document()));
            Ok(page.header("content-security-policy", PAGE_POLICY))
        })
        .about("Read this API's reference as a page.")
        .access(Access::Open)
        .media_type("text/html"),
    ];
    Group {
        name: "Status",
        routes,
    }
}

/// The state of the back ends.
#[derive(Serialize, ToSchema)]
struct Health {
    /// `ok`, or `degraded` if a back end fails that the deployment's own data can do without.
    status: &'static str,
    /// `ok` or `failing`, for each of `d1`, `postgres`, `mysql`, `redis`, `redlock-1` and so on.
    checks: BTreeMap<String, &'static str>,
}

async fn health(call: &Call<'_>, (): ()) -> Result<Health> {
    let settings = call.scope.config.deployment.clone()?.settings;
    let checks = checks(call.scope)
        .into_iter()
        .map(|(name, check)| run(call.scope, name, check));
    let passed = BTreeMap::from_iter(join_all(checks).await);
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
            "failing: {}. A back end is down or set wrongly, or a database lacks its \
             migrations; the log says which",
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

fn checks(scope: &Scope) -> Vec<(String, Check<'_>)> {
    let backends = &scope.config.backends;
    let mut checks: Vec<(String, Check)> = Vec::new();
    for kind in DatabaseKind::ALL
        .into_iter()
        .filter(|kind| backends.has_database(*kind))
    {
        checks.push((kind.name().into(), Box::pin(check_database(scope, kind))));
    }
    checks.extend(
        backends
            .redis
            .clone()
            .map(|redis| ("redis".into(), check_redis(redis))),
    );
    match backends.redlock.clone() {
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

async fn check_database(scope: &Scope, kind: DatabaseKind) -> Result<()> {
    let database = scope.database(kind)?;
    let checked = database.check().await;
    database.close().await;
    checked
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
        log::error(
            "health",
            &serde_json::json!({ "backend": name, "detail": error.detail }),
        );
    }
    (name, outcome.is_ok())
}
