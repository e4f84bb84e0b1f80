//! One lock's queue in a Durable Object's storage, so that holders and fences survive eviction.
//!
//! The key `queue` has the header, and `@OWNER` each record. Format 1 had the whole queue as JSON
//! under `queue`. A release of that format fails on a header, and so grants nothing after a rollback.

use fencepost::queue::{Format1, Queue};
use fencepost::store::QueueStorage;
use fencepost::{Error, ErrorKind, Result};
use wasm_bindgen::prelude::*;
use worker::State;
use worker::js_sys::Array;

use crate::js;

const HEADER_KEY: &str = "queue";
/// How long an idle queue stays stored, so that a busy one does not move its alarm all the time.
const LINGER_MS: u64 = 10_000;

// No write is awaited: the host commits those of one step together, and holds the object's replies
// back until they are durable.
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
    fn list(this: &Values, options: &JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn put(this: &Values, key: &str, value: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn delete(this: &Values, key: &str) -> Result<(), JsValue>;
}

pub struct StoredQueue {
    storage: Storage,
    /// Read whole when the object wakes, and afterwards only written.
    queue: Option<Queue>,
    stored_header: Option<String>,
    alarm_at_ms: Option<u64>,
}

impl StoredQueue {
    pub fn new(state: &State) -> Self {
        Self {
            storage: JsValue::from(state.storage().as_raw()).unchecked_into(),
            queue: None,
            stored_header: None,
            alarm_at_ms: None,
        }
    }

    /// Answers the alarm: empties the storage of an idle lock, which ends its object.
    pub fn forget_if_idle(&mut self, now_ms: u64) -> Result<()> {
        self.alarm_at_ms = None;
        let idle_at_ms = self.open("")?.idle_at_ms();
        if idle_at_ms > now_ms {
            return self.wake_after(idle_at_ms).map_err(failed);
        }
        // The queue in memory stays, since it remembers the last fence.
        self.stored_header = None;
        self.storage.delete_all().map_err(failed)
    }

    fn read(&mut self) -> Result<Queue> {
        let values = self.storage.kv();
        self.stored_header = values.get(HEADER_KEY).map_err(failed)?;
        let Some(header) = &self.stored_header else {
            return Ok(Queue::default());
        };
        if let Ok(old) = serde_json::from_str::<Format1>(header) {
            let queue = Queue::from(old);
            self.write(&queue, queue.owners()).map_err(failed)?;
            return Ok(queue);
        }
        let pairs = values.list(&js::object([("prefix", "@".into())]));
        let pairs = Array::from(&pairs.map_err(failed)?);
        let record = |pair: JsValue| Array::from(&pair).get(1).as_string();
        let records = Vec::from_iter(pairs.iter().filter_map(record));
        Queue::from_records(header, records.iter().map(String::as_str)).ok_or_else(|| {
            let message = "the stored queue is damaged, or of a later release";
            Error::new(ErrorKind::Unavailable, message)
        })
    }

    fn write<'a>(
        &mut self,
        queue: &Queue,
        owners: impl Iterator<Item = &'a str>,
    ) -> Result<(), JsValue> {
        let (values, header) = (self.storage.kv(), queue.header());
        for owner in owners {
            let key = format!("@{owner}");
            match queue.record(owner) {
                Some(record) => values.put(&key, &record)?,
                None => values.delete(&key)?,
            }
        }
        if self.stored_header.as_ref() != Some(&header) {
            values.put(HEADER_KEY, &header)?;
            self.stored_header = Some(header);
        }
        Ok(())
    }

    /// An alarm that comes early sets the next one, so only one that is far too late is moved.
    fn wake_after(&mut self, idle_at_ms: u64) -> Result<(), JsValue> {
        let at_ms = idle_at_ms + LINGER_MS;
        if (self.alarm_at_ms).is_none_or(|set_ms| set_ms > at_ms + 6 * LINGER_MS) {
            self.storage.set_alarm(at_ms as f64)?;
            self.alarm_at_ms = Some(at_ms);
        }
        Ok(())
    }
}

impl QueueStorage for StoredQueue {
    fn open(&mut self, _name: &str) -> Result<&mut Queue> {
        let queue = match self.queue.take() {
            Some(queue) => queue,
            None => self.read()?,
        };
        Ok(self.queue.insert(queue))
    }

    /// After a failure the queue is read again, so that nobody is told what was not stored.
    fn save(&mut self, _name: &str, changed: &[String], now_ms: u64) -> Result<()> {
        if let Some(queue) = self.queue.take_if(|_| !changed.is_empty()) {
            let owners = changed.iter().map(String::as_str);
            self.write(&queue, owners).map_err(failed)?;
            self.wake_after(queue.idle_at_ms().max(now_ms))
                .map_err(failed)?;
            self.queue = Some(queue);
        }
        Ok(())
    }
}

fn failed(thrown: JsValue) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, js::message(&thrown))
}
