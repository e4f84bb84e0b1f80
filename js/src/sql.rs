//! `SqlLease`'s statements over a client of the user's. Every parameter and every cell is text, so
//! no driver's idea of a number matters.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::platform::BoxFuture;
use fencepost::redis::Value as Json;
use fencepost::runtime::settled;
use fencepost::sql::{Dialect, Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use js_sys::Promise;
use wasm_bindgen::prelude::*;

/// SQLite refuses at once while another connection writes. A release is given up after 2 s.
const BUSY_PATIENCE_MS: u64 = 1_500;

#[wasm_bindgen]
extern "C" {
    /// See `lib/sql/adapter.ts`.
    pub type SqlAdapter;

    #[wasm_bindgen(method, getter, js_name = isSqlite)]
    fn is_sqlite(this: &SqlAdapter) -> bool;
    #[wasm_bindgen(method)]
    fn run(this: &SqlAdapter, statements: &str) -> Promise;

    type Failure;

    #[wasm_bindgen(method, getter)]
    fn kind(this: &Failure) -> String;
    #[wasm_bindgen(method, getter)]
    fn code(this: &Failure) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn message(this: &Failure) -> String;
}

pub struct AdaptedSql {
    pub adapter: SqlAdapter,
    pub runtime: Arc<dyn Runtime>,
}

impl Sql for AdaptedSql {
    fn dialect(&self) -> Dialect {
        match self.adapter.is_sqlite() {
            true => Dialect::Sqlite,
            false => Dialect::Postgres,
        }
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            let request = encode(statements);
            let give_up_ms = self.runtime.now_ms() + BUSY_PATIENCE_MS;
            loop {
                let error = match settled(self.adapter.run(&request)).await {
                    Ok(reply) => return decode(reply, statements.len()),
                    Err(thrown) => failure(thrown.unchecked_into()),
                };
                let is_busy = error.code.as_deref() == Some("SQLITE_BUSY");
                if !is_busy || self.runtime.now_ms() >= give_up_ms {
                    return Err(error);
                }
                self.runtime.sleep(self.runtime.between(1, 20)).await;
            }
        })
    }
}

/// A list for each statement: its SQL, and then its parameters.
fn encode(statements: &[Statement]) -> String {
    let mut lists = Vec::new();
    for statement in statements {
        let mut list = vec![Some(statement.sql.clone())];
        for param in &statement.params {
            list.push(match param {
                Value::Null => None,
                Value::Int(number) => Some(number.to_string()),
                Value::Text(text) => Some(text.clone()),
            });
        }
        lists.push(list);
    }
    serde_json::to_string(&lists).unwrap_or_default()
}

fn decode(reply: JsValue, statements: usize) -> Result<Vec<Rows>, SqlError> {
    let reply = serde_json::from_str(&reply.as_string().unwrap_or_default());
    let mut results = Vec::new();
    for result in items(reply.unwrap_or_default()) {
        let mut rows = Rows::default();
        for row in items(result) {
            let mut cells = Vec::new();
            for cell in items(row) {
                cells.push(match cell {
                    Json::String(text) => Value::Text(text),
                    _ => Value::Null,
                });
            }
            rows.rows.push(Row(cells));
        }
        results.push(rows);
    }
    if results.len() != statements {
        let message = "the client did not give a result for each statement";
        return Err(SqlError::new(SqlErrorKind::OutcomeUnknown, message));
    }
    Ok(results)
}

fn items(list: Json) -> Vec<Json> {
    match list {
        Json::Array(items) => items,
        _ => Vec::new(),
    }
}

fn failure(failure: Failure) -> SqlError {
    SqlError {
        kind: match &*failure.kind() {
            "outage" => SqlErrorKind::Unavailable,
            "refusal" => SqlErrorKind::Other,
            _ => SqlErrorKind::OutcomeUnknown,
        },
        code: failure.code(),
        message: failure.message(),
    }
}
