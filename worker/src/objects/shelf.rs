//! One lock's queue in a Durable Object's storage, so that holders and fences survive eviction.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fencepost::queue::Queue;
use fencepost::store::Shelf;
use fencepost::{Error, ErrorKind, Result};
use wasm_bindgen::prelude::*;
use worker::State;

use crate::host;

const KEY: &str = "queue";
/// How long an idle queue stays stored, so that a busy one does not move its alarm all the time.
const LINGER_MS: u64 = 10_000;

// No write is awaited: the host holds the object's replies back until its writes are durable.
#[wasm_bindgen]
extern "C" {
    type Storage;
    #[wasm_bindgen(method, getter)]
    fn kv(this: &Storage) -> Values;
    #[wasm_bindgen(method, catch, js_name = setAlarm)]
    fn set_alarm(this: &Storage, at_ms: f64) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = deleteAll)]
    fn delete_all(this: &Storage) -> Result<(), JsValue>;

    type Values;
    #[wasm_bindgen(method, catch)]
    fn get(this: &Values, key: &str) -> Result<Option<String>, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn put(this: &Values, key: &str, value: &str) -> Result<(), JsValue>;
}

/// Clones share the one queue.
#[derive(Clone)]
pub struct StoredQueue(Rc<Shared>);

struct Shared {
    storage: Storage,
    cached: RefCell<Option<Queue>>,
    alarm_at_ms: Cell<Option<u64>>,
}

impl StoredQueue {
    pub fn new(state: &State) -> Self {
        Self(Rc::new(Shared {
            storage: JsValue::from(state.storage().as_raw()).unchecked_into(),
            cached: RefCell::default(),
            alarm_at_ms: Cell::default(),
        }))
    }

    /// Answers the alarm: empties the storage of an idle lock, which ends its object.
    pub fn forget_if_idle(&self, now_ms: u64) -> Result<()> {
        self.0.alarm_at_ms.set(None);
        let idle_at_ms = self.queue()?.idle_at_ms();
        if idle_at_ms > now_ms {
            return self.wake_after(idle_at_ms);
        }
        // The cached queue stays, since it remembers the last fence.
        self.0.storage.delete_all().map_err(failed)
    }

    fn queue(&self) -> Result<Queue> {
        let mut cached = self.0.cached.borrow_mut();
        if let Some(queue) = &*cached {
            return Ok(queue.clone());
        }
        let queue = match self.0.storage.kv().get(KEY).map_err(failed)? {
            Some(json) => serde_json::from_str(&json).map_err(unreadable)?,
            None => Queue::default(),
        };
        Ok(cached.insert(queue).clone())
    }

    /// An alarm that comes early sets the next one, so only one that is far too late is moved.
    fn wake_after(&self, idle_at_ms: u64) -> Result<()> {
        let at_ms = idle_at_ms + LINGER_MS;
        let set = self.0.alarm_at_ms.get();
        if set.is_none_or(|set_ms| set_ms > at_ms + 6 * LINGER_MS) {
            self.0.storage.set_alarm(at_ms as f64).map_err(failed)?;
            self.0.alarm_at_ms.set(Some(at_ms));
        }
        Ok(())
    }
}

impl Shelf for StoredQueue {
    fn load(&mut self, _name: &str) -> Result<Queue> {
        self.queue()
    }

    fn save(&mut self, _name: &str, queue: Queue, now_ms: u64) -> Result<()> {
        let json = serde_json::to_string(&queue).map_err(unreadable)?;
        self.0.storage.kv().put(KEY, &json).map_err(failed)?;
        let idle_at_ms = queue.idle_at_ms().max(now_ms);
        self.0.cached.replace(Some(queue));
        self.wake_after(idle_at_ms)
    }
}

fn failed(thrown: JsValue) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, host::message(&thrown))
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("the stored queue is unreadable: {error}"),
    )
}
