//! The databases and Durable Objects that the Worker has been given.

mod identity;
mod sql_server;

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::sql::{D1, Dialect, Session};
use fencepost_api::{Vars, missing};
use fencepost_service::{Database, DatabaseKind, Result, Strategy};
use wasm_bindgen::{JsCast, JsValue};
use worker::Env;
use worker::js_sys::JsString;

pub use self::identity::Identity;
use self::sql_server::SqlServer;
use crate::js;
use crate::socket::Sockets;

pub fn binding<T: JsCast>(env: &Env, name: &str) -> Option<T> {
    js::field(env, name).map(JsValue::unchecked_into)
}

/// The numbers, booleans and arrays of `wrangler.toml` become text.
pub fn with_vars<T>(env: &Env, read: impl FnOnce(Vars) -> T) -> T {
    read(Vars::new(&|name| {
        Some(JsString::from("").concat(&js::field(env, name)?).into())
    }))
}

pub struct Databases {
    pub identity: Identity,
    d1: Option<Result<D1>>,
    postgres: SqlServer,
    mysql: SqlServer,
}

impl Databases {
    pub fn read(env: &Env) -> Self {
        Self {
            identity: Identity::read(env),
            d1: binding(env, "DB").map(|binding| Ok(D1::new(binding)?)),
            postgres: SqlServer::read(
                env,
                Dialect::Postgres,
                "POSTGRES_URL",
                "HYPERDRIVE_POSTGRES",
            ),
            mysql: SqlServer::read(env, Dialect::Mysql, "MYSQL_URL", "HYPERDRIVE_MYSQL"),
        }
    }

    pub fn has(&self, kind: DatabaseKind) -> bool {
        (self.server(kind)).map_or(self.d1.is_some(), SqlServer::is_configured)
    }

    pub fn open(
        &self,
        kind: DatabaseKind,
        strategy: Strategy,
        runtime: &Arc<dyn Runtime>,
    ) -> Result<Database> {
        let Some(server) = self.server(kind) else {
            let d1 = self
                .d1
                .clone()
                .ok_or_else(|| missing("the D1 binding DB"))?;
            return Ok(Database::plain(Arc::new(d1?)));
        };
        let address = server.address(strategy.needs().direct_connection)?;
        Ok(Database::server(Session::new(
            address,
            Arc::new(Sockets),
            runtime.clone(),
        )))
    }

    fn server(&self, kind: DatabaseKind) -> Option<&SqlServer> {
        match kind {
            DatabaseKind::D1 => None,
            DatabaseKind::Postgres => Some(&self.postgres),
            DatabaseKind::Mysql => Some(&self.mysql),
        }
    }
}
