//! A client for each kind of store.

use std::sync::Arc;

use fencepost::redis::Redis;
use fencepost::sql::D1;
use fencepost::store::{Fair, Memory, Redlock, Remote, SingleKey, SqlLease, Store};
use fencepost::{Error, ErrorKind, Result};
use js_sys::Function;
use wasm_bindgen::prelude::*;

use crate::client::Client;
use crate::convert;
use crate::fetch::Fetch;
use crate::host::Host;
use crate::redis::{AdaptedRedis, RedisAdapter};
use crate::sql::{AdaptedSql, SqlAdapter};

#[wasm_bindgen]
extern "C" {
    /// A server's options, whose types have been checked.
    #[wasm_bindgen(typescript_type = r#"import("../lib/arguments.js").Server"#)]
    pub type Server;

    #[wasm_bindgen(method, getter)]
    fn url(this: &Server) -> String;
    #[wasm_bindgen(method, getter)]
    fn token(this: &Server) -> String;
    #[wasm_bindgen(method, getter)]
    fn prefix(this: &Server) -> String;
    #[wasm_bindgen(method, getter, js_name = keyLocking)]
    fn key_locking(this: &Server) -> bool;
    #[wasm_bindgen(method, getter, js_name = allowEviction)]
    fn allow_eviction(this: &Server) -> bool;
    #[wasm_bindgen(method, getter)]
    fn fetch(this: &Server) -> Option<Function>;
    #[wasm_bindgen(method, getter)]
    fn adapter(this: &Server) -> Option<RedisAdapter>;
}

impl Server {
    fn redis(&self, host: &Host) -> Result<Redis> {
        let redis = match self.adapter() {
            Some(adapter) => {
                Redis::with_transport(Arc::new(AdaptedRedis::new(adapter, self.url())))
            }
            None => Redis::with_http(&self.url(), &self.token(), Arc::new(Fetch(self.fetch())))?,
        };
        let redis = redis.with_runtime(Arc::new(host.clone()));
        Ok(redis
            .lock_prefix(self.prefix())
            .key_locking(self.key_locking())
            .allow_eviction(self.allow_eviction()))
    }
}

fn client(store: &dyn Fn(&Host) -> Result<Arc<dyn Store>>) -> Result<Client, JsValue> {
    let host = Host::new();
    Ok(Client::of(store(&host).map_err(convert::error)?, host))
}

#[wasm_bindgen]
impl Client {
    pub fn fair(server: &Server) -> Result<Client, JsValue> {
        client(&|host| Ok(Arc::new(Fair::new(server.redis(host)?))))
    }

    pub fn spin(server: &Server) -> Result<Client, JsValue> {
        client(&|host| Ok(Arc::new(SingleKey::spin(server.redis(host)?))))
    }

    pub fn pubsub(server: &Server) -> Result<Client, JsValue> {
        client(&|host| Ok(Arc::new(SingleKey::pubsub(server.redis(host)?))))
    }

    pub fn redlock(servers: Vec<Server>) -> Result<Client, JsValue> {
        client(&|host| {
            let nodes = servers.iter().map(|server| server.redis(host));
            Ok(Arc::new(Redlock::new(nodes.collect::<Result<_>>()?)?))
        })
    }

    pub fn service(server: &Server) -> Result<Client, JsValue> {
        client(&|_| {
            let http = Arc::new(Fetch(server.fetch()));
            let remote = Remote::with_http(&server.url(), &server.token(), http)?;
            Ok(Arc::new(remote))
        })
    }

    pub fn d1(binding: &JsValue) -> Result<Client, JsValue> {
        client(&|_| match D1::new(binding.clone()) {
            Ok(database) => Ok(Arc::new(SqlLease::creating_table(Arc::new(database)))),
            Err(error) => Err(Error::new(ErrorKind::Invalid, error.message)),
        })
    }

    pub fn sql(adapter: SqlAdapter) -> Client {
        let host = Host::new();
        let runtime = Arc::new(host.clone());
        let store = SqlLease::creating_table(Arc::new(AdaptedSql { adapter, runtime }));
        Client::of(Arc::new(store), host)
    }

    pub fn memory() -> Client {
        Client::of(Arc::new(Memory::new()), Host::new())
    }
}
