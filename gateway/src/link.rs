//! Connections to Redis: one that all commands share, and one for each subscription.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{
    AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, Pipeline, ProtocolVersion,
    RedisConnectionInfo, RedisResult, Value,
};
use tokio::net::TcpStream;
use tokio::sync::{Mutex, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::failure::{Failure, is_from_replica};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection whose reply is this late may be dead, so later commands get a new one.
const LATE_REPLY: Duration = Duration::from_secs(2);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Link {
    address: (String, u16),
    login: RedisConnectionInfo,
    shared: Mutex<Option<Arc<Shared>>>,
    demotions: watch::Sender<()>,
}

/// The connection for commands. It closes once it is replaced and nobody waits for a reply on it.
struct Shared {
    connection: MultiplexedConnection,
    /// It ends as soon as Redis hangs up. Watching it lets the first request after a restart
    /// reconnect, where `redis`'s own connection manager would fail that request.
    driver: AbortHandle,
    is_retired: AtomicBool,
    demotions: watch::Sender<()>,
}

impl Shared {
    fn is_usable(&self) -> bool {
        !self.is_retired.load(Ordering::Relaxed) && !self.driver.is_finished()
    }

    fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    async fn exchange(self: Arc<Self>, commands: Pipeline) -> Result<Vec<Value>, Failure> {
        let mut connection = self.connection.clone();
        let mut replies = pin!(connection.send_packed_commands(&commands, 0, commands.len()));
        let mut outcome = timeout(LATE_REPLY, &mut replies).await;
        if outcome.is_err() {
            self.retire();
            outcome = timeout(REPLY_TIMEOUT - LATE_REPLY, replies).await;
        }
        match outcome {
            Ok(Ok(replies)) => {
                // After a failover the address leads to the new primary, but this socket does not.
                if replies.iter().any(shows_a_replica) {
                    self.retire();
                    self.demotions.send_replace(());
                }
                Ok(replies)
            }
            Ok(Err(error)) => {
                self.retire();
                Err(no_reply(StatusCode::BAD_GATEWAY, error))
            }
            Err(_) => Err(no_reply(StatusCode::GATEWAY_TIMEOUT, "timed out")),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn shows_a_replica(reply: &Value) -> bool {
    match reply {
        Value::ServerError(error) => is_from_replica(error),
        Value::Array(replies) => replies.iter().any(shows_a_replica),
        _ => false,
    }
}

fn no_reply(status: StatusCode, cause: impl std::fmt::Display) -> Failure {
    let message = format!("ERR no reply from Redis ({cause}); the command may have run");
    Failure::new(status, message)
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
            demotions: watch::Sender::new(()),
        })
    }

    /// Sends the commands back to back, never twice, and gives one reply for each.
    pub async fn send(&self, commands: Pipeline) -> Result<Vec<Value>, Failure> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let shared = connecting(self.shared()).await?;
        // In a task of its own, it sees a dead connection even if the client hangs up first.
        let exchange = tokio::spawn(shared.exchange(commands));
        (exchange.await).map_err(|error| no_reply(StatusCode::BAD_GATEWAY, error))?
    }

    /// Changes each time that Redis turns out to be a replica.
    pub fn demotions(&self) -> watch::Receiver<()> {
        self.demotions.subscribe()
    }

    pub async fn subscriber(&self) -> RedisResult<PubSub> {
        PubSub::new(&self.login, self.socket().await?).await
    }

    async fn shared(&self) -> RedisResult<Arc<Shared>> {
        let mut slot = self.shared.lock().await;
        if let Some(shared) = slot.as_ref().filter(|shared| shared.is_usable()) {
            return Ok(shared.clone());
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let socket = self.socket().await?;
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&self.login, socket, config).await?;
        let shared = Shared {
            connection,
            driver: tokio::spawn(driver).abort_handle(),
            is_retired: AtomicBool::new(false),
            demotions: self.demotions.clone(),
        };
        Ok(slot.insert(Arc::new(shared)).clone())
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
