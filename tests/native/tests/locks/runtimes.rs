//! Real time, bent for one client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};

enum Bent {
    Ahead(u64),
    StoppedAt(Arc<AtomicU64>),
    Sleeping,
}

pub fn an_hour_ahead() -> Arc<dyn Runtime> {
    Arc::new(Bent::Ahead(3_600_000))
}

/// The client never notices that its lease has run out, so only the store can tell it. The clock
/// moves only by the client's own pauses, which would otherwise never end.
pub fn stopped_clock() -> Arc<dyn Runtime> {
    let now_ms = AtomicU64::new(runtime::system().now_ms());
    Arc::new(Bent::StoppedAt(now_ms.into()))
}

/// Timers of 200 ms and more never fire, so a waiter that expects a push never polls.
pub fn never_polling() -> Arc<dyn Runtime> {
    Arc::new(Bent::Sleeping)
}

impl Runtime for Bent {
    fn now_ms(&self) -> u64 {
        match self {
            Self::Ahead(ms) => runtime::system().now_ms() + ms,
            Self::StoppedAt(ms) => ms.load(Relaxed),
            Self::Sleeping => runtime::system().now_ms(),
        }
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        match self {
            Self::Sleeping if ms >= 200 => Box::pin(std::future::pending()),
            Self::StoppedAt(now_ms) => {
                let (now_ms, pause) = (now_ms.clone(), runtime::system().sleep(ms));
                Box::pin(async move {
                    pause.await;
                    now_ms.fetch_add(ms, Relaxed);
                })
            }
            _ => runtime::system().sleep(ms),
        }
    }

    fn random(&self) -> u64 {
        runtime::system().random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        runtime::system().spawn(task);
    }
}
