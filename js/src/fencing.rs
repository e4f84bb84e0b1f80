//! The SQL of a user's own transaction.

use fencepost::sql::Dialect;
use fencepost::{Locks, Query};
use js_sys::Array;
use wasm_bindgen::prelude::*;

use crate::client::Client;
use crate::convert;
use crate::grant::GrantHandle;

#[wasm_bindgen]
impl GrantHandle {
    /// The stamp, the check and the sweep, each followed by its parameters, and the idle limit.
    #[wasm_bindgen(
        unchecked_return_type = "[[string, ...string[]], [string, ...string[]], [string], number]"
    )]
    pub fn fencing(&self, dialect_name: &str) -> Result<Array, JsValue> {
        let fencing = self.lease.fencing(dialect(dialect_name));
        let fencing = fencing.map_err(convert::error)?;
        Ok(Array::of4(
            &texts(&fencing.stamp),
            &texts(&fencing.check),
            &texts(&fencing.sweep),
            &convert::number(Some(fencing.idle_limit_ms)),
        ))
    }

    #[wasm_bindgen(js_name = isSweepDue)]
    pub fn is_sweep_due(&self) -> bool {
        self.lease.is_sweep_due()
    }
}

#[wasm_bindgen]
impl Client {
    pub fn schema(dialect_name: &str) -> String {
        Locks::schema(dialect(dialect_name)).into()
    }
}

/// The name has been checked.
fn dialect(name: &str) -> Dialect {
    match name {
        "postgres" => Dialect::Postgres,
        "mysql" => Dialect::Mysql,
        _ => Dialect::Sqlite,
    }
}

fn texts(query: &Query) -> Array {
    let texts = Array::of1(&query.sql.as_str().into());
    for param in &query.params {
        texts.push(&param.as_str().into());
    }
    texts
}
