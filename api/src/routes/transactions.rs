//! Several writes as one.

use fencepost_service::limits::TRANSACTION_STEPS;
use fencepost_service::{Command, Result, bounded_list};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::route::{Body, Call, Input, Route, step};

pub fn route() -> Route {
    let line = "POST /v1/transactions";
    let mut route = Route::command::<Body<NewTransaction>, Transaction>(
        line,
        "createTransaction",
        Box::new(read),
    );
    route.has_steps = true;
    route.about(
        "Do several writes, all or none. Each step sees those before it. A refusal is that step's \
         own problem, with its index as `step`.",
    )
}

fn read(call: &Call) -> Result<Command> {
    let Body(NewTransaction { steps }) = Input::read(call)?;
    let steps = steps.iter().enumerate();
    let commands = steps.map(|(index, step)| step::read(&call.scope.table, index, step));
    Ok(Command::transaction(commands.collect::<Result<_>>()?))
}

/// Writes that take effect together, in order.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTransaction {
    #[serde(deserialize_with = "bounded_list::<_, _, TRANSACTION_STEPS>")]
    #[schema(value_type = Vec<TransactionStep>, min_items = 1, max_items = 100)]
    steps: Vec<Box<RawValue>>,
}

/// A transaction that took effect.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes the service's answer")]
struct Transaction {
    /// Each step's reply, in order.
    results: Vec<TransactionResult>,
}

// The reference fills these two in from the table of routes.
#[derive(ToSchema)]
struct TransactionStep;
#[derive(ToSchema)]
struct TransactionResult;
