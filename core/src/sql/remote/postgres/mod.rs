//! PostgreSQL, through `tokio-postgres`. Unless asked, statements are unnamed, so that a transaction
//! pool can serve them.

mod prepared;
mod values;

use std::pin::pin;

use futures_util::future::{OptionFuture, join};
use futures_util::{FutureExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Config, Connection, Error, NoTls};

use self::prepared::Prepared;
use super::driver::{
    Access, Bounded, Driver, Failure, LockKey, Outcome, fill, idle_limit_ms, is_statements_fault,
    no_tls, outcome, unavailable,
};
use super::uncached::uncached;
use super::{Server, Socket};
use crate::platform::BoxFuture;
use crate::runtime::first;
use crate::sql::{Rows, SqlError, SqlErrorKind, Statement};

/// The message that asks for TLS: its length, and the code 1234.5679.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

struct Postgres {
    client: Client,
    /// Polled only while a reply is awaited, so that no task outlives its caller.
    connection: Connection<Box<dyn Socket>, NoTlsStream>,
    ended: bool,
    pooled: bool,
    prepared: Option<Box<Prepared>>,
}

pub(super) async fn log_in(
    mut socket: Box<dyn Socket>,
    server: &Server,
) -> Result<Box<dyn Driver>, SqlError> {
    if server.tls {
        socket.write_all(&SSL_REQUEST).await.map_err(unavailable)?;
        socket.flush().await.map_err(unavailable)?;
        if socket.read_u8().await.map_err(unavailable)? != b'S' {
            return Err(no_tls());
        }
        socket = socket.start_tls().await.map_err(unavailable)?;
    }
    let (client, mut connection) = Config::new()
        .user(&server.user)
        .password(&server.password)
        .dbname(&server.database)
        .application_name("fencepost")
        .ssl_mode(SslMode::Disable)
        .connect_raw(socket, NoTls)
        .await
        .map_err(|error| refusal(&error).unwrap_or_else(|| unavailable(describe(&error))))?;
    let mut prepared = None;
    // On wasm32, `Prepared` has no clock.
    if cfg!(not(target_arch = "wasm32")) && server.prepares && !server.pooled {
        let hung_up = (&mut connection).map(|_| Err(unavailable("closed")));
        prepared = first(Prepared::if_direct(&client).map(Ok), hung_up).await?;
    }
    Ok(Box::new(Postgres {
        prepared: prepared.map(Box::new),
        client,
        connection,
        ended: false,
        pooled: server.pooled,
    }))
}

impl Driver for Postgres {
    fn run<'a>(&'a mut self, statements: &'a [Statement]) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let Self {
                client,
                connection,
                ended,
                pooled,
                prepared,
            } = self;
            if *ended {
                return Err(Failure::broken("closed"));
            }
            let mut prepared = (prepared.as_mut()).filter(|_| cfg!(not(target_arch = "wasm32")));
            let (mut replies, mut due) = (Vec::new(), Vec::new());
            for (index, statement) in statements.iter().enumerate() {
                let named = (prepared.as_mut()).and_then(|it| it.find(statement, &mut due));
                let mut reply = Box::pin(query(client, statement, named, *pooled));
                // The first poll queues the statement. Should one fail to encode, none may be
                // sent, or the COMMIT behind it would apply the others.
                if let Some(Err(error)) = reply.as_mut().now_or_never() {
                    *ended = true;
                    let error = SqlError::new(SqlErrorKind::Other, describe(&error));
                    return Err(Failure::Refused {
                        index,
                        error,
                        later: Vec::new(),
                    });
                }
                replies.push(reply);
            }
            let mut outcome = pin!(async {
                // These travel behind the statements, for their next use.
                let prepare = OptionFuture::from(prepared.map(|it| it.prepare(client, due)));
                join(gather(replies), prepare).await.0
            });
            let hung_up = async {
                let cause = connection.await.err();
                *ended = true;
                Err(cause.map_or("closed".to_owned(), |error| describe(&error)))
            };
            match first(outcome.as_mut().map(Ok), hung_up).await {
                Ok(outcome) => outcome,
                // The last replies may have come together with the end of the stream.
                Err(cause) => outcome
                    .now_or_never()
                    .unwrap_or(Err(Failure::Broken(cause))),
            }
        })
    }

    fn is_closed(&mut self) -> bool {
        self.ended = self.ended || (&mut self.connection).now_or_never().is_some();
        self.ended
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        let Self {
            connection, ended, ..
        } = *self;
        // With its client gone, the connection says goodbye and ends.
        Box::pin(async move {
            if !ended {
                connection.await.ok();
            }
        })
    }

    fn refusal_aborts(&self) -> bool {
        // The server never hears of a statement that the pool refuses.
        !self.pooled
    }

    fn awaits_begin(&self, access: Access) -> bool {
        // A pool may pick a connection for each statement until it has seen a transaction open.
        access == Access::Write || self.pooled
    }

    fn begin(&self, access: Access, wait_ms: u64) -> Vec<Statement> {
        let mut preamble = vec![
            Statement::read(match access {
                Access::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
            }),
            Statement::read(format!("SET LOCAL lock_timeout = {wait_ms}")),
        ];
        if access == Access::Write {
            preamble.push(Statement::read(format!(
                "SET LOCAL idle_in_transaction_session_timeout = {}",
                idle_limit_ms(wait_ms)
            )));
        }
        preamble
    }

    fn lift_idle_limit(&self) -> Option<Statement> {
        None
    }

    fn bounded(&self, select: &Statement, wait_ms: u64) -> Bounded {
        // lock_timeout starts afresh each time that a row changes hands.
        Bounded {
            before: Some(Statement::read(format!(
                "SET LOCAL statement_timeout = {wait_ms}"
            ))),
            statement: select.clone(),
            after: Some(Statement::read("SET LOCAL statement_timeout TO DEFAULT")),
        }
    }

    fn lock(&self, key: &LockKey, wait_ms: u64) -> Statement {
        let limit = limit_idle_session(&format!("'{}'", idle_limit_ms(wait_ms)));
        Statement::write(format!("SELECT 1, {limit} FROM pg_advisory_lock(?)")).bind(number(key))
    }

    fn unlock(&self, key: &LockKey) -> Statement {
        let reset = limit_idle_session("NULL");
        Statement::write(format!("SELECT pg_advisory_unlock(?), {reset}")).bind(number(key))
    }
}

/// An expression that sets `idle_session_timeout`, which servers before version 14 do not have.
fn limit_idle_session(value: &str) -> String {
    format!(
        "CASE WHEN current_setting('server_version_num')::int >= 140000 \
         THEN set_config('idle_session_timeout', {value}, false) END"
    )
}

fn number(key: &LockKey) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| key[index]))
}

fn numbered(statement: &Statement) -> String {
    fill(statement, |index, _| format!("${}", index + 1))
}

async fn query(
    client: &Client,
    statement: &Statement,
    named: Option<tokio_postgres::Statement>,
    pooled: bool,
) -> Result<Rows, Error> {
    let params: Vec<_> = statement.params.iter().map(values::encode).collect();
    let mut stream = pin!(match named {
        Some(named) => {
            let values: Vec<_> = params.into_iter().map(|(value, _)| value).collect();
            client.query_raw(&named, values).await?
        }
        None => {
            let sql = numbered(statement);
            let sql = if pooled { uncached(sql) } else { sql };
            client.query_typed_raw(&sql, params).await?
        }
    });
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        rows.push(values::decode(&row)?);
    }
    // The count of a SELECT is of the rows that it returned.
    let changed = stream
        .rows_affected()
        .filter(|_| rows.is_empty())
        .unwrap_or(0);
    Ok(Rows { rows, changed })
}

/// Every reply, or the first failure. Replies after a refusal are read too, to stay in step.
async fn gather(replies: Vec<impl Future<Output = Result<Rows, Error>>>) -> Outcome {
    let mut gathered = Vec::new();
    for reply in replies {
        match reply.await {
            Ok(rows) => gathered.push(Ok(rows)),
            Err(error) => match refusal(&error) {
                Some(error) => gathered.push(Err(error)),
                None => return outcome(gathered).and(Err(Failure::Broken(describe(&error)))),
            },
        }
    }
    outcome(gathered)
}

/// The error as the server gave it, if it came from the server.
fn refusal(error: &Error) -> Option<SqlError> {
    let error = error.as_db_error()?;
    let code = error.code().code();
    let kind = match (code, code.get(..2)) {
        ("23505", _) => SqlErrorKind::Unique,
        ("23502", _) => SqlErrorKind::NotNull,
        ("40P01", _) => SqlErrorKind::Deadlock,
        ("55P03" | "57014", _) => SqlErrorKind::LockTimeout,
        (_, Some(class)) if is_statements_fault(class) => SqlErrorKind::Other,
        _ => SqlErrorKind::Unavailable,
    };
    Some(SqlError {
        kind,
        code: Some(code.to_owned()),
        message: error.message().to_owned(),
    })
}

fn describe(error: &Error) -> String {
    match std::error::Error::source(error) {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}
