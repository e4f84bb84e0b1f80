//! The ways to one PostgreSQL or MySQL database: Hyperdrive, a direct URL, or both.

use fencepost::sql::{Dialect, Server};
use fencepost_api::{misconfigured, missing};
use fencepost_service::Result;
use wasm_bindgen::JsValue;
use worker::Env;

use super::{binding, with_vars};
use crate::js;

pub struct SqlServer {
    dialect: Dialect,
    url_name: &'static str,
    hyperdrive_name: &'static str,
    url: Option<String>,
    hyperdrive: Option<JsValue>,
}

impl SqlServer {
    pub fn read(
        env: &Env,
        dialect: Dialect,
        url_name: &'static str,
        hyperdrive_name: &'static str,
    ) -> Self {
        Self {
            dialect,
            url_name,
            hyperdrive_name,
            url: with_vars(env, |vars| vars.text(url_name)),
            hyperdrive: binding(env, hyperdrive_name),
        }
    }

    pub fn is_configured(&self) -> bool {
        self.url.is_some() || self.hyperdrive.is_some()
    }

    /// Hyperdrive if there is one, unless the direct URL is both there and preferred.
    pub fn address(&self, prefers_direct: bool) -> Result<Server> {
        match (&self.url, &self.hyperdrive) {
            (Some(url), hyperdrive) if prefers_direct || hyperdrive.is_none() => {
                self.parse(self.url_name, url)
            }
            (_, Some(hyperdrive)) => {
                let url = js::field(hyperdrive, "connectionString").and_then(|url| url.as_string());
                let url = url.ok_or_else(|| {
                    misconfigured(self.hyperdrive_name, "it is not a Hyperdrive binding")
                })?;
                Ok(self
                    .parse(self.hyperdrive_name, &url)?
                    .behind_pool()
                    .without_tls())
            }
            _ => Err(missing(&format!(
                "{}, or the binding {}",
                self.url_name, self.hyperdrive_name
            ))),
        }
    }

    fn parse(&self, name: &str, url: &str) -> Result<Server> {
        match Server::parse(url) {
            Ok(server) if server.root_certificates().is_some() => Err(misconfigured(
                name,
                format!(
                    "a Worker has no files and trusts only public authorities, so sslrootcert cannot \
                     work here: reach a server that has a private one through {}",
                    self.hyperdrive_name
                ),
            )),
            Ok(server) if server.dialect() == self.dialect => Ok(server),
            Ok(_) => Err(misconfigured(name, "it names another kind of database")),
            Err(error) => Err(misconfigured(name, error)),
        }
    }
}
