//! Routes that run a command under the caller's strategy.

use std::sync::Arc;

use fencepost_service::{Command, Id, Result, Traced};
use utoipa::ToSchema;

use super::{Call, Input, Route, Schemas};
use crate::http::{JSON, Reply, parse};

const REPEAT: &str = "For 7 days, a repeat of a write that took effect gets the first answer again \
    and has no second effect.";

impl Route {
    /// A route that turns its input into a command, whose answer has the shape of `O`.
    pub fn write<I: Input, O: ToSchema>(
        line: &'static str,
        name: &'static str,
        command: fn(&Call, I) -> Result<Command>,
    ) -> Self {
        let mut route = Self::assemble(
            line,
            name,
            I::describe,
            Schemas::refer::<O>,
            Box::new(move |call| {
                let command = I::read(&call).and_then(|input| command(&call, input));
                Box::pin(run(call, command))
            }),
        );
        route.is_write = true;
        route.keyed(REPEAT)
    }
}

async fn run(call: Arc<Call>, command: Result<Command>) -> Result<Reply> {
    // The pipeline stores the header's own spelling too, where that is short enough to be a key.
    let key = parse::idempotency_key(&call.head.headers)?;
    let key = key.map(|(header, key)| Id::parse("Idempotency-Key", &header).unwrap_or(key));
    let write = (call.service()?).write_since(call.scope.arrived_ms, command?, key);
    let Traced { result, trace } = write.await;
    let mut reply = match result {
        Ok(answer) if answer.replayed => {
            Reply::text(answer.status, JSON, answer.body).header("idempotent-replayed", "true")
        }
        Ok(answer) => Reply::text(answer.status, JSON, answer.body),
        Err(error) => error.into(),
    };
    reply.trace = Some(trace);
    Ok(reply)
}
