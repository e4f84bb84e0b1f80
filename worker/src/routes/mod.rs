//! The one table of routes, from which requests are served and the OpenAPI document is made.

mod call;
mod locks;
mod orders;
mod reservations;
mod route;
mod sandboxes;
mod status;
mod stock;
mod volleys;
mod write;

use std::collections::BTreeSet;

use fencepost_service::{Code, Error, Result};

use self::call::Call;
pub use self::route::{Access, Route};
use crate::http::{Incoming, Reply, cors};
use crate::scope::Scope;

/// The routes under one heading of the reference.
pub struct Group {
    pub name: &'static str,
    pub routes: Vec<Route>,
}

thread_local! {
    static TABLE: &'static [Group] = vec![
        stock::stock(),
        stock::holds(),
        reservations::routes(),
        orders::routes(),
        locks::routes(),
        sandboxes::routes(),
        status::routes(),
    ]
    .leak();
}

pub fn table() -> &'static [Group] {
    TABLE.with(|table| *table)
}

pub async fn dispatch(scope: &Scope, request: &Incoming) -> Reply {
    let served = match find(request) {
        Ok((route, segment)) => Call::serve(scope, request, route, segment).await,
        Err(reply) => return *reply,
    };
    served.unwrap_or_else(Reply::from)
}

/// The request's route and its path parameter, or the reply to a request that has no route.
fn find(request: &Incoming) -> Result<(&'static Route, &str), Box<Reply>> {
    let (path, _) = request.path_and_query();
    let method = if request.method == "HEAD" {
        "GET"
    } else {
        &request.method
    };
    let spellings = [Some(path), path.strip_suffix('/')].into_iter().flatten();
    let here = spellings.flat_map(|path| {
        let routes = table().iter().flat_map(|group| &group.routes);
        routes.filter_map(move |route| Some((route, route.matches(path)?)))
    });
    if let Some(found) = here.clone().find(|(route, _)| route.method == method) {
        return Ok(found);
    }
    let methods = BTreeSet::from_iter(here.map(|(route, _)| route.method));
    if !methods.is_empty() {
        let allowed = Vec::from_iter(methods).join(", ");
        return Err(Box::new(other_method(method, &allowed)));
    }
    let detail = format!(
        "there is no route {path}: /docs lists them, and a / in an identifier is written %2F"
    );
    Err(Box::new(Error::new(Code::NotFound, detail).into()))
}

fn other_method(method: &str, allowed: &str) -> Reply {
    if method == "OPTIONS" {
        return cors::preflight(allowed);
    }
    let detail = format!("this path takes {allowed}, not {method}");
    Reply::from(Error::new(Code::MethodNotAllowed, detail)).header("allow", allowed)
}
