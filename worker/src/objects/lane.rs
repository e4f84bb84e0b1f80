//! The Durable Objects of `batched` and `redis-lua`: a lane, or the connections that reads share.
//! They store nothing.

use fencepost::platform::BoxFuture;
use fencepost_api::Lanes;
use fencepost_service::{LaneReply, LaneRequest, LaneServer, Result, SendError, Settings};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use worker::{DurableObject, Env, ObjectNamespace, Request, Response, State, durable_object};

use super::shared_call::{Messages, SharedCalls};
use crate::bindings::{Databases, Identity, binding, with_vars};
use crate::js;

const LOCATION_HINTS: [&str; 11] = [
    "wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me",
];

/// Even a new object can start with an older deploy's code and settings. So it looks at who the
/// sender is before it reads the requests, and answers null to a stranger. This shape never changes.
#[derive(Serialize, Deserialize)]
struct Envelope {
    deployment: String,
    requests: Messages,
}

/// The way to the lanes.
pub struct LaneObjects {
    objects: ObjectNamespace,
    identity: Identity,
    /// The region in which they start.
    location_hint: Option<String>,
    calls: SharedCalls,
}

impl LaneObjects {
    pub fn read(env: &Env, identity: Identity) -> Result<Option<Self>> {
        let location_hint = with_vars(env, |vars| vars.choice("LOCATION_HINT", &LOCATION_HINTS))?;
        Ok(binding(env, "BATCHES").map(|objects| Self {
            objects,
            identity,
            location_hint,
            calls: SharedCalls::default(),
        }))
    }
}

impl Lanes for LaneObjects {
    fn send(&self, request: LaneRequest) -> BoxFuture<'_, Result<LaneReply, SendError>> {
        Box::pin(async move {
            let unreadable = |error: serde_json::Error| SendError::Unanswered(error.to_string());
            let deployment = self.identity.name(request.tenant());
            let name = format!("{}:{deployment}", request.address());
            let (message, is_quick) = (
                to_raw_value(&request).map_err(unreadable)?,
                request.is_small_write(),
            );
            drop(request);
            let call = async |requests| self.call(&name, deployment, requests).await;
            // All of a call's replies come together, so only those that share a batch share one.
            let reply = match is_quick {
                true => self.calls.send(&name, message, call).await?,
                false => call(vec![message]).await?.pop().unwrap_or_default(),
            };
            serde_json::from_str(reply.get()).map_err(unreadable)
        })
    }
}

impl LaneObjects {
    async fn call(
        &self,
        name: &str,
        deployment: &str,
        requests: Messages,
    ) -> Result<Messages, SendError> {
        let object = match &self.location_hint {
            // An object never moves, so another hint needs another name.
            Some(hint) => {
                (self.objects).get_by_name_with_location_hint(&format!("{name}:{hint}"), hint)
            }
            None => self.objects.get_by_name(name),
        };
        let envelope = Envelope {
            deployment: deployment.into(),
            requests,
        };
        let replies = async { super::exchange::<Option<_>>(object?, &envelope).await };
        replies
            .await
            .map_err(classify)?
            .ok_or(SendError::OtherDeployment)
    }
}

fn classify(error: worker::Error) -> SendError {
    let cause = super::silence(&error);
    let overloaded = js::field(&error.to_js_value(), "overloaded");
    match overloaded.is_some_and(|flag| flag.is_truthy()) {
        true if cause.contains("is overloaded") => SendError::TurnedAway(cause),
        // An object that is reset for its memory says so too, to requests that it had begun.
        true => SendError::Overloaded(cause),
        // Release 0.1 knows no envelope. It fails to read one, before it acts.
        false if cause.contains("missing field `tenant`") => SendError::OtherDeployment,
        false => SendError::Unanswered(cause),
    }
}

#[durable_object(fetch)]
pub struct BatchObject {
    server: LaneServer,
    databases: Databases,
}

impl DurableObject for BatchObject {
    fn new(_state: State, env: Env) -> Self {
        Self {
            server: LaneServer::default(),
            databases: Databases::read(&env),
        }
    }

    async fn fetch(&self, request: Request) -> worker::Result<Response> {
        super::answer(request, async |envelope: Envelope| {
            if !self.databases.identity.is_called(&envelope.deployment) {
                return Ok(None);
            }
            let read = |request: Box<RawValue>| serde_json::from_str(request.get());
            let requests: Vec<_> = envelope
                .requests
                .into_iter()
                .map(read)
                .collect::<Result<_, _>>()?;
            let runtime = fencepost::runtime::system();
            let connect = |settings: &Settings| {
                self.databases
                    .open(settings.database, settings.strategy, &runtime)
            };
            let serve = |request| self.server.serve(request, runtime.clone(), connect);
            Ok(Some(join_all(requests.into_iter().map(serve)).await))
        })
        .await
    }
}
