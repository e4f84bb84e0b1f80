//! The one table of routes, and a request's way to its handler: the route, the token, room, the body.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, Uri, header};
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter};
use fencepost_service::{Code, Error, Result};

use crate::deployment::{Access, Deployment, bearer};
use crate::host::Host;
use crate::http::{Admission, Content, Pool, Reply, SMALL_BYTES, Sendable, cors, problem, upload};
use crate::lab::Lab;
use crate::route::{Call, Group, Route, Scope};
use crate::routes::{
    events, health, locks, orders, reports, reservations, resources, stock, transactions,
};
use crate::vars::Vars;
use crate::{lab, reference};

/// The API under one set of settings.
pub struct App {
    pub deployment: Arc<Deployment>,
    pub table: Arc<[Group]>,
    pub router: Router,
}

impl App {
    pub fn new(host: Arc<dyn Host>, vars: Vars) -> Result<Self> {
        let (deployment, lab) = (Deployment::read(host, vars)?, Arc::new(Lab::read(vars)?));
        let table = [
            Group::new("Stock", stock::stock()),
            Group::new("Holds", stock::holds()),
            Group::new("Reservations", reservations::routes()),
            Group::new("Resources", resources::routes()),
            Group::new("Orders", orders::routes()),
            Group::new("Transactions", [transactions::route()]),
            Group::new("Events", [events::route()]),
            Group::new("Reports", reports::routes()),
            Group::new("Locks", locks::routes()),
            Group::new("Sandboxes", lab::routes(&lab)),
            Group::new(
                "Status",
                [health::route()].into_iter().chain(reference::routes()),
            ),
        ];
        let routes = Vec::from_iter(table.iter().flat_map(|group| &group.routes));
        let methods = BTreeSet::from_iter(routes.iter().map(|route| route.method));
        let router = router(&routes, &lab);
        Ok(Self {
            router: match cors::layer(vars, methods.into_iter().map(method).collect())? {
                Some(cors) => router.layer(cors),
                None => router,
            },
            deployment: Arc::new(deployment),
            table: table.into(),
        })
    }
}

fn method(name: &str) -> Method {
    name.parse().expect("a route starts with a method")
}

fn router(routes: &[&Arc<Route>], lab: &Arc<Lab>) -> Router {
    let mut paths = BTreeMap::<String, BTreeMap<&str, &Arc<Route>>>::new();
    // An empty identifier gets its route's own error, and a trailing slash is let pass.
    let spellings: [fn(&Route) -> String; 3] = [
        |route| route.path.into(),
        |route| (route.path).replace(&format!("{{{}}}", route.parameter().unwrap_or("")), ""),
        |route| format!("{}/", route.path),
    ];
    for spell in spellings {
        for &route in routes {
            let methods = paths.entry(spell(route)).or_default();
            methods.entry(route.method).or_insert(route);
        }
    }
    // A word in a path hides no identifier from other methods: a lock may be named `batch`.
    for (path, methods) in &mut paths {
        let (parent, _) = (path.trim_end_matches('/').rsplit_once('/')).unwrap_or_default();
        for &route in routes {
            let last = route.parameter().unwrap_or_default();
            if route.path == format!("{parent}/{{{last}}}") {
                methods.entry(route.method).or_insert(route);
            }
        }
    }
    let mut router = Router::new().fallback(no_route);
    for (path, routes) in paths {
        let allowed = Vec::from_iter(routes.keys().copied()).join(", ");
        let mut methods =
            MethodRouter::new().fallback(async move |asked| other_method(asked, &allowed));
        for route in routes.into_values() {
            let filter = MethodFilter::try_from(method(route.method)).expect("it is a known one");
            let (route, lab) = (route.clone(), lab.clone());
            methods = methods.on(filter, move |request| handle(route, lab, request));
        }
        router = router.route(&path, methods);
    }
    router.with_state(())
}

async fn no_route(uri: Uri) -> Response {
    let detail = format!(
        "there is no route {}: /docs lists them, and a / in an identifier is written %2F",
        uri.path()
    );
    problem(Error::new(Code::NotFound, detail))
}

fn other_method(method: Method, allowed: &str) -> Response {
    let detail = format!("this path takes {allowed}, not {method}");
    let mut response = match method {
        Method::OPTIONS => Reply::new(204, Content::Text(String::new())).into_response(None),
        _ => problem(Error::new(Code::MethodNotAllowed, detail)),
    };
    (response.headers_mut()).extend(HeaderValue::from_str(allowed).map(|it| (header::ALLOW, it)));
    response
}

fn handle(
    route: Arc<Route>,
    lab: Arc<Lab>,
    request: Request,
) -> impl Future<Output = Response> + Send {
    Sendable::new(Box::pin(async move {
        let name = route.name;
        let reply = admit_and_run(route, &lab, request).await;
        reply.unwrap_or_else(Reply::from).into_response(Some(name))
    }))
}

/// Nothing of the body is read until the caller has been let in.
async fn admit_and_run(route: Arc<Route>, lab: &Lab, request: Request) -> Result<Reply> {
    let (mut head, body) = request.into_parts();
    let scope = Scope::take_from(&mut head);
    lab::check_route(&head, &route)?;
    let (caller, sandbox) = match route.access {
        Access::Open => (None, None),
        access => {
            let token = bearer(&head.headers)?;
            match scope.deployment.authenticate(token, access) {
                Err(_) if lab::is_token(token) => {
                    let sandbox = lab.find(&scope, token).await?;
                    (Some(sandbox.caller.clone()), Some(sandbox))
                }
                caller => (Some(caller?), None),
            }
        }
    };
    let is_trusted = caller.as_ref().is_some_and(|caller| !caller.is_stranger);
    let is_storefront = caller.is_some() && !is_trusted && sandbox.is_none();
    let pool = match (is_trusted, route.access) {
        (false, _) => Pool::Strangers,
        (true, Access::Locks) => Pool::Locks,
        (true, _) => Pool::Data,
    };
    let most_bytes = match is_trusted || sandbox.is_some() {
        true => upload::MOST_BODY_BYTES,
        false => SMALL_BYTES,
    };
    let (admission, limits) = (
        Admission::new(pool, scope.arrived_ms),
        (most_bytes, route.extra_bytes),
    );
    let body = upload::read((&mut head, body), limits, &admission, &*scope.runtime).await?;
    let call = Call {
        scope,
        route,
        head,
        body,
        admission,
        caller,
        service: OnceLock::new(),
    };
    if let Some(sandbox) = sandbox {
        return Box::pin(lab.serve(&sandbox, call)).await;
    }
    let call = Arc::new(call);
    match call.clone().run().await {
        Err(error) if is_storefront && error.code.status() >= 500 && error.code != Code::Busy => {
            let cause = Error::unavailable(error.detail);
            Err(call.scope.hide_cause(cause))
        }
        reply => reply,
    }
}
