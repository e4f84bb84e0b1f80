//! The scheduled clean-up. It only frees space: no answer depends on it.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::store::SqlLease;
use fencepost_service::{DatabaseKind, Result, sweep};
use futures_util::future::join_all;
use serde_json::json;

use crate::deployment::Deployment;
use crate::lab;

/// The records come last, since they may take all the time and calls that the host allows.
pub async fn run(deployment: &Deployment, runtime: &Arc<dyn Runtime>) {
    if deployment.host.has_database(DatabaseKind::D1) {
        report(
            deployment,
            "sandboxes",
            lab::sweep(deployment, runtime).await,
        );
    }
    let sweep = |kind: DatabaseKind| async move {
        report(
            deployment,
            kind.name(),
            sweep_records(deployment, kind, runtime).await,
        );
    };
    join_all(deployment.databases().map(sweep)).await;
}

async fn sweep_records(
    deployment: &Deployment,
    kind: DatabaseKind,
    runtime: &Arc<dyn Runtime>,
) -> Result<u64> {
    let database = deployment.database(kind, runtime)?;
    let removed = match SqlLease::new(database.sql.clone()).sweep().await {
        Ok(()) => sweep::records(&database.sql).await,
        Err(error) => Err(error.into()),
    };
    database.close().await;
    removed
}

fn report(deployment: &Deployment, subject: &str, outcome: Result<u64>) {
    let fields = match &outcome {
        Ok(removed) => json!({ "subject": subject, "removed": removed }),
        Err(error) => json!({ "subject": subject, "detail": error.detail }),
    };
    deployment.log(outcome.is_err(), "sweep", &fields);
}
