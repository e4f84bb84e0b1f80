//! Cloudflare D1, through its JavaScript binding.

use js_sys::{Array, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;

use super::{Dialect, Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use crate::platform::BoxFuture;
use crate::runtime::settled;

/// D1 passes integers as JavaScript numbers, which are exact up to here.
const MAX_EXACT: u64 = (1 << 53) - 1;

/// D1 tells its errors apart only by their wording. Each of these means that nothing was written.
const REFUSALS: [(&str, SqlErrorKind); 12] = [
    ("UNIQUE constraint failed", SqlErrorKind::Unique),
    ("NOT NULL constraint failed", SqlErrorKind::NotNull),
    ("SQLITE_BUSY", SqlErrorKind::Unavailable),
    ("SQLITE_FULL", SqlErrorKind::Unavailable),
    ("SQLITE_READONLY", SqlErrorKind::Unavailable),
    ("maximum DB size", SqlErrorKind::Unavailable),
    // The account's daily rows, or its storage.
    ("exceeded D1's", SqlErrorKind::Unavailable),
    // An export or an import.
    ("long-running", SqlErrorKind::Unavailable),
    ("SQLITE_", SqlErrorKind::Other),
    ("D1 DB is overloaded", SqlErrorKind::Unavailable),
    ("Too many API requests", SqlErrorKind::Unavailable),
    ("Too many subrequests", SqlErrorKind::Unavailable),
];

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type Binding;
    #[wasm_bindgen(method, catch)]
    fn prepare(this: &Binding, sql: &str) -> Result<Prepared, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn batch(this: &Binding, statements: &Array) -> Result<Promise, JsValue>;

    type Prepared;
    #[wasm_bindgen(method, catch, variadic)]
    fn bind(this: &Prepared, values: &Array) -> Result<JsValue, JsValue>;
}

/// A D1 database.
#[derive(Clone)]
pub struct D1(Binding);

impl D1 {
    /// Wraps a binding such as `env.DB`.
    pub fn new(binding: JsValue) -> Result<Self, SqlError> {
        if field(&binding, "prepare").is_function() && field(&binding, "batch").is_function() {
            Ok(Self(binding.unchecked_into()))
        } else {
            Err(other("expected a D1 binding, such as env.DB"))
        }
    }

    fn send(&self, statements: &[Statement]) -> Result<Promise, JsValue> {
        let batch = Array::new();
        for statement in statements {
            let values = Array::new();
            for param in &statement.params {
                values.push(&encode(param)?);
            }
            batch.push(&self.0.prepare(&statement.sql)?.bind(&values)?);
        }
        self.0.batch(&batch)
    }
}

impl Sql for D1 {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            if statements.is_empty() {
                return Ok(Vec::new());
            }
            let unexplained = if statements.iter().any(|statement| statement.writes) {
                SqlErrorKind::OutcomeUnknown
            } else {
                SqlErrorKind::Unavailable
            };
            let sent = self
                .send(statements)
                .map_err(|thrown| other(message(&thrown)))?;
            let reply = settled(sent)
                .await
                .map_err(|thrown| classify(message(&thrown), unexplained))?;
            decode_batch(&reply, statements.len()).ok_or_else(|| {
                SqlError::new(
                    unexplained,
                    "D1's reply is not rows of text and exact integers",
                )
            })
        })
    }
}

fn encode(value: &Value) -> Result<JsValue, JsValue> {
    match value {
        Value::Null => Ok(JsValue::NULL),
        Value::Text(text) => Ok(text.into()),
        Value::Int(number) if number.unsigned_abs() <= MAX_EXACT => Ok((*number as f64).into()),
        Value::Int(_) => Err("D1 cannot keep an integer of 2^53 or more exactly".into()),
    }
}

fn decode_batch(reply: &JsValue, expected: usize) -> Option<Vec<Rows>> {
    let results = decode_each(reply, |result| {
        Some(Rows {
            rows: decode_each(&field(result, "results"), |row| {
                decode_each(&Object::values::<JsValue>(row.dyn_ref()?), decode_cell).map(Row)
            })?,
            changed: field(&field(result, "meta"), "changes").as_f64()? as u64,
        })
    })?;
    (results.len() == expected).then_some(results)
}

fn decode_each<T>(list: &JsValue, decode: impl Fn(&JsValue) -> Option<T>) -> Option<Vec<T>> {
    list.dyn_ref::<Array>()?
        .iter()
        .map(|item| decode(&item))
        .collect()
}

fn decode_cell(cell: &JsValue) -> Option<Value> {
    match cell.as_f64() {
        Some(number) => (number.fract() == 0.0 && number.abs() <= MAX_EXACT as f64)
            .then_some(Value::Int(number as i64)),
        None if cell.is_null() => Some(Value::Null),
        None => cell.as_string().map(Value::Text),
    }
}

fn classify(message: String, unexplained: SqlErrorKind) -> SqlError {
    let refusal = REFUSALS
        .iter()
        .find(|(wording, _)| message.contains(wording));
    SqlError::new(refusal.map_or(unexplained, |(_, kind)| *kind), message)
}

fn message(thrown: &JsValue) -> String {
    let text = thrown
        .as_string()
        .or_else(|| field(thrown, "message").as_string());
    text.unwrap_or_else(|| "D1 failed without a message".to_owned())
}

fn field(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

fn other(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlErrorKind::Other, message)
}
