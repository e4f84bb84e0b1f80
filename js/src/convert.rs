//! The core's values as JavaScript sees them.

use std::time::Duration;

use fencepost::store::{Holder, Status};
use fencepost::{Error, LocalRequest, Mode};
use js_sys::{Array, Object, Reflect};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "../lib/error.ts")]
extern "C" {
    type LockError;

    #[wasm_bindgen(constructor)]
    fn new(code: &str, message: &str) -> LockError;
}

pub fn error(error: Error) -> JsValue {
    LockError::new(error.kind().code(), &error.to_string()).into()
}

/// Rounds up. `Infinity` becomes the longest duration that the core knows.
pub fn duration(ms: f64) -> Duration {
    Duration::from_millis(ms.ceil() as u64)
}

/// The core's numbers are below 2^53, so they need no `BigInt`.
pub fn number(number: Option<u64>) -> JsValue {
    number.map_or(JsValue::NULL, |number| (number as f64).into())
}

/// To the Web Locks API, a permit of a semaphore is a shared lock.
pub fn is_shared(mode: Mode) -> bool {
    mode.capacity() > 1
}

pub fn request(request: &LocalRequest) -> JsValue {
    record(&[
        ("name", request.name.as_str().into()),
        ("mode", mode(request.mode)),
        ("isHeld", request.is_held.into()),
    ])
}

pub fn status(status: Status) -> JsValue {
    let holders: Array = status.holders.iter().map(holder).collect();
    record(&[
        ("holders", holders.into()),
        ("waiting", number(status.waiting.map(u64::from))),
    ])
}

fn holder(holder: &Holder) -> JsValue {
    let permits = match holder.mode {
        Mode::Permits(permits) => Some(permits.into()),
        Mode::Exclusive | Mode::Shared => None,
    };
    record(&[
        ("mode", mode(holder.mode)),
        ("permits", number(permits)),
        ("fence", number(holder.fence)),
        ("expiresInMs", number(holder.expires_in_ms)),
        ("heldForMs", number(holder.held_for_ms)),
        (
            "label",
            holder.label.as_ref().map_or(JsValue::NULL, JsValue::from),
        ),
    ])
}

fn mode(mode: Mode) -> JsValue {
    if is_shared(mode) {
        "shared"
    } else {
        "exclusive"
    }
    .into()
}

fn record(fields: &[(&str, JsValue)]) -> JsValue {
    let record = Object::new().into();
    for (name, value) in fields {
        drop(Reflect::set(&record, &(*name).into(), value));
    }
    record
}
