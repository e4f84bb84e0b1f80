//! Routes that run a command under the caller's strategy.

use std::sync::Arc;

use fencepost_service::{Answer, Command, Id, Result, Subject, Traced};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::{Body, Call, Handler, Input, Route, Schemas};
use crate::http::parse::{self, Nothing};
use crate::http::{JSON, LoggedWrite, Reply};

const REPEAT: &str = "For 7 days, a repeat of a write that took effect gets the first answer again \
    and has no second effect.";

/// Makes a write's command of its path and its body. A transaction's step has both in one object.
pub type ReadCommand = Arc<dyn Fn(ReadId, &str) -> Result<Command> + Send + Sync>;
type ReadRequest = Box<dyn Fn(&Call) -> Result<Command> + Send + Sync>;

/// Reads the parameter in a write's path.
pub type ReadId<'a> = &'a dyn Fn() -> Result<Id>;

/// What a write takes besides its path. It cannot be a query, which a step does not have.
pub trait Fields: Input {
    fn from_json(json: &str) -> Result<Self>;
}

impl Fields for () {
    fn from_json(json: &str) -> Result<Self> {
        parse::json::<Nothing>(json).map(drop)
    }
}

impl<T: DeserializeOwned + ToSchema + 'static> Fields for Body<T> {
    fn from_json(json: &str) -> Result<Self> {
        parse::json(json).map(Self)
    }
}

impl Route {
    /// A route that turns its input into a command, whose answer has the shape of `O`. It is also a
    /// step of transactions.
    pub fn write<I: Fields, O: ToSchema>(
        line: &'static str,
        name: &'static str,
        command: fn(ReadId, I) -> Result<Command>,
    ) -> Self {
        let step: ReadCommand = Arc::new(move |id, body| command(id, I::from_json(body)?));
        let mut route = Self::command::<I, O>(line, name, from_request(step.clone()));
        route.step = Some(step);
        route
    }

    /// A write that reads its request itself, and so is no step. `I` only describes it.
    pub fn command<I: Input, O: ToSchema>(
        line: &'static str,
        name: &'static str,
        read: ReadRequest,
    ) -> Self {
        let mut route = Self::assemble(line, name, I::describe, Schemas::refer::<O>, runner(read));
        route.is_write = true;
        route.keyed(REPEAT)
    }

    pub fn not_a_step(self) -> Self {
        Self { step: None, ..self }
    }
}

fn from_request(read: ReadCommand) -> ReadRequest {
    Box::new(move |call| {
        parse::query::<Nothing>(call.query())?;
        read(&|| call.id(), &call.body)
    })
}

fn runner(read: ReadRequest) -> Handler {
    Box::new(move |call| {
        let command = read(&call);
        Box::pin(run(call, command))
    })
}

async fn run(call: Arc<Call>, command: Result<Command>) -> Result<Reply> {
    let header = parse::idempotency_key(&call.head.headers);
    let callers_key = header.clone().ok().flatten().map(|(_, key)| key);
    let (mut reply, subject) = match write(&call, header, command).await {
        Ok(Traced { result, mut trace }) => {
            let (mut reply, subject) = (reply(result), trace.subject.take());
            reply.trace = Some(trace);
            (reply, *subject.unwrap_or_default())
        }
        Err(error) => (error.into(), subject_of_unread(&call.body)),
    };
    // With `outcome_unknown`, a caller who sent no key is given ours.
    let given_key = || reply.error.as_ref()?.idempotency_key.clone();
    reply.write = Some(Box::new(LoggedWrite {
        idempotency_key: callers_key.or_else(given_key),
        subject,
    }));
    Ok(reply)
}

async fn write(
    call: &Call,
    header: Result<Option<(String, Id)>>,
    command: Result<Command>,
) -> Result<Traced> {
    // The pipeline stores the header's own spelling too, where that is short enough to be a key.
    let key = header?.map(|(header, key)| Id::parse("Idempotency-Key", &header).unwrap_or(key));
    let write = (call.service()?).write_since(call.scope.arrived_ms, command?, key);
    Ok(write.await)
}

fn reply(result: Result<Answer>) -> Reply {
    match result {
        Ok(answer) if answer.replayed => {
            Reply::text(answer.status, JSON, answer.body).header("idempotent-replayed", "true")
        }
        Ok(answer) => Reply::text(answer.status, JSON, answer.body),
        Err(error) => error.into(),
    }
}

/// A write that was refused before it became a command can still be found by its reference.
fn subject_of_unread(body: &str) -> Subject {
    #[derive(Deserialize)]
    struct Referenced {
        reference: Id,
    }
    let referenced = serde_json::from_str::<Referenced>(body).ok();
    Subject {
        reference: referenced.map(|it| it.reference),
        ..Subject::default()
    }
}
