//! Routes that run a command under the caller's strategy.

use fencepost_service::{Command, Id, Result, Written};
use utoipa::ToSchema;

use super::route::Input;
use super::{Call, Route};
use crate::http::{Body, JSON, Reply, parse};
use crate::reference::Schemas;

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
                let command = I::read(call.request).and_then(|input| command(call, input));
                Box::pin(run(call, command))
            }),
        );
        route.is_write = true;
        route
    }
}

async fn run(call: &Call<'_>, command: Result<Command>) -> Result<Reply> {
    let key = call.request.idempotency_key.as_deref();
    let key = key
        .map(|key| parse::header::<Id>("Idempotency-Key", key))
        .transpose()?;
    let command = command?;
    let Written { result, mut trace } = call
        .with_service(async |service| Ok(service.write(command, key).await))
        .await?;
    let mut reply = match result {
        Ok(answer) if answer.replayed => {
            Reply::text(answer.status, JSON, answer.body).header("idempotent-replayed", "true")
        }
        Ok(answer) => Reply::text(answer.status, JSON, answer.body),
        Err(error) => call.discreet(error).into(),
    };
    if call.caller()?.is_sandbox()
        && let Body::Text(text) = &mut reply.body
    {
        trace.instance.clone_from(&call.scope.config.instance);
        *text = trace.attach(text);
    }
    reply.spans = trace.spans;
    Ok(reply)
}
