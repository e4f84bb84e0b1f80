//! The strategies, and where each can run.

use std::sync::Arc;

use fencepost_service::{DatabaseKind, Result, Strategy};
use serde::Serialize;
use utoipa::ToSchema;

use crate::deployment::Deployment;
use crate::route::Call;

/// What this deployment can run.
#[derive(Serialize, ToSchema)]
pub struct Strategies {
    items: Vec<StrategyOffer>,
    /// Always null: there is one page.
    #[schema(required)]
    next: Option<String>,
    /// What the deployment's own data uses. Null if that is set wrongly.
    #[schema(required)]
    default: Option<Choice>,
    /// Whether sandboxes can be opened.
    sandboxes: bool,
    /// The most instances that a sandbox can have.
    instances: u8,
}

/// One strategy, and where it can run.
#[derive(Serialize, ToSchema)]
struct StrategyOffer {
    name: Strategy,
    /// The others exist to be seen failing, and only a sandbox can choose them.
    safe: bool,
    databases: Vec<DatabaseKind>,
    /// Why it can run on none.
    #[schema(required)]
    reason: Option<String>,
    summary: &'static str,
    /// What it needs in any deployment.
    needs: &'static str,
}

/// A strategy on a database.
#[derive(Serialize, ToSchema)]
struct Choice {
    strategy: Strategy,
    database: DatabaseKind,
}

pub async fn list(call: Arc<Call>, sandboxes: bool) -> Result<Strategies> {
    let deployment = &call.scope.deployment;
    Ok(Strategies {
        items: Strategy::ALL
            .map(|strategy| offer(deployment, strategy))
            .into(),
        next: None,
        default: deployment.settings.as_ref().ok().map(|settings| Choice {
            strategy: settings.strategy,
            database: settings.database,
        }),
        sandboxes,
        instances: 1 + u8::from(deployment.host.peer().is_some()),
    })
}

fn offer(deployment: &Deployment, strategy: Strategy) -> StrategyOffer {
    let runs_on = |kind: &DatabaseKind| deployment.obstacle(strategy, *kind).is_none();
    let databases: Vec<_> = DatabaseKind::ALL.into_iter().filter(runs_on).collect();
    // What stops it on the most capable database at hand is what is left to mend.
    let most_capable = deployment.databases().next_back().unwrap_or_default();
    StrategyOffer {
        name: strategy,
        safe: strategy.is_safe(),
        reason: (deployment.obstacle(strategy, most_capable)).filter(|_| databases.is_empty()),
        databases,
        summary: summary(strategy),
        needs: needs(strategy),
    }
}

fn needs(strategy: Strategy) -> &'static str {
    match strategy.needs() {
        needs if needs.direct_connection => "an unpooled connection to PostgreSQL or MySQL",
        needs if needs.redis && needs.server => "Redis, and PostgreSQL or MySQL",
        needs if needs.server => "PostgreSQL or MySQL",
        needs if needs.redlock => "three or more Redis nodes",
        needs if needs.redis => "Redis",
        _ => "nothing",
    }
}

fn summary(strategy: Strategy) -> &'static str {
    use Strategy::*;
    match strategy {
        Optimistic => "Takes no lock, and starts again if what it read has changed.",
        Pessimistic => "Locks the database row with SELECT FOR UPDATE.",
        NamedLock => "Takes one of the database's own named locks.",
        SqlLease => "Queues for a lease that is kept in a database row.",
        RedisSpin => "Asks Redis for the lock again and again until it is free.",
        RedisPubsub => "Waits for Redis to announce a release, then races for the lock.",
        RedisFair => "Queues in Redis, which hands the lock straight to the next in line.",
        Redlock => "Takes the lock on a majority of independent Redis nodes.",
        RedisPessimistic => "Queues in Redis, then locks the database row.",
        DurableObject => "Queues for a lock in a Durable Object.",
        Batched => "Gathers the waiting writes, whatever their keys, and commits them together.",
        RedisLua => "Counts stock down in Redis to turn the surplus away, and batches the rest.",
        None => "Reads, decides and writes, with no protection.",
        Mutex => "Takes a lock that only its own instance knows of.",
        EarlyUnlock => "Takes a sound lock, and releases it before the commit.",
        ExpiredLease => "Takes a lease that runs out during the work.",
        ShareLock => "Reads under a shared row lock, then deadlocks on the update.",
    }
}
