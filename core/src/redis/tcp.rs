//! Redis's own protocol, on the `redis` crate: one connection that all commands share, and one for
//! each subscription.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ::redis::aio::{MultiplexedConnection, PubSub};
use ::redis::{
    AsyncConnectionConfig, ConnectionAddr, IntoConnectionInfo, Msg, Pipeline, ProtocolVersion,
    RedisConnectionInfo, RedisError, RedisResult, ServerError, Value as Resp,
};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use super::errors::classify;
use super::{Event, Reply, Transport, Value};
use crate::http::unquote;
use crate::platform::{BoxFuture, BoxStream, lock};
use crate::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A connection that owes a reply for this long may be dead, so later commands get a new one.
const LATE_REPLY: Duration = Duration::from_millis(1_500);

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub struct Tcp {
    address: String,
    host: String,
    port: u16,
    login: RedisConnectionInfo,
    /// Whose certificates count, if the URL asks for TLS.
    #[cfg(feature = "tls")]
    pub trust: Option<crate::tls::Trust>,
    shared: futures_util::lock::Mutex<Option<Arc<Shared>>>,
}

/// The connection for commands. It closes once it is replaced and nobody waits for a reply on it.
struct Shared {
    connection: MultiplexedConnection,
    /// It ends as soon as Redis hangs up. Watching it lets the first command after a restart
    /// reconnect, where `redis`'s own connection manager would fail that command.
    driver: AbortHandle,
    health: Mutex<Health>,
}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Answering,
    OwingSince(Instant),
    Retired,
}

impl Shared {
    fn is_usable(&self) -> bool {
        let is_healthy = match *lock(&self.health) {
            Health::Answering => true,
            Health::OwingSince(since) => since.elapsed() < LATE_REPLY,
            Health::Retired => false,
        };
        is_healthy && !self.driver.is_finished()
    }

    async fn exchange(&self, commands: &Pipeline) -> RedisResult<Vec<Resp>> {
        if let health @ Health::Answering = &mut *lock(&self.health) {
            *health = Health::OwingSince(Instant::now());
        }
        let mut connection = self.connection.clone();
        let replies = connection.send_packed_commands(commands, 0, commands.len());
        let replies = replies.await;
        let mut health = lock(&self.health);
        // After a failover the address leads to the new primary, but this socket does not.
        *health = match &replies {
            Ok(all) if *health != Health::Retired && !all.iter().any(shows_a_replica) => {
                Health::Answering
            }
            _ => Health::Retired,
        };
        replies
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Tcp {
    /// The URL is never repeated in an error, since it may hold a password.
    pub fn new(url: &str) -> Result<Self> {
        let malformed =
            || Error::invalid("the URL must be redis[s]://[user:password@]host[:port][/database]");
        let (scheme, rest) = unquote(url).split_once("://").ok_or_else(malformed)?;
        let scheme = scheme.to_ascii_lowercase();
        match &*scheme {
            "redis" => {}
            "rediss" if cfg!(feature = "tls") => {}
            "rediss" => return Err(Error::invalid("rediss:// needs the cargo feature tls")),
            "http" | "https" => {
                let message = "the URL is of a REST API; give it to Redis::new, with its token";
                return Err(Error::invalid(message));
            }
            _ => return Err(malformed()),
        }
        // Otherwise the start of the password would be taken for the host, and shown.
        if (rest.rsplit_once('@')).is_some_and(|(login, _)| login.contains(['/', '?', '#'])) {
            let message = "the URL's password must have / ? and # written as %2F %3F and %23";
            return Err(Error::invalid(message));
        }
        let info = format!("redis://{rest}").into_connection_info();
        let info = info.map_err(|_| malformed())?;
        let ConnectionAddr::Tcp(host, port) = info.addr().clone() else {
            return Err(malformed());
        };
        let login = info.redis_settings().clone().set_skip_set_lib_name();
        Ok(Self {
            address: format!("{scheme}://{host}:{port}/{}", login.db()),
            host,
            port,
            login: login.set_protocol(ProtocolVersion::RESP2),
            #[cfg(feature = "tls")]
            trust: (scheme == "rediss").then(Default::default),
            shared: Default::default(),
        })
    }

    async fn socket(&self) -> RedisResult<Box<dyn Socket>> {
        let socket = TcpStream::connect((&*self.host, self.port)).await?;
        socket.set_nodelay(true)?;
        #[cfg(feature = "tls")]
        if let Some(trust) = self.trust.clone() {
            return Ok(Box::new(trust.upgrade(socket, self.host.clone()).await?));
        }
        Ok(Box::new(socket))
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
            health: Mutex::new(Health::Answering),
        };
        Ok(slot.insert(Arc::new(shared)).clone())
    }

    /// Bounds a step that comes before any command is sent.
    async fn connecting<T>(&self, step: impl Future<Output = RedisResult<T>>) -> Result<T> {
        let cannot = |cause: &str| format!("cannot connect to {}: {cause}", self.address);
        let Ok(outcome) = timeout(CONNECT_TIMEOUT, step).await else {
            return Err(Error::outage(cannot("timed out")));
        };
        outcome.map_err(|error| {
            let message = cannot(&cause(&error));
            if error.is_io_error() || classify(&message).is_transient() {
                Error::outage(message)
            } else {
                Error::new(ErrorKind::Unavailable, message)
            }
        })
    }

    async fn exchange(&self, commands: &[&[&str]]) -> Result<Vec<Resp>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        // Redis would not answer it, and every later reply would go to the wrong caller.
        if commands.iter().any(|command| command.is_empty()) {
            return Err(Error::invalid("a command must not be empty"));
        }
        let mut pipeline = Pipeline::with_capacity(commands.len());
        for command in commands {
            pipeline.cmd(command[0]).arg(&command[1..]);
        }
        let shared = self.connecting(self.shared()).await?;
        shared.exchange(&pipeline).await.map_err(|error| {
            let message = format!("no answer from {}: {error}", self.address);
            Error::new(ErrorKind::OutcomeUnknown, message)
        })
    }
}

impl Transport for Tcp {
    fn address(&self) -> &str {
        &self.address
    }

    fn send<'a>(&'a self, commands: &'a [&'a [&'a str]]) -> BoxFuture<'a, Result<Vec<Reply>>> {
        Box::pin(async {
            Ok(Vec::from_iter(
                self.exchange(commands).await?.into_iter().map(reply),
            ))
        })
    }

    fn transaction<'a>(
        &'a self,
        commands: &'a [&'a [&'a str]],
    ) -> BoxFuture<'a, Result<Vec<Reply>>> {
        Box::pin(async move {
            let wrapped = [&[&["MULTI"][..]], commands, &[&["EXEC"]]].concat();
            let mut replies = self.exchange(&wrapped).await?;
            if let Some(Resp::Array(results)) = replies.pop_if(|it| matches!(it, Resp::Array(_))) {
                return Ok(results.into_iter().map(reply).collect());
            }
            // The first refusal is the reason. That of EXEC only points to it.
            let refusal = replies.into_iter().find_map(|it| reply(it).err());
            Err(refusal.map_or_else(|| Error::unreadable("EXEC ran nothing"), |it| classify(&it)))
        })
    }

    fn subscribe<'a>(
        &'a self,
        channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Event>>> {
        Box::pin(self.connecting(async move {
            let mut subscriber = PubSub::new(&self.login, self.socket().await?).await?;
            subscriber.subscribe(channel).await?;
            let event = |message: Msg| {
                let text = String::from_utf8_lossy(message.get_payload_bytes());
                Event::Message(text.lines().next().unwrap_or_default().into())
            };
            let messages = subscriber.into_on_message().map(event);
            Ok(Box::pin(stream::once(ready(Event::Subscribed)).chain(messages)) as BoxStream<_>)
        }))
    }
}

/// A server that does not know `AUTH` repeats its arguments.
fn cause(error: &RedisError) -> String {
    let text = error.to_string();
    text.split(", with args").next().unwrap_or_default().into()
}

fn error_text(error: &ServerError) -> String {
    format!("{} {}", error.code(), error.details().unwrap_or_default())
}

fn shows_a_replica(reply: &Resp) -> bool {
    let says = |error, word| error_text(error).contains(word);
    matches!(reply, Resp::ServerError(error) if says(error, "READONLY") || says(error, "MASTERDOWN"))
}

fn reply(reply: Resp) -> Reply {
    match reply {
        Resp::ServerError(error) => Err(error_text(&error)),
        result => Ok(value(result)),
    }
}

/// As the REST protocol gives it.
fn value(result: Resp) -> Value {
    match result {
        Resp::Int(number) => number.into(),
        Resp::Okay => "OK".into(),
        Resp::SimpleString(text) => text.into(),
        Resp::BulkString(bytes) => String::from_utf8_lossy(&bytes).into(),
        Resp::Array(items) => items.into_iter().map(value).collect(),
        Resp::ServerError(error) => Value::from_iter([("error", error_text(&error))]),
        // RESP2 has only nil left.
        _ => Value::Null,
    }
}
