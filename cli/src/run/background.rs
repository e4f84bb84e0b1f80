//! The lock client's background tasks. A wait that is cut short leaves the queue in one, so the
//! process must outlast them, or the lock would be handed to a waiter that has gone.

use std::sync::Arc;
use std::time::Duration;

use fencepost::Runtime;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::spawning;

const LONGEST_FINISH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Background {
    tasks: TaskTracker,
}

impl Background {
    pub fn runtime(&self) -> Arc<dyn Runtime> {
        let tasks = self.tasks.clone();
        spawning::with(move |task| drop(tasks.spawn(task)))
    }

    pub async fn finish(&self) {
        self.tasks.close();
        let _ = timeout(LONGEST_FINISH, self.tasks.wait()).await;
    }
}
