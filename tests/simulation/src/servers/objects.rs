//! The Durable Objects: the keeper of locks, and the batchers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fencepost::Result;
use fencepost::http::{Chunks, Http, Request, Response};
use fencepost::platform::{BoxFuture, lock};
use fencepost::queue::Queue;
use fencepost::store::{Keeper, QueueHost, Remote, Shelf};
use fencepost_service::Batcher;

use super::{Server, TOKEN, ok, path_segment};
use crate::world::{Host, Link, Process};

pub struct Objects {
    host: Arc<Host>,
    storage: Storage,
    keeper: Keeper<Storage>,
    batchers: Mutex<BTreeMap<String, Arc<Batcher>>>,
}

/// It forgets a queue as early as it may.
#[derive(Clone)]
struct Storage {
    host: Arc<Host>,
    queues: Arc<Mutex<BTreeMap<String, Queue>>>,
}

impl Shelf for Storage {
    fn load(&mut self, name: &str) -> Result<Queue> {
        let (queues, now_ms) = (lock(&self.queues), self.host.clock_us() / 1000);
        let kept = queues.get(name).filter(|it| now_ms < it.idle_at_ms());
        Ok(kept.cloned().unwrap_or_default())
    }

    fn save(&mut self, name: &str, queue: Queue, _now_ms: u64) -> Result<()> {
        lock(&self.queues).insert(name.into(), queue);
        Ok(())
    }
}

impl Objects {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        let storage = Storage {
            host: host.clone(),
            queues: Arc::default(),
        };
        Arc::new(Self {
            keeper: Keeper::with_shelf(storage.clone(), host.process(false).runtime()),
            batchers: Mutex::default(),
            storage,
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

    pub fn batcher(&self, address: String) -> Arc<Batcher> {
        lock(&self.batchers).entry(address).or_default().clone()
    }

    async fn answer(self: Arc<Self>, name: String, body: String) -> String {
        let operation = serde_json::from_str(&body).unwrap();
        let outcome = self.keeper.apply(&name, operation).await.unwrap();
        let world = &self.host.world;
        world.log(format_args!("objects {name} {body} -> {outcome:?}"));
        serde_json::to_string(&outcome).unwrap()
    }
}

impl Server for Objects {
    fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// Batchers that are running carry on beside their successors.
    fn wipe_locks(&self) -> bool {
        lock(&self.storage.queues).clear();
        lock(&self.batchers).clear();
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
        unreachable!("the keeper answers by long polling")
    }
}
