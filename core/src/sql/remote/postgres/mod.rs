//! PostgreSQL, through `tokio-postgres`. Statements are unnamed, so a transaction pool can serve them.

mod values;

use std::pin::pin;

use futures_util::{FutureExt, TryStreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{Client, Config, Connection, Error, NoTls};

use super::driver::{
    Access, Bounded, Driver, Failure, LockKey, Outcome, fill, no_tls, outcome, unavailable,
};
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
    let (client, connection) = Config::new()
        .user(&server.user)
        .password(&server.password)
        .dbname(&server.database)
        .application_name("fencepost")
        .ssl_mode(SslMode::Disable)
        .connect_raw(socket, NoTls)
        .await
        .map_err(|error| refusal(&error).unwrap_or_else(|| unavailable(describe(&error))))?;
    Ok(Box::new(Postgres {
        client,
        connection,
        ended: false,
    }))
}

impl Driver for Postgres {
    fn run<'a>(&'a mut self, statements: &'a [Statement]) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let Self {
                client,
                connection,
                ended,
            } = self;
            if *ended {
                return Err(Failure::broken("closed"));
            }
            let mut replies = Vec::new();
            for (index, statement) in statements.iter().enumerate() {
                let mut reply = Box::pin(query(client, statement));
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
            let mut outcome = pin!(gather(replies));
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
        true
    }

    fn begin(&self, access: Access, wait_ms: u64) -> Vec<Statement> {
        vec![
            Statement::read(match access {
                Access::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                Access::Write => "BEGIN ISOLATION LEVEL READ COMMITTED",
            }),
            Statement::read(format!("SET LOCAL lock_timeout = {wait_ms}")),
        ]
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

    fn lock(&self, key: &LockKey, _wait_ms: u64) -> Statement {
        Statement::write("SELECT 1 FROM pg_advisory_lock(?)").bind(number(key))
    }

    fn unlock(&self, key: &LockKey) -> Statement {
        Statement::write("SELECT pg_advisory_unlock(?)").bind(number(key))
    }
}

fn number(key: &LockKey) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| key[index]))
}

async fn query(client: &Client, statement: &Statement) -> Result<Rows, Error> {
    let sql = fill(statement, |index, _| format!("${}", index + 1));
    let params: Vec<_> = statement.params.iter().map(values::encode).collect();
    let mut stream = pin!(client.query_typed_raw(&sql, params).await?);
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
        // A read-only standby; a failed connection, a lack of resources, or a shutdown.
        ("25006", _) | (_, Some("08" | "53" | "57")) => SqlErrorKind::Unavailable,
        _ => SqlErrorKind::Other,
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
