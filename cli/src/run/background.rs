//! The lock client's background tasks. A wait that is cut short leaves the queue in one, so the
//! process must outlast them, or the lock would be handed to a waiter that has gone.

use std::sync::Arc;
use std::time::Duration;

use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

const LONGEST_FINISH: Duration = Duration::from_secs(2);

pub struct Background {
    system: Arc<dyn Runtime>,
    tasks: TaskTracker,
}

impl Background {
    pub fn new() -> Self {
        Self {
            system: runtime::system(),
            tasks: TaskTracker::new(),
        }
    }

    pub async fn finish(&self) {
        self.tasks.close();
        let _ = timeout(LONGEST_FINISH, self.tasks.wait()).await;
    }
}

impl Runtime for Background {
    fn now_ms(&self) -> u64 {
        self.system.now_ms()
    }

    fn ahead_ms(&self) -> u64 {
        self.system.ahead_ms()
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        self.system.sleep(ms)
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.tasks.spawn(task);
    }
}
