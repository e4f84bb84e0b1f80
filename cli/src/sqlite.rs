//! An embedded SQLite file. One connection writes, and reads do not wait for it.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fencepost::platform::{BoxFuture, lock};
use fencepost::sql::{Dialect, Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use rusqlite::TransactionBehavior::{Deferred, Immediate};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, ffi};
use tokio::sync::Semaphore;

const READERS: usize = 4;
/// How long to wait for another process that is writing the file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// A commit is on the disk before it is answered. On macOS, that takes `fullfsync`. What an
/// erasure removes is overwritten, and not left in the free space of the file.
const PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 67108864; \
    PRAGMA secure_delete = ON";

pub struct Sqlite {
    writer: Connections,
    readers: Connections,
}

struct Connections {
    /// One for each idle connection, given out in order of arrival.
    turns: Arc<Semaphore>,
    idle: Arc<Mutex<Vec<Connection>>>,
}

/// Opens the file, and creates it if it is missing.
pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(PRAGMAS)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

impl Sqlite {
    pub fn open(path: &Path) -> rusqlite::Result<Self> {
        Ok(Self {
            writer: Connections::open(path, 1)?,
            readers: Connections::open(path, READERS)?,
        })
    }
}

impl Sql for Sqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        let writes = statements.iter().any(|statement| statement.writes);
        let connections = if writes { &self.writer } else { &self.readers };
        Box::pin(connections.run(statements.to_vec(), writes))
    }
}

impl Connections {
    fn open(path: &Path, count: usize) -> rusqlite::Result<Self> {
        let idle = (0..count).map(|_| connect(path));
        Ok(Self {
            turns: Arc::new(Semaphore::new(count)),
            idle: Arc::new(Mutex::new(idle.collect::<Result<_, _>>()?)),
        })
    }

    /// Once begun, the batch runs to its end even if this future is dropped.
    async fn run(&self, statements: Vec<Statement>, writes: bool) -> Result<Vec<Rows>, SqlError> {
        let (turn, idle) = (self.turns.clone().acquire_owned().await, self.idle.clone());
        let task = tokio::task::spawn_blocking(move || {
            let mut connection = lock(&idle).pop().expect("each turn has a connection");
            let outcome = transact(&mut connection, &statements, writes);
            lock(&idle).push(connection);
            drop(turn);
            outcome
        });
        let stopped = |_| SqlError::new(SqlErrorKind::OutcomeUnknown, "SQLite's thread stopped");
        task.await.map_err(stopped)?
    }
}

fn transact(
    connection: &mut Connection,
    statements: &[Statement],
    writes: bool,
) -> Result<Vec<Rows>, SqlError> {
    let behavior = if writes { Immediate } else { Deferred };
    let transaction = (connection.transaction_with_behavior(behavior)).map_err(refusal)?;
    let results = statements.iter().map(|it| execute(&transaction, it));
    let results = results.collect::<Result<_, _>>().map_err(refusal)?;
    transaction.commit().map_err(|error| {
        // After a failed sync, the commit may be found in the log all the same.
        let is_in_doubt = writes && error.sqlite_error_code() == Some(ErrorCode::SystemIoFailure);
        match is_in_doubt {
            true => SqlError::new(SqlErrorKind::OutcomeUnknown, error.to_string()),
            false => refusal(error),
        }
    })?;
    Ok(results)
}

fn execute(connection: &Connection, statement: &Statement) -> rusqlite::Result<Rows> {
    let mut prepared = connection.prepare_cached(&statement.sql)?;
    let columns = prepared.column_count();
    let params = rusqlite::params_from_iter(statement.params.iter().map(encode));
    let read = |row: &rusqlite::Row| {
        let cells = (0..columns).map(|column| match row.get_ref(column)? {
            ValueRef::Null => Ok(Value::Null),
            ValueRef::Integer(number) => Ok(Value::Int(number)),
            _ => row.get(column).map(Value::Text),
        });
        cells.collect::<Result<_, _>>().map(Row)
    };
    let rows = (prepared.query_map(params, read)?).collect::<Result<_, _>>()?;
    // After a query, SQLite still reports the changes of the write before it.
    let changed = if columns == 0 {
        connection.changes()
    } else {
        0
    };
    Ok(Rows { rows, changed })
}

fn encode(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Int(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}

fn refusal(error: rusqlite::Error) -> SqlError {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    let code = |cause: &ffi::Error| (cause.extended_code.get(), cause.code);
    let kind = match error.sqlite_error().map(code) {
        Some((ffi::SQLITE_CONSTRAINT_NOTNULL, _)) => SqlErrorKind::NotNull,
        Some((ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE, _)) => {
            SqlErrorKind::Unique
        }
        None | Some((_, ConstraintViolation | TooBig | TypeMismatch | Unknown)) => {
            SqlErrorKind::Other
        }
        // Busy, full, read-only or failing, as the next statement would find it too.
        Some(_) => SqlErrorKind::Unavailable,
    };
    SqlError::new(kind, error.to_string())
}
