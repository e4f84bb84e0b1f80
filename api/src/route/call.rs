//! A request that has found its route and been let in.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{Request, Response};
use fencepost::Runtime;
use fencepost_service::{Error, Id, Result, Service};
use serde_json::json;
use tower_service::Service as _;

use super::{Group, Route};
use crate::deployment::{Access, Caller, Deployment, unauthorized};
use crate::host::Connection;
use crate::http::{Admission, Reply, Sendable, parse};

/// What a request can reach. It travels through the router as an extension.
#[derive(Clone)]
pub struct Scope {
    pub deployment: Arc<Deployment>,
    pub table: Arc<[Group]>,
    pub router: Router,
    pub connection: Arc<dyn Connection>,
    pub runtime: Arc<dyn Runtime>,
    pub request_id: String,
    /// When its headers arrived. Its body may come much later.
    pub arrived_ms: u64,
}

impl Scope {
    /// Has the router answer `request`, in this scope.
    pub async fn dispatch(self, mut request: Request<Body>) -> Response<Body> {
        let mut router = self.router.clone();
        request.extensions_mut().insert(Sendable::new(self));
        let Ok(response) = router.call(request).await;
        response
    }

    /// Logs the words of a back end's failure, which can name its address or its user, and gives an
    /// error that a stranger may see.
    pub fn hide_cause(&self, error: Error) -> Error {
        let request_id = &self.request_id;
        let cause = json!({ "request_id": request_id, "detail": error.detail });
        self.deployment.log(true, "backend", &cause);
        let detail = format!("a back end failed; the log has the cause under {request_id}");
        Error { detail, ..error }
    }

    /// The other end of [`dispatch`](Self::dispatch).
    pub fn take_from(head: &mut Parts) -> Self {
        let scope = head.extensions.remove::<Sendable<Self>>();
        Self::clone(&scope.expect("requests come only through dispatch"))
    }
}

pub struct Call {
    pub scope: Scope,
    pub route: Arc<Route>,
    pub head: Parts,
    pub body: String,
    pub admission: Arc<Admission>,
    pub caller: Option<Caller>,
    pub service: OnceLock<Result<Service>>,
}

impl Call {
    /// Runs the route's handler, and closes the connection that it may have opened.
    pub async fn run(self: Arc<Self>) -> Result<Reply> {
        let reply = (self.route.handler)(self.clone()).await;
        if let Some(Ok(service)) = self.service.get() {
            service.database.close().await;
        }
        let mut reply = reply?;
        if let (Access::Token | Access::Storefront, Some(bytes)) =
            (self.route.access, reply.large_bytes())
        {
            reply.room = Some(match self.route.is_write {
                // It has taken effect, and cannot be refused now. It keeps the room that it had.
                true => self.admission.clone(),
                false => (self.admission).for_reply(bytes, self.scope.runtime.now_ms())?,
            });
        }
        Ok(reply)
    }

    pub fn caller(&self) -> Result<&Caller> {
        (self.caller.as_ref()).ok_or_else(|| unauthorized("this route needs a token"))
    }

    /// The caller's data.
    pub fn service(&self) -> Result<&Service> {
        let (scope, admission) = (&self.scope, Arc::downgrade(&self.admission));
        let open = || (scope.deployment).service(self.caller()?, &scope.runtime, admission);
        self.service
            .get_or_init(open)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The identifier in the path.
    pub fn id(&self) -> Result<Id> {
        let mut segments = self
            .route
            .path
            .split('/')
            .zip(self.head.uri.path().split('/'));
        let (_, segment) = segments
            .find(|(it, _)| it.starts_with('{'))
            .unwrap_or_default();
        parse::segment(self.route.parameter().unwrap_or_default(), segment)
    }

    pub fn query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }
}
