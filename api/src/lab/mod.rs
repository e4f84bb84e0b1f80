//! Sandboxes and volleys, which the browser lab runs on. They wrap the other routes, which do not
//! know them.

mod lines;
mod list;
mod peer;
mod strategies;
mod volleys;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fencepost::platform::lock;
use fencepost_service::Code::{NotFound, RateLimited};
use fencepost_service::{
    Code, Error, NewSandbox, Result, SandboxCaps, SandboxToken, Sandboxes, Time,
};

pub use self::list::sweep;
pub use self::volleys::check_route;
use crate::deployment::{Access, Caller, TokenHash, unauthorized};
use crate::http::{Content, Reply};
use crate::route::{Body, Call, Route, Scope};
use crate::vars::Vars;

const MOST_REMEMBERED: usize = 1000;
/// A body counts as one more request for each of these, since it may ask for many rows.
const BYTES_PER_REQUEST: usize = 1024;

pub struct Lab {
    /// `None` while sandboxes are off.
    caps: Option<SandboxCaps>,
    /// A sandbox never changes, so an instance need read it only once.
    remembered: Mutex<BTreeMap<TokenHash, Arc<Sandbox>>>,
}

pub struct Sandbox {
    pub caller: Caller,
    expires_at: Time,
    has_two_instances: bool,
    is_peers_turn: AtomicBool,
}

pub fn routes(lab: &Arc<Lab>) -> [Route; 3] {
    let [for_list, for_open] = [lab.clone(), lab.clone()];
    let list = move |call, ()| strategies::list(call, for_list.caps.is_some());
    [
        Route::new("GET /v1/strategies", "listStrategies", list)
            .about("List the strategies, and the databases that each can run on here.")
            .access(Access::Open),
        Route::new(
            "POST /v1/sandboxes",
            "openSandbox",
            move |call, Body(asked)| for_open.clone().open(call, asked),
        )
        .about("Open an empty, private, short-lived copy of this API. It traces its writes.")
        .access(Access::Open)
        .creates()
        .refuses(&[NotFound, RateLimited]),
        volleys::route(lab.clone()),
    ]
}

pub fn is_token(token: &str) -> bool {
    token.starts_with(Sandboxes::TOKEN_PREFIX)
}

/// What a request with a body of this length counts as.
fn cost(body_bytes: usize) -> u32 {
    1 + (body_bytes / BYTES_PER_REQUEST) as u32
}

impl Lab {
    pub fn read(vars: Vars) -> Result<Self> {
        Ok(Self {
            caps: list::read_caps(vars)?,
            remembered: Mutex::default(),
        })
    }

    fn list(&self, scope: &Scope) -> Result<Sandboxes> {
        let off = "sandboxes are off in this deployment: SANDBOXES turns them on";
        let caps = self.caps.ok_or_else(|| Error::new(NotFound, off))?;
        list::open(&scope.deployment, &scope.runtime, caps)
    }

    async fn open(self: Arc<Self>, call: Arc<Call>, asked: NewSandbox) -> Result<SandboxToken> {
        let (list, deployment) = (self.list(&call.scope)?, &call.scope.deployment);
        if let Some(obstacle) = deployment.obstacle(asked.strategy, asked.database) {
            let (strategy, database) = (asked.strategy.name(), asked.database.name());
            return Err(Error::invalid(format!(
                "strategy: {strategy} cannot run on the database {database} here: {obstacle}"
            )));
        }
        if asked.instances.is_some_and(|count| count.get() == 2) && deployment.host.peer().is_none()
        {
            return Err(Error::invalid(
                "instances: this deployment has one, since it lacks the service binding PEER",
            ));
        }
        list.create(&asked).await
    }

    /// The live sandbox that `token` opens.
    pub async fn find(&self, scope: &Scope, token: &str) -> Result<Arc<Sandbox>> {
        if self.caps.is_none() {
            return Err(unauthorized("this deployment opens no sandbox"));
        }
        let (hash, now) = (
            TokenHash::of(token),
            Time::from_ms(scope.runtime.now_ms() as i64 - scope.runtime.ahead_ms() as i64),
        );
        let known = lock(&self.remembered).get(&hash).cloned();
        if let Some(sandbox) = known.filter(|sandbox| sandbox.expires_at > now) {
            return Ok(sandbox);
        }
        let stored = self.list(scope)?.find(token).await?;
        let (tenant, settings) = (stored.tenant, stored.settings);
        let sandbox = Sandbox {
            caller: Caller {
                tenant,
                settings,
                is_stranger: true,
            },
            expires_at: stored.expires_at,
            has_two_instances: stored.instances == 2,
            is_peers_turn: AtomicBool::default(),
        };
        let mut remembered = lock(&self.remembered);
        if remembered.len() >= MOST_REMEMBERED {
            remembered.pop_first();
        }
        Ok(remembered.entry(hash).or_insert(sandbox.into()).clone())
    }

    /// Runs a sandbox's call: on one of its instances, within its cap, and with a trace.
    pub async fn serve(&self, sandbox: &Sandbox, mut call: Call) -> Result<Reply> {
        let forwarded_ms = peer::arrived_ms(&call);
        call.scope.arrived_ms = forwarded_ms.unwrap_or(call.scope.arrived_ms);
        let call = Arc::new(call);
        // A volley has chosen the instance of each of its requests, and counted it.
        if call.route.access != Access::Sandbox && !volleys::is_shot(&call.head) {
            if let Some(peer) = call.scope.deployment.host.peer()
                && (call.route.is_write && forwarded_ms.is_none() && sandbox.has_two_instances)
                && sandbox.is_peers_turn.fetch_not(Relaxed)
            {
                return peer::forward(peer, &call).await;
            }
            let (tenant, cost) = (&sandbox.caller.tenant, cost(call.body.len()));
            self.list(&call.scope)?.charge(tenant, cost, cost).await?;
        }
        let mut reply = call.clone().run().await.unwrap_or_else(Reply::from);
        if let Some(error) = reply.error.take_if(|error| self.is_indiscreet(error)) {
            let (trace, error) = (reply.trace, call.scope.hide_cause(error));
            reply = Reply {
                trace,
                ..error.into()
            };
        }
        if let (Some(trace), Content::Text(text)) = (&mut reply.trace, &mut reply.content) {
            trace.instance.clone_from(&call.scope.deployment.instance);
            *text = trace.attach(text);
        }
        Ok(reply)
    }

    /// A back end's own words name its address or its user, and anyone can open a sandbox. They
    /// are shown only where the caps are lifted, which is for one's own machine.
    fn is_indiscreet(&self, error: &Error) -> bool {
        self.caps.is_some_and(|caps| caps.open.is_some())
            && matches!(error.code, Code::Unavailable | Code::OutcomeUnknown)
    }
}
