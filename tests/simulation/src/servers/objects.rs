//! The Durable Objects: the locks, and the lanes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fencepost::Result;
use fencepost::http::{Chunks, Http, Request, Response};
use fencepost::platform::{BoxFuture, lock};
use fencepost::queue::Queue;
use fencepost::store::{LockTable, QueueHost, QueueStorage, Remote};
use fencepost_service::LaneServer;
use serde_json::{Value, json};

use super::{Server, TOKEN, ok, path_segment};
use crate::world::{Host, Link, Process};

pub struct Objects {
    host: Arc<Host>,
    table: LockTable<Storage>,
    lanes: Mutex<BTreeMap<String, Arc<LaneServer>>>,
}

/// It keeps only records, so the queue of each step is read from them. It forgets as early as it may.
struct Storage {
    host: Arc<Host>,
    stored: BTreeMap<String, Stored>,
    open: Queue,
}

#[derive(Default)]
struct Stored {
    header: String,
    records: BTreeMap<String, String>,
    idle_at_ms: u64,
}

impl QueueStorage for Storage {
    fn open(&mut self, name: &str) -> Result<&mut Queue> {
        let now_ms = self.host.clock_us() / 1000;
        self.stored.retain(|_, it| now_ms < it.idle_at_ms);
        let read = |it: &Stored| {
            Queue::from_records(&it.header, it.records.values().map(String::as_str)).unwrap()
        };
        self.open = self.stored.get(name).map(read).unwrap_or_default();
        Ok(&mut self.open)
    }

    fn save(&mut self, name: &str, changed: &[String], _now_ms: u64) -> Result<()> {
        let stored = self.stored.entry(name.into()).or_default();
        (stored.header, stored.idle_at_ms) = (self.open.header(), self.open.idle_at_ms());
        for owner in changed {
            match self.open.record(owner) {
                Some(record) => stored.records.insert(owner.clone(), record),
                None => stored.records.remove(owner),
            };
        }
        Ok(())
    }
}

impl Objects {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        let storage = Storage {
            host: host.clone(),
            stored: BTreeMap::new(),
            open: Queue::default(),
        };
        Arc::new(Self {
            table: LockTable::with_storage(storage, host.process(false).runtime()),
            lanes: Mutex::default(),
            host,
        })
    }

    pub fn connect(self: &Arc<Self>, client: &Process) -> Remote {
        let transport = Transport {
            link: Link::new(&client.host, &self.host),
            objects: self.clone(),
        };
        Remote::with_http("http://objects.invalid", TOKEN, Arc::new(transport)).unwrap()
    }

    pub fn lane(&self, address: String) -> Arc<LaneServer> {
        lock(&self.lanes).entry(address).or_default().clone()
    }

    async fn answer(self: Arc<Self>, name: String, body: String) -> String {
        let json: Value = serde_json::from_str(&body).unwrap();
        let answer = if let Ok(batch) = serde_json::from_value(json["operations"].clone()) {
            let outcomes = self.table.apply_each(batch).await;
            json!({ "outcomes": Vec::from_iter(outcomes.into_iter().flatten()) })
        } else {
            let operation = serde_json::from_value(json).unwrap();
            json!(self.table.apply(&name, operation).await.unwrap())
        };
        let world = &self.host.world;
        world.log(format_args!("objects {name} {body} -> {answer}"));
        answer.to_string()
    }
}

impl Server for Objects {
    fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Lanes that are running carry on beside their successors.
    fn wipe_locks(&self) -> bool {
        self.table.storage().stored.clear();
        lock(&self.lanes).clear();
        true
    }
}

struct Transport {
    link: Link,
    objects: Arc<Objects>,
}

impl Http for Transport {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>> {
        let name = path_segment(&request.url, 1);
        let handler = move || (self.objects.clone()).answer(name.clone(), request.body.clone());
        Box::pin(async { Ok(ok(self.link.call_repeatably(handler).await?)) })
    }

    fn stream(&self, _: Request) -> BoxFuture<'_, Result<Response<Chunks>>> {
        unreachable!("a lock object answers by long polling")
    }
}
