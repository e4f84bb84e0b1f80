//! Connections to Redis: one that all commands share, and one for each subscription.

use std::io;
use std::time::Duration;

use axum::http::StatusCode;
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{
    AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, Pipeline, ProtocolVersion,
    RedisConnectionInfo, RedisResult, Value,
};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Link {
    address: (String, u16),
    login: RedisConnectionInfo,
    shared: Mutex<Option<Shared>>,
}

/// The driver task ends as soon as Redis hangs up. Watching it lets the first request after a
/// restart reconnect, where `redis`'s own connection manager would fail that request.
#[derive(Clone)]
struct Shared {
    connection: MultiplexedConnection,
    driver: AbortHandle,
}

impl Link {
    pub fn new(url: &str) -> io::Result<Self> {
        if url.starts_with("rediss:") {
            return Err(io::Error::other(
                "TLS to Redis is not supported: run the gateway next to Redis, with redis://",
            ));
        }
        let invalid =
            || io::Error::other("the Redis URL must be redis://[user:password@]host[:port][/db]");
        let info = url.into_connection_info().map_err(|_| invalid())?;
        let ConnectionAddr::Tcp(host, port) = info.addr() else {
            return Err(invalid());
        };
        let login = info.redis_settings().clone();
        Ok(Self {
            address: (host.clone(), *port),
            login: login.set_protocol(ProtocolVersion::RESP2),
            shared: Mutex::new(None),
        })
    }

    /// Sends the commands back to back, never twice, and gives one reply for each.
    pub async fn send(&self, commands: &Pipeline) -> Result<Vec<Value>, Failure> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let mut shared = connecting(self.shared()).await?;
        let replies = shared
            .connection
            .send_packed_commands(commands, 0, commands.len());
        let (status, cause) = match timeout(REPLY_TIMEOUT, replies).await {
            Ok(Ok(replies)) => return Ok(replies),
            Ok(Err(error)) => (StatusCode::BAD_GATEWAY, error.to_string()),
            Err(_) => (StatusCode::GATEWAY_TIMEOUT, "timed out".to_owned()),
        };
        // The peer may be gone without having said so.
        shared.driver.abort();
        let message = format!("ERR no reply from Redis ({cause}); the command may have run");
        Err(Failure::new(status, message))
    }

    pub async fn subscriber(&self) -> RedisResult<PubSub> {
        PubSub::new(&self.login, self.socket().await?).await
    }

    async fn shared(&self) -> RedisResult<Shared> {
        let mut slot = self.shared.lock().await;
        if let Some(shared) = slot.as_ref().filter(|shared| !shared.driver.is_finished()) {
            return Ok(shared.clone());
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let socket = self.socket().await?;
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&self.login, socket, config).await?;
        let driver = tokio::spawn(driver).abort_handle();
        Ok(slot.insert(Shared { connection, driver }).clone())
    }

    async fn socket(&self) -> io::Result<TcpStream> {
        let socket = TcpStream::connect(&self.address).await?;
        socket.set_nodelay(true)?;
        Ok(socket)
    }
}

/// Bounds a step that comes before any command is sent.
pub async fn connecting<T>(step: impl Future<Output = RedisResult<T>>) -> Result<T, Failure> {
    let cause = match timeout(CONNECT_TIMEOUT, step).await {
        Ok(Ok(connected)) => return Ok(connected),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "timed out".to_owned(),
    };
    let message = format!("ERR cannot reach Redis ({cause}); nothing was sent");
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message))
}
