//! A real Redis behind the gateway.

use std::io::{Read, Write};
use std::net::TcpStream;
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

    /// Redis's own URL.
    pub fn tcp_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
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

    /// Sets how much memory Redis may take, and what it does then. The gateway refuses `CONFIG`.
    pub fn limit_memory(&self, maxmemory: &str, policy: &str) {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let command = format!("CONFIG SET maxmemory {maxmemory} maxmemory-policy {policy}\r\n");
        socket.write_all(command.as_bytes()).unwrap();
        let mut reply = [0; 3];
        socket.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"+OK");
    }

    fn signal(&self, name: &str) {
        let redis = self.redis.lock().unwrap();
        redis.as_ref().expect("Redis is running").signal(name);
    }
}

/// It trusts no certificate, since loading the system's would stall the test's runtime.
pub fn http_client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.build().unwrap()
}
