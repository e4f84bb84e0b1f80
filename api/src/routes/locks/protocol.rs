//! The routes that `Remote` and `Locks.service` call. Their forms belong to the `fencepost` crate.

use std::sync::Arc;

use fencepost::ErrorKind;
use fencepost::limits::MOST_OPERATIONS;
use fencepost::queue::{NamedOperation, Operation, Outcome};
use fencepost_service::{Error, Id, Prefix, Result, bounded_list};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Lock, check_home, claim, holders};
use crate::route::{Body, Call};

/// An operation of the queue protocol.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = Value)]
pub struct QueueOperation(Operation);

/// The answer to a `QueueOperation`.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct QueueOutcome(Outcome);

/// Up to 250 operations of the queue protocol, each with its lock's name.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueBatch {
    #[serde(deserialize_with = "bounded_list::<_, _, MOST_OPERATIONS>")]
    #[schema(value_type = Vec<Value>)]
    operations: Vec<NamedOperation>,
}

/// The answer to a `QueueBatch`.
#[derive(Serialize, ToSchema)]
pub struct QueueOutcomes {
    /// One for each operation, which is null if its object did not answer.
    #[schema(value_type = Vec<Value>)]
    outcomes: Vec<Option<Outcome>>,
}

/// Asks for the names of locks.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListLockNames {
    /// How they start. It may be empty.
    #[schema(value_type = String, max_length = 200)]
    prefix: Prefix,
}

/// The locks that are held or waited for.
#[derive(Serialize, ToSchema)]
pub struct LockNames {
    /// Sorted, and at most 100,000. Null from a Worker, whose objects cannot be listed.
    #[schema(required)]
    names: Option<Vec<String>>,
}

pub async fn step(
    call: Arc<Call>,
    Body(QueueOperation(operation)): Body<QueueOperation>,
) -> Result<QueueOutcome> {
    validate(&operation)?;
    match operation {
        Operation::Acquire(_) => claim(&call).await?,
        Operation::Inspect => {
            let status = holders::inspect(&call).await?;
            return Ok(QueueOutcome(Outcome::Status(status)));
        }
        _ => {}
    }
    Lock::of(&call)?.step(operation).await.map(QueueOutcome)
}

pub async fn step_each(
    call: Arc<Call>,
    Body(QueueBatch { mut operations }): Body<QueueBatch>,
) -> Result<QueueOutcomes> {
    let tenant = &call.caller()?.tenant;
    for NamedOperation { name, operation } in &mut operations {
        // Its answer can list 10,000 holders, and a batch of those would not fit in memory.
        if *operation == Operation::Inspect {
            return Err(Error::invalid("operations: an inspect must be sent alone"));
        }
        validate(operation)?;
        *name = tenant.user_lock(Id::parse("name", name)?.as_str());
    }
    if (operations.iter()).any(|it| matches!(it.operation, Operation::Acquire(_))) {
        claim(&call).await?;
    }
    let queues = call.scope.deployment.host.lock_queues()?;
    let replies = queues.apply_each(operations).await;
    let outcomes = replies.into_iter().map(|reply| reply.ok()).collect();
    Ok(QueueOutcomes { outcomes })
}

pub async fn names(call: Arc<Call>, Body(asked): Body<ListLockNames>) -> Result<LockNames> {
    let (tenant, queues) = (
        &call.caller()?.tenant,
        call.scope.deployment.host.lock_queues()?,
    );
    let prefix = tenant.user_lock(asked.prefix.as_str());
    let Some(names) = queues.names_in_use(&prefix) else {
        return Ok(LockNames { names: None });
    };
    check_home(&call).await?;
    let mut names = names.await.map_err(|error| match error.kind() {
        ErrorKind::Invalid => Error::invalid(format!("prefix: {error}")),
        _ => error.into(),
    })?;
    let start = tenant.user_lock("").len();
    names.iter_mut().for_each(|name| drop(name.drain(..start)));
    Ok(LockNames { names: Some(names) })
}

fn validate(operation: &Operation) -> Result<()> {
    let checked = operation.validate();
    checked.map_err(|error| Error::invalid(error.to_string()))
}
