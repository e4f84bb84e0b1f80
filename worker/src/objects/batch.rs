//! A Durable Object for each key under `batched` and `redis-lua`. It stores nothing.

use std::sync::Arc;

use fencepost_service::{Batcher, Settings, Tenant};
use worker::{DurableObject, Env, Request, Response, State, durable_object};

use crate::config::Config;
use crate::scope::Scope;

#[durable_object(fetch)]
pub struct BatchObject {
    batcher: Arc<Batcher>,
    env: Env,
}

impl DurableObject for BatchObject {
    fn new(_state: State, env: Env) -> Self {
        Self {
            batcher: Arc::default(),
            env,
        }
    }

    async fn fetch(&self, request: Request) -> worker::Result<Response> {
        let open = |tenant: &Tenant, settings: &Settings| {
            let (config, runtime) = (Config::of(self.env.clone())?, fencepost::runtime::system());
            Scope { config, runtime }.service(tenant, settings)
        };
        super::answer(request, async |parcel| {
            Ok(self.batcher.submit(parcel, open).await)
        })
        .await
    }
}
