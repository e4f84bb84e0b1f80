//! The scheduled clean-up. It only frees space: no answer depends on it.

use fencepost::store::SqlLease;
use fencepost_service::{Database, DatabaseKind, Result, sweep};
use serde_json::json;

use crate::scope::Scope;
use crate::{log, sandboxes};

/// The database calls that removing one sandbox may take.
const CALLS_PER_SANDBOX: u32 = 3;
/// A paid plan allows an invocation this many D1 calls, however many subrequests it allows.
const MOST_D1_CALLS: u32 = 1000;

pub async fn run(scope: &Scope) {
    let kinds = DatabaseKind::ALL.into_iter();
    for kind in kinds.filter(|kind| scope.config.backends.has_database(*kind)) {
        report(kind.name(), on(scope, kind, sweep_records).await);
    }
    if scope.config.backends.has_database(DatabaseKind::D1) {
        report("sandboxes", sweep_sandboxes(scope).await);
    }
}

async fn sweep_records(database: &Database) -> Result<u64> {
    let records = sweep::records(&database.sql()).await?;
    SqlLease::new(database.sql()).sweep().await?;
    Ok(records)
}

/// Runs with sandboxes off too, since they may have been on.
async fn sweep_sandboxes(scope: &Scope) -> Result<u64> {
    let list = sandboxes::list_with(scope, sandboxes::USUAL_CAPS)?;
    let calls = scope.config.subrequest_limit.min(MOST_D1_CALLS) * 2 / 3;
    let (mut removed, mut failure) = (0, None);
    for sandbox in list.ended(calls / CALLS_PER_SANDBOX).await? {
        let remove = async |data: &Database| list.remove(&sandbox, &data.sql()).await;
        // One database that is down must not keep the others' sandboxes.
        match on(scope, sandbox.settings.database, remove).await {
            Ok(()) => removed += 1,
            Err(error) => failure = Some(error),
        }
    }
    failure.map_or(Ok(removed), Err)
}

async fn on<T>(
    scope: &Scope,
    kind: DatabaseKind,
    work: impl AsyncFnOnce(&Database) -> Result<T>,
) -> Result<T> {
    let database = scope.database(kind)?;
    let outcome = work(&database).await;
    database.close().await;
    outcome
}

fn report(subject: &str, outcome: Result<u64>) {
    match outcome {
        Ok(removed) => log::info("sweep", &json!({ "subject": subject, "removed": removed })),
        Err(error) => log::error(
            "sweep",
            &json!({ "subject": subject, "detail": error.detail }),
        ),
    }
}
