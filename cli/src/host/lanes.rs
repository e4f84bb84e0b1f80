//! The lanes of this process, by address.
//!
//! They run on threads of their own. Among the clients' tasks, each step of a batch would wait behind
//! a hundred requests, while the database stood idle.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use fencepost::Runtime;
use fencepost::platform::lock;
use fencepost_service::{Database, LaneReply, LaneRequest, LaneServer, Result, Settings};
use tokio::runtime::Builder;

use crate::spawning;

pub struct LaneServers {
    /// Each with the time of its last use.
    by_address: Mutex<HashMap<String, (Arc<LaneServer>, u64)>>,
    runtime: Arc<dyn Runtime>,
}

impl LaneServers {
    pub fn start(lanes: usize) -> io::Result<Self> {
        let count = lanes.min(std::thread::available_parallelism()?.get());
        let mut builder = Builder::new_multi_thread();
        let builder = builder.worker_threads(count).thread_name("lane");
        // They end with the process.
        let threads = &*Box::leak(Box::new(builder.enable_all().build()?));
        Ok(Self {
            by_address: Mutex::default(),
            runtime: spawning::with(|task| drop(threads.spawn(task))),
        })
    }

    pub async fn serve(
        &self,
        request: LaneRequest,
        connect: impl FnOnce(&Settings) -> Result<Database>,
    ) -> LaneReply {
        let lane = self.find(request.address());
        lane.serve(request, self.runtime.clone(), connect).await
    }

    /// Forgets those that have not been used since `since_ms`. Sandboxes make many.
    pub fn drop_idle(&self, since_ms: u64) {
        lock(&self.by_address)
            .retain(|_, (lane, used_ms)| *used_ms >= since_ms || Arc::strong_count(lane) > 1);
    }

    fn find(&self, address: String) -> Arc<LaneServer> {
        let now_ms = self.runtime.now_ms();
        let mut by_address = lock(&self.by_address);
        let (lane, used_ms) = by_address.entry(address).or_default();
        *used_ms = now_ms;
        lane.clone()
    }
}
