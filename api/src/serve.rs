//! What happens around every request: its settings, its id, `Server-Timing` and the log.

use std::fmt::Write;
use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use fencepost::Runtime;
use fencepost_service::{Code, Result, Span};
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::deployment::{Access, DEV_TOKEN, TOKEN_NAMES, bearer};
use crate::host::{Connection, Host};
use crate::http::{LoggedWrite, Served, problem};
use crate::route::Scope;
use crate::vars::Vars;

const LONGEST_REQUEST_ID: usize = 128;

/// The API of one deployment.
pub struct Api {
    host: Arc<dyn Host>,
    app: Result<App>,
    /// If a setting is one of those in `.env`: the API without them, for callers who are not on this
    /// machine. An upload of that file would otherwise publish a token that everyone knows.
    public: Option<Result<App>>,
}

#[derive(Serialize)]
struct RequestLine<'a> {
    request_id: &'a str,
    instance: &'a str,
    method: &'a str,
    path: &'a str,
    status: u16,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    #[serde(flatten)]
    write: Option<&'a LoggedWrite>,
}

impl Api {
    /// A wrong setting is answered with a 503 that names it.
    pub fn new(host: Arc<dyn Host>, vars: Vars) -> Self {
        let local = TOKEN_NAMES.map(|name| (name, DEV_TOKEN));
        let local = local.into_iter().chain([("SANDBOXES", "unlimited")]);
        let local =
            Vec::from_iter(local.filter(|(name, it)| vars.word(name).as_deref() == Some(it)));
        let public = |name: &str| {
            vars.text(name)
                .filter(|_| local.iter().all(|it| it.0 != name))
        };
        Self {
            app: App::new(host.clone(), vars),
            public: (!local.is_empty()).then(|| App::new(host.clone(), Vars::new(&public))),
            host,
        }
    }

    /// Fails with the first setting that keeps the deployment's own data closed.
    pub fn check(&self) -> Result<()> {
        let app = self.app.as_ref().map_err(Clone::clone)?;
        app.deployment.settings.clone().map(drop)
    }

    /// Fails unless `headers` have an API token. It is for a host's own routes.
    pub fn is_authorized(&self, headers: &HeaderMap, connection: &dyn Connection) -> Result<()> {
        let deployment = &self.app_for(connection)?.deployment;
        deployment
            .authenticate(bearer(headers)?, Access::Token)
            .map(drop)
    }

    /// Deletes old idempotency records and events, idle locks and ended sandboxes, and records the
    /// expiries that nobody has asked about.
    pub async fn sweep(&self, runtime: Arc<dyn Runtime>) {
        if let Ok(app) = self.usable(&self.app) {
            crate::sweep::run(&app.deployment, &runtime).await;
        }
    }

    pub async fn serve(
        &self,
        request: Request<Body>,
        connection: Arc<dyn Connection>,
    ) -> Response<Body> {
        let app = match self.app_for(&*connection) {
            Ok(app) => app,
            Err(error) => return problem(error),
        };
        let (runtime, deployment) = (connection.runtime(), &app.deployment);
        let id =
            request_id(request.headers()).unwrap_or_else(|| format!("{:016x}", runtime.random()));
        let (method, uri, arrived_ms) = (
            request.method().clone(),
            request.uri().clone(),
            runtime.now_ms(),
        );
        let scope = Scope {
            deployment: deployment.clone(),
            table: app.table.clone(),
            router: app.router.clone(),
            connection,
            runtime: runtime.clone(),
            request_id: id.clone(),
            arrived_ms,
        };
        let mut response = scope.dispatch(request).await;
        if method == Method::OPTIONS && response.status() == StatusCode::OK {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }

        let (status, duration_ms) = (response.status(), runtime.now_ms() - arrived_ms);
        let served = response.extensions_mut().get_or_insert_default::<Served>();
        served.room = None;
        if deployment.log_requests || status.is_server_error() {
            let line = RequestLine {
                request_id: &id,
                instance: &deployment.instance,
                method: method.as_str(),
                path: uri.path(),
                status: status.as_u16(),
                duration_ms,
                code: served.code,
                detail: served.detail.as_deref(),
                write: served.write.as_deref(),
            };
            deployment.log(status.is_server_error(), "request", &line);
        }
        let spans = served.trace.as_ref().map(|trace| trace.spans.as_slice());
        let timing = server_timing(spans.unwrap_or_default(), duration_ms);
        for (name, value) in [("x-request-id", id), ("server-timing", timing)] {
            if let Ok(value) = HeaderValue::try_from(value) {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }

    fn app_for(&self, connection: &dyn Connection) -> Result<&App> {
        let public = self.public.as_ref().filter(|_| !connection.is_loopback());
        self.usable(public.unwrap_or(&self.app))
    }

    fn usable<'a>(&self, app: &'a Result<App>) -> Result<&'a App> {
        app.as_ref().map_err(|error| {
            let (code, detail) = (error.code, &error.detail);
            let line = json!({"level": "error", "event": "config", "code": code, "detail": detail});
            self.host.log(true, &line.to_string());
            error.clone()
        })
    }
}

/// Whether only this machine can have this name or address. It may end in a port.
pub fn is_loopback_name(host: &str) -> bool {
    let is_loopback = |name: &str| {
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.to_canonical().is_loopback())
            || name
                .rsplit('.')
                .next()
                .is_some_and(|it| it.eq_ignore_ascii_case("localhost"))
    };
    let is_bare_address = host.parse::<IpAddr>().is_ok();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok() && !is_bare_address);
    is_loopback(name.map_or(host, |(name, _)| name))
}

/// The caller's own id, if it is fit to stand in a header and a log.
fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("x-request-id")?.to_str().ok()?;
    let is_fit = (1..=LONGEST_REQUEST_ID).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_graphic());
    is_fit.then(|| id.into())
}

/// The time of each step, summed over the attempts.
fn server_timing(spans: &[Span], total_ms: u64) -> String {
    let mut header = String::new();
    for (at, span) in spans.iter().enumerate() {
        let is_same_step = |other: &&Span| other.name == span.name;
        if !spans[..at].iter().any(|earlier| is_same_step(&earlier)) {
            let steps = spans.iter().filter(is_same_step);
            let ms: u64 = steps
                .map(|step| step.end_ms.saturating_sub(step.start_ms))
                .sum();
            let _ = write!(header, "{};dur={ms}, ", span.name.as_str());
        }
    }
    let _ = write!(header, "total;dur={total_ms}");
    header
}
