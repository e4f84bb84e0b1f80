//! A request that has found its route, and the checks that come before its handler.

use std::rc::Rc;

use fencepost_service::{Code, Error, Id, Result, Service};
use serde_json::json;

use super::route::{Access, Route};
use crate::caller::{Caller, unauthorized};
use crate::http::{Incoming, Reply, Source, parse};
use crate::scope::Scope;
use crate::{log, peer, sandboxes};

pub struct Call<'a> {
    pub scope: &'a Scope,
    pub request: &'a Incoming,
    pub route: &'static Route,
    segment: &'a str,
    caller: Option<Rc<Caller>>,
}

impl<'a> Call<'a> {
    pub async fn serve(
        scope: &'a Scope,
        request: &'a Incoming,
        route: &'static Route,
        segment: &'a str,
    ) -> Result<Reply> {
        let reaches_data = matches!(route.access, Access::Token | Access::Locks);
        if request.source == Source::Volley && !reaches_data {
            let detail = format!("path: a volley cannot call {}", route.path);
            return Err(Error::invalid(detail));
        }
        let authorization = request.authorization.as_deref();
        let caller = match route.access {
            Access::Open => None,
            access => Some(Caller::authenticate(scope, authorization, access).await?),
        };
        if let Some(caller) = caller.as_ref().filter(|caller| caller.is_sandbox())
            && reaches_data
            && request.source != Source::Volley
        {
            if let Some(peer) = &scope.config.peer
                && route.is_write
                && request.source == Source::Caller
                && caller.take_turn()
            {
                return peer::forward(peer, request).await;
            }
            let (list, cost) = (sandboxes::list(scope)?, sandboxes::cost(request.body.len()));
            list.charge(&caller.tenant, cost, cost).await?;
        }
        let call = Self {
            scope,
            request,
            route,
            segment,
            caller,
        };
        route.run(&call).await
    }

    pub fn caller(&self) -> Result<&Caller> {
        self.caller
            .as_deref()
            .ok_or_else(|| unauthorized("this route needs a token"))
    }

    /// Runs `work` on the caller's data, and closes the connection that it may have opened.
    pub async fn with_service<T>(
        &self,
        work: impl AsyncFnOnce(&Service) -> Result<T>,
    ) -> Result<T> {
        let caller = self.caller()?;
        let service = self.scope.service(&caller.tenant, &caller.settings)?;
        let outcome = work(&service).await;
        service.database.close().await;
        outcome.map_err(|error| self.discreet(error))
    }

    /// A back end's own words name its address or its user, and anyone can open a sandbox. They
    /// are shown only where the caps are lifted, which is for one's own machine.
    pub fn discreet(&self, error: Error) -> Error {
        let is_public = (self.scope.config.sandboxes).is_some_and(|caps| caps.open.is_some());
        let is_stranger = is_public && self.caller().is_ok_and(Caller::is_sandbox);
        if !is_stranger || !matches!(error.code, Code::Unavailable | Code::OutcomeUnknown) {
            return error;
        }
        let request_id = &self.request.id;
        let cause = json!({ "request_id": request_id, "detail": error.detail });
        log::error("backend", &cause);
        let detail = format!("a back end failed; the log has the cause under {request_id}");
        Error { detail, ..error }
    }

    /// The identifier in the path.
    pub fn id(&self) -> Result<Id> {
        parse::segment(self.route.parameter().unwrap_or_default(), self.segment)
    }
}
