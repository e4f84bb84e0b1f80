//! The scheduled clean-up. It frees space, and does early what a later read would have to do.

use std::sync::{Arc, Weak};

use fencepost::Runtime;
use fencepost::store::SqlLease;
use fencepost_service::{DatabaseKind, Result, sweep};
use futures_util::future::join_all;
use serde_json::json;

use crate::deployment::Deployment;
use crate::lab;

/// Any part may take all the time and calls that the host allows. The expiries come last, since a
/// follower records those that are left.
pub async fn run(deployment: &Arc<Deployment>, runtime: &Arc<dyn Runtime>) {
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
    if deployment.settings.is_ok() {
        let recorded = record_expiries(deployment, runtime).await;
        report(deployment, "expiries", recorded);
    }
}

async fn record_expiries(deployment: &Arc<Deployment>, runtime: &Arc<dyn Runtime>) -> Result<u64> {
    let service = deployment.service(&deployment.own_caller()?, runtime, Weak::new())?;
    let mut recorded = 0;
    let outcome = loop {
        match service.record_expiries().await {
            Ok(0) => break Ok(recorded),
            Ok(more) => recorded += more as u64,
            Err(error) => break Err(error),
        }
    };
    service.database.close().await;
    outcome
}

async fn sweep_records(
    deployment: &Deployment,
    kind: DatabaseKind,
    runtime: &Arc<dyn Runtime>,
) -> Result<u64> {
    let database = deployment.database(kind, runtime)?;
    let removed = async {
        SqlLease::new(database.sql.clone()).sweep().await?;
        let copied = sweep::records(&database.sql).await? + sweep::events(&database.sql).await?;
        Ok(copied + sweep::copies(&database.sql).await?)
    };
    let removed = removed.await;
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
