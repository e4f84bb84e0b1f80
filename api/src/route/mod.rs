//! One route. Its handler's types decide both how a request is parsed and how it is described.

mod call;
mod schemas;
pub mod step;
mod write;

use std::sync::Arc;

use fencepost::platform::{BoxFuture, MaybeSend};
use fencepost_service::{Code, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

pub use self::call::{Call, Scope};
pub use self::schemas::Schemas;
use self::write::{Fields, ReadCommand};
use crate::deployment::Access;
use crate::http::parse::{self, Nothing};
use crate::http::{JSON, Reply};

/// The routes under one heading of the reference.
pub struct Group {
    pub name: &'static str,
    pub routes: Vec<Arc<Route>>,
}

impl Group {
    pub fn new(name: &'static str, routes: impl IntoIterator<Item = Route>) -> Self {
        let routes = routes.into_iter().map(Arc::new).collect();
        Self { name, routes }
    }
}

type Handler = Box<dyn Fn(Arc<Call>) -> BoxFuture<'static, Result<Reply>> + Send + Sync>;
type Describe = fn(&mut Schemas) -> Value;

pub struct Route {
    pub method: &'static str,
    /// With at most one `{parameter}`.
    pub path: &'static str,
    /// The `operationId`, after which generated clients name their methods.
    pub name: &'static str,
    pub about: &'static str,
    pub access: Access,
    /// The status and the media type of a success.
    pub status: u16,
    pub media_type: &'static str,
    /// The errors that are particular to this route.
    pub refusals: &'static [Code],
    /// Whether it runs under the tenant's strategy.
    pub is_write: bool,
    /// If it takes an `Idempotency-Key`: what a repeat gets.
    pub repeat: Option<&'static str>,
    /// What a request counts for besides its body, if even a small one can take much memory.
    pub extra_bytes: usize,
    /// The members of the OpenAPI operation that say what it takes.
    pub input: Describe,
    /// The schema of a success.
    pub output: Describe,
    /// The members of a success that release 0.1.0 did not store with its answers.
    pub replay_may_lack: &'static [&'static str],
    /// Whether it runs other routes as its steps, and so refuses as any of them does.
    pub has_steps: bool,
    /// If it can be a step of a transaction: how that is read.
    step: Option<ReadCommand>,
    handler: Handler,
}

impl Route {
    /// A route such as `"GET /v1/stock/{sku}"` whose handler gives the JSON of its reply.
    pub fn new<I: Input, O: Serialize + ToSchema, F>(
        line: &'static str,
        name: &'static str,
        handle: impl Fn(Arc<Call>, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<O>> + MaybeSend + 'static,
    {
        Self::raw::<I, O, _>(line, name, move |call, input| {
            let (status, output) = (call.route.status, handle(call.clone(), input));
            async move { Ok(Reply::json(status, &output.await?)) }
        })
    }

    /// A route whose handler makes the whole reply, with a body in the shape of `O`.
    pub fn raw<I: Input, O: ToSchema, F>(
        line: &'static str,
        name: &'static str,
        handle: impl Fn(Arc<Call>, I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Reply>> + MaybeSend + 'static,
    {
        let handler: Handler = Box::new(move |call| {
            let reply = I::read(&call).map(|input| handle(call, input));
            Box::pin(async { reply?.await })
        });
        Self::assemble(line, name, I::describe, Schemas::refer::<O>, handler)
    }

    /// Not generic, so that its code exists once.
    fn assemble(
        line: &'static str,
        name: &'static str,
        input: Describe,
        output: Describe,
        handler: Handler,
    ) -> Self {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        Self {
            method,
            path,
            name,
            about: "",
            access: Access::Token,
            status: 200,
            media_type: JSON,
            refusals: &[],
            is_write: false,
            repeat: None,
            extra_bytes: 0,
            input,
            output,
            replay_may_lack: &[],
            has_steps: false,
            step: None,
            handler,
        }
    }

    /// The first sentence becomes the summary.
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Says that it takes an `Idempotency-Key`, and what a repeat gets.
    pub fn keyed(self, repeat: &'static str) -> Self {
        let repeat = Some(repeat);
        Self { repeat, ..self }
    }

    pub fn extra_bytes(self, extra_bytes: usize) -> Self {
        Self {
            extra_bytes,
            ..self
        }
    }

    pub fn creates(self) -> Self {
        Self {
            status: 201,
            ..self
        }
    }

    pub fn media_type(self, media_type: &'static str) -> Self {
        Self { media_type, ..self }
    }

    pub fn refuses(self, refusals: &'static [Code]) -> Self {
        Self { refusals, ..self }
    }

    pub fn replay_may_lack(self, replay_may_lack: &'static [&'static str]) -> Self {
        Self {
            replay_may_lack,
            ..self
        }
    }

    pub fn parameter(&self) -> Option<&'static str> {
        self.path.split(['{', '}']).nth(1)
    }
}

/// What a handler takes. Whatever else a request holds is refused by name.
pub trait Input: Sized + 'static {
    fn read(call: &Call) -> Result<Self>;
    fn describe(schemas: &mut Schemas) -> Value;
}

pub struct Body<T>(pub T);
pub struct Query<T>(pub T);

impl Input for () {
    fn read(call: &Call) -> Result<Self> {
        parse::query::<Nothing>(call.query())?;
        Self::from_json(&call.body)
    }

    fn describe(_: &mut Schemas) -> Value {
        Value::Object(Default::default())
    }
}

impl<T: DeserializeOwned + ToSchema + 'static> Input for Body<T> {
    fn read(call: &Call) -> Result<Self> {
        parse::query::<Nothing>(call.query())?;
        Self::from_json(&call.body)
    }

    fn describe(schemas: &mut Schemas) -> Value {
        schemas.body::<T>()
    }
}

impl<T: DeserializeOwned + IntoParams + 'static> Input for Query<T> {
    fn read(call: &Call) -> Result<Self> {
        parse::query(call.query()).map(Self)
    }

    fn describe(schemas: &mut Schemas) -> Value {
        schemas.query::<T>()
    }
}
