//! The system's runtime, with its background tasks started some other way.

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};

type Task = BoxFuture<'static, ()>;

pub fn with(spawn: impl Fn(Task) + Send + Sync + 'static) -> Arc<dyn Runtime> {
    let system = runtime::system();
    Arc::new(Spawning { system, spawn })
}

struct Spawning<F> {
    system: Arc<dyn Runtime>,
    spawn: F,
}

impl<F: Fn(Task) + Send + Sync> Runtime for Spawning<F> {
    fn now_ms(&self) -> u64 {
        self.system.now_ms()
    }

    fn ahead_ms(&self) -> u64 {
        self.system.ahead_ms()
    }

    fn sleep(&self, ms: u64) -> Task {
        self.system.sleep(ms)
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn spawn(&self, task: Task) {
        (self.spawn)(task);
    }
}
