//! One route. Its handler's types decide both how a request is parsed and how it is described.

use fencepost::platform::BoxFuture;
use fencepost_service::{Code, Result, Service};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::Call;
use crate::http::parse::{self, Nothing};
use crate::http::{Incoming, JSON, Reply};
use crate::reference::Schemas;

/// Who may call a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// With an API token or a sandbox's.
    Token,
    /// With either of those, or with `LOCKS_TOKEN`.
    Locks,
    /// Only with a sandbox's token.
    Sandbox,
}

type Handler = Box<dyn for<'a> Fn(&'a Call) -> BoxFuture<'a, Result<Reply>>>;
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
    /// Whether it runs under the tenant's strategy, and so takes an `Idempotency-Key`.
    pub is_write: bool,
    /// The members of the OpenAPI operation that say what it takes.
    pub input: Describe,
    /// The schema of a success.
    pub output: Describe,
    before_and_after_parameter: (&'static str, Option<&'static str>),
    handler: Handler,
}

impl Route {
    /// A route such as `"GET /v1/stock/{sku}"` whose handler gives the JSON of its reply.
    pub fn new<I: Input, O: Serialize + ToSchema>(
        line: &'static str,
        name: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<O> + Copy + 'static,
    ) -> Self {
        Self::raw::<I, O>(line, name, async move |call: &Call, input| {
            Ok(Reply::json(call.route.status, &handle(call, input).await?))
        })
    }

    /// A route that reads the caller's data.
    pub fn read<I: Input, O: Serialize + ToSchema>(
        line: &'static str,
        name: &'static str,
        read: impl AsyncFn(&Service, &Call, I) -> Result<O> + Copy + 'static,
    ) -> Self {
        Self::new(line, name, async move |call: &Call, input| {
            call.with_service(async |service| read(service, call, input).await)
                .await
        })
    }

    /// A route whose handler makes the whole reply, with a body in the shape of `O`.
    pub fn raw<I: Input, O: ToSchema>(
        line: &'static str,
        name: &'static str,
        handle: impl AsyncFn(&Call, I) -> Result<Reply> + Copy + 'static,
    ) -> Self {
        let handler: Handler = Box::new(move |call| {
            Box::pin(async move { handle(call, I::read(call.request)?).await })
        });
        Self::assemble(line, name, I::describe, Schemas::refer::<O>, handler)
    }

    /// Not generic, so that its code exists once.
    pub(super) fn assemble(
        line: &'static str,
        name: &'static str,
        input: Describe,
        output: Describe,
        handler: Handler,
    ) -> Self {
        let (method, path) = line.split_once(' ').unwrap_or_default();
        let (before, rest) = path.split_once('{').unwrap_or((path, ""));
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
            input,
            output,
            before_and_after_parameter: (before, rest.split_once('}').map(|(_, after)| after)),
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

    pub fn parameter(&self) -> Option<&'static str> {
        self.path.split(['{', '}']).nth(1)
    }

    /// If `path` is this route's, the segment that stands for its parameter.
    pub(super) fn matches<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (before, after) = self.before_and_after_parameter;
        let rest = path.strip_prefix(before)?;
        match after {
            Some(after) => rest
                .strip_suffix(after)
                .filter(|segment| !segment.contains('/')),
            None => rest.is_empty().then_some(rest),
        }
    }

    pub(super) fn run<'a>(&self, call: &'a Call) -> BoxFuture<'a, Result<Reply>> {
        (self.handler)(call)
    }
}

/// What a handler takes. Whatever else a request holds is refused by name.
pub trait Input: Sized + 'static {
    fn read(request: &Incoming) -> Result<Self>;
    fn describe(schemas: &mut Schemas) -> Value;
}

pub struct Body<T>(pub T);
pub struct Query<T>(pub T);

impl Input for () {
    fn read(request: &Incoming) -> Result<Self> {
        parse::query::<Nothing>(request.path_and_query().1)?;
        parse::json::<Nothing>(&request.body).map(drop)
    }

    fn describe(_: &mut Schemas) -> Value {
        Value::Object(Default::default())
    }
}

impl<T: DeserializeOwned + ToSchema + 'static> Input for Body<T> {
    fn read(request: &Incoming) -> Result<Self> {
        parse::query::<Nothing>(request.path_and_query().1)?;
        parse::json(&request.body).map(Self)
    }

    fn describe(schemas: &mut Schemas) -> Value {
        schemas.body::<T>()
    }
}

impl<T: DeserializeOwned + IntoParams + 'static> Input for Query<T> {
    fn read(request: &Incoming) -> Result<Self> {
        parse::query(request.path_and_query().1).map(Self)
    }

    fn describe(schemas: &mut Schemas) -> Value {
        schemas.query::<T>()
    }
}
