//! What tells this deployment from another, and from its own earlier deploys.
//!
//! A busy Durable Object can keep its old code and settings for minutes after a deploy, and several
//! deployments can share a Redis. Neither a D1 binding nor a Hyperdrive one says which database it
//! leads to, so the Worker's version, which is new with every deploy, stands for them.

use fencepost::sql::Server;
use fencepost_service::{LaneRequest, Tenant};
use sha2::{Digest, Sha256};
use worker::{Env, ObjectNamespace};

use super::{binding, with_vars};
use crate::js;

#[derive(Clone)]
pub struct Identity {
    main: String,
    /// Without the version, since the second instance has its own and shares these lanes.
    sandboxes: String,
}

impl Identity {
    pub fn read(env: &Env) -> Self {
        // A server's debug form names its user, host and database, and never its password.
        let server = |name| Server::parse(&with_vars(env, |vars| vars.text(name))?).ok();
        let servers = ["POSTGRES_URL", "MYSQL_URL"].map(server);
        // Each namespace makes another id of the same name.
        let batches = binding::<ObjectNamespace>(env, "BATCHES");
        let namespace =
            batches.and_then(|it| Some(it.id_from_name("deployment").ok()?.to_string()));
        let settings = format!("{} {servers:?} {namespace:?}", LaneRequest::VERSION);
        let version = binding(env, "VERSION");
        let version = version.and_then(|it| js::field(&it, "id")?.as_string());
        Self {
            main: digest(&format!("{settings} {version:?}")),
            sandboxes: digest(&settings),
        }
    }

    /// Its name, as far as `tenant` is concerned.
    pub fn name(&self, tenant: &Tenant) -> &str {
        if *tenant == Tenant::main() {
            &self.main
        } else {
            &self.sandboxes
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        name == self.main || name == self.sandboxes
    }
}

fn digest(text: &str) -> String {
    let bytes = Sha256::digest(text);
    bytes[..10]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
