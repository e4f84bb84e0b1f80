//! SQLite with the production schema, on a clock that it is told.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs;

use fencepost::Locks;
use fencepost::sql::{Dialect, Row, Rows, SqlError, SqlErrorKind, Statement, Value};
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ffi};

use crate::world::Host;

const MIGRATIONS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../service/migrations/sqlite"
);

thread_local! {
    /// One serves every run, since preparing statements would cost more than running them.
    static CONNECTION: Connection = open().unwrap();
    static CLOCK_MS: Cell<i64> = const { Cell::new(0) };
    static TRUE_TIME_US: Cell<i64> = const { Cell::new(0) };
}

fn open() -> rusqlite::Result<Connection> {
    let connection = Connection::open_in_memory()?;
    let flags = FunctionFlags::SQLITE_UTF8;
    connection.create_scalar_function("clock_ms", 0, flags, |_| Ok(CLOCK_MS.get()))?;
    connection.create_scalar_function("true_time_us", 0, flags, |_| Ok(TRUE_TIME_US.get()))?;
    connection.set_prepared_statement_cache_capacity(256);
    let files = fs::read_dir(MIGRATIONS).unwrap();
    for path in BTreeSet::from_iter(files.map(|file| file.unwrap().path())) {
        connection.execute_batch(&fs::read_to_string(path).unwrap())?;
    }
    connection.execute_batch(include_str!("observer.sql"))?;
    connection.execute_batch(include_str!("user.sql"))?;
    connection.execute_batch(Locks::schema(Dialect::Sqlite))?;
    Ok(connection)
}

/// Deletes what the last run left.
pub fn empty(host: &Host) {
    let select = "SELECT 'DELETE FROM ' || name FROM sqlite_schema WHERE type = 'table'";
    let tables = transact(host, &[Statement::read(select)]).unwrap();
    let delete = |row: &Row| Statement::write(row.text(0).unwrap());
    transact(host, &Vec::from_iter(tables[0].iter().map(delete))).unwrap();
}

/// Runs all of `statements` or none, on the clock of `host`.
pub fn transact(host: &Host, statements: &[Statement]) -> Result<Vec<Rows>, SqlError> {
    CLOCK_MS.set(host.clock_us() as i64 / 1000);
    TRUE_TIME_US.set(host.world.now_us() as i64);
    CONNECTION.with(|connection| {
        let transaction = connection.unchecked_transaction().unwrap();
        let results = statements.iter().map(|it| run(connection, host, it));
        let results = results.collect::<Result<_, _>>().map_err(refusal)?;
        transaction.commit().unwrap();
        Ok(results)
    })
}

fn run(connection: &Connection, host: &Host, statement: &Statement) -> rusqlite::Result<Rows> {
    let sql = (statement.sql).replace(Dialect::Sqlite.now_ms(), "clock_ms()");
    let planted = host.world.scenario.bug.map(|bug| bug.plant(&sql));
    let mut prepared = connection.prepare_cached(&planted.unwrap_or(sql))?;
    let columns = prepared.column_count();
    let params = rusqlite::params_from_iter(statement.params.iter().map(to_sqlite));
    let read = |row: &rusqlite::Row| {
        let cells = (0..columns).map(|column| from_sqlite(row.get_ref_unwrap(column)));
        Ok(Row(cells.collect()))
    };
    let rows = prepared
        .query_map(params, read)?
        .collect::<Result<_, _>>()?;
    let changed = if columns == 0 {
        connection.changes()
    } else {
        0
    };
    Ok(Rows { rows, changed })
}

fn to_sqlite(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Int(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}

fn from_sqlite(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        text => text.as_str().unwrap().into(),
    }
}

fn refusal(error: rusqlite::Error) -> SqlError {
    let kind = match error.sqlite_error().map(|error| error.extended_code.get()) {
        Some(ffi::SQLITE_CONSTRAINT_NOTNULL) => SqlErrorKind::NotNull,
        Some(ffi::SQLITE_CONSTRAINT_PRIMARYKEY) => SqlErrorKind::Unique,
        Some(ffi::SQLITE_CONSTRAINT_TRIGGER) => SqlErrorKind::Other,
        _ => panic!("SQLite cannot run a statement: {error}"),
    };
    SqlError::new(kind, error.to_string())
}
