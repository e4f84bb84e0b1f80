//! The list of sandboxes, their caps and their end.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost_service::{DatabaseKind, Error, Result, SandboxCaps, Sandboxes};

use crate::deployment::Deployment;
use crate::vars::{self, Vars};

const REMOVED_A_ROUND: u32 = 10_000;
const USUAL_CAPS: SandboxCaps = SandboxCaps {
    open: Some(200),
    requests: Some(2000),
    life_ms: 15 * 60 * 1000,
};
const LIFTED_CAPS: SandboxCaps = SandboxCaps {
    open: None,
    requests: None,
    life_ms: 7 * 24 * 60 * 60 * 1000,
};

/// `None` if sandboxes are off.
pub fn read_caps(vars: Vars) -> Result<Option<SandboxCaps>> {
    let base = match vars.word("SANDBOXES").as_deref() {
        None => return Ok(None),
        Some("unlimited") => LIFTED_CAPS,
        Some(word) => match vars::as_flag(word) {
            Some(true) => USUAL_CAPS,
            Some(false) => return Ok(None),
            None => return Err(vars::wrong("SANDBOXES", "on, off or unlimited", word)),
        },
    };
    let cap = |name| Ok::<_, Error>(vars.number(name, 1..=1_000_000_000)?.map(|cap| cap as u32));
    let life_ms = cap("SANDBOX_LIFE_SECONDS")?.map(|seconds| u64::from(seconds) * 1000);
    Ok(Some(SandboxCaps {
        open: cap("SANDBOX_LIMIT")?.or(base.open),
        requests: cap("SANDBOX_REQUESTS")?.or(base.requests),
        life_ms: life_ms.unwrap_or(base.life_ms),
    }))
}

/// It is in D1, wherever the sandboxes' data is.
pub fn open(
    deployment: &Deployment,
    runtime: &Arc<dyn Runtime>,
    caps: SandboxCaps,
) -> Result<Sandboxes> {
    Ok(Sandboxes {
        sql: deployment.database(DatabaseKind::D1, runtime)?.sql,
        runtime: runtime.clone(),
        caps,
    })
}

/// Removes those that have ended. It runs with sandboxes off too, since they may have been on.
pub async fn sweep(deployment: &Deployment, runtime: &Arc<dyn Runtime>) -> Result<u64> {
    let (list, mut removed) = (open(deployment, runtime, USUAL_CAPS)?, 0);
    loop {
        let (ended, mut outcome) = (list.ended(REMOVED_A_ROUND).await?, Ok(()));
        for kind in DatabaseKind::ALL {
            let mut group = ended.clone();
            group.retain(|sandbox| sandbox.settings.database == kind);
            let remove = async {
                let data = deployment.database(kind, runtime)?;
                let removed = list.remove(&group, &data.sql).await;
                data.close().await;
                removed
            };
            if !group.is_empty() {
                // One database that is down must not keep the others' sandboxes.
                outcome = outcome.and(remove.await);
            }
        }
        outcome?;
        removed += ended.len() as u64;
        if ended.len() < REMOVED_A_ROUND as usize {
            return Ok(removed);
        }
    }
}
