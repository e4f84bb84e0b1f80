//! A real Redis behind the gateway.

use std::sync::Mutex;

use fencepost_gateway::Gateway;
use serde_json::Value;

use crate::background::Background;
use crate::process::Server;

/// The token of every test gateway.
pub const TOKEN: &str = "test";

/// A Redis of the test's own, which keeps nothing on disk. Dropping it ends both servers.
pub struct RedisServer {
    gateway: Background,
    redis: Mutex<Option<Server>>,
    port: u16,
}

impl RedisServer {
    pub fn start() -> Self {
        let redis = Server::start("redis", 0);
        let gateway = Gateway::new(&redis.url, TOKEN).unwrap();
        Self {
            gateway: Background::serve(|listener| gateway.serve(listener, std::future::pending())),
            port: redis.port,
            redis: Mutex::new(Some(redis)),
        }
    }

    /// The gateway's URL.
    pub fn url(&self) -> &str {
        &self.gateway.url
    }

    /// Redis's own port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Kills Redis. The gateway stays, and answers 503.
    pub fn kill(&self) {
        self.redis.lock().unwrap().take();
    }

    /// Kills Redis if it runs, and starts an empty one on the same port.
    pub fn restart(&self) {
        self.kill();
        *self.redis.lock().unwrap() = Some(Server::start("redis", self.port));
    }

    /// Freezes Redis with its connections open.
    pub fn pause(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    /// Runs a command through the gateway, and gives its result.
    ///
    /// # Panics
    /// If the command fails.
    pub async fn command(&self, command: &[&str]) -> Value {
        let request = http_client().post(self.url()).bearer_auth(TOKEN);
        let response = request.body(Value::from(command).to_string()).send().await;
        let body = response.unwrap().bytes().await.unwrap();
        let mut reply: Value = serde_json::from_slice(&body).unwrap();
        assert!(reply.get("error").is_none(), "{command:?} gave {reply}");
        reply["result"].take()
    }

    fn signal(&self, name: &str) {
        let redis = self.redis.lock().unwrap();
        redis.as_ref().expect("Redis is running").signal(name);
    }
}

pub(crate) fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}
