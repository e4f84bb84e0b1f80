use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::Runtime;
use super::clock::CLOCK;
use crate::platform::BoxFuture;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct System;

impl Runtime for System {
    fn now_ms(&self) -> u64 {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        CLOCK.read(
            wall.as_millis() as u64,
            STARTED.elapsed().as_millis() as u64,
        )
    }

    fn ahead_ms(&self) -> u64 {
        CLOCK.ahead_ms()
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(Duration::from_millis(ms)))
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the host provides randomness")
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        // A guard may be dropped after its runtime has gone. The lease then runs out by itself.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(task);
        }
    }
}
