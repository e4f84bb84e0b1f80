//! Real time, bent for one client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};

enum Bent {
    Ahead(u64),
    StoppedAt(Arc<AtomicU64>),
    SleepingFrom(u64),
    Counting(Arc<()>),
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
    without_timers_from(200)
}

pub fn without_timers_from(ms: u64) -> Arc<dyn Runtime> {
    Arc::new(Bent::SleepingFrom(ms))
}

/// A runtime, and the number of its background tasks that have not ended.
pub fn counting_tasks() -> (Arc<dyn Runtime>, impl Fn() -> usize + Send + Sync) {
    let tasks = Arc::new(());
    let runtime = Arc::new(Bent::Counting(tasks.clone()));
    (runtime, move || Arc::strong_count(&tasks) - 2)
}

impl Runtime for Bent {
    fn now_ms(&self) -> u64 {
        match self {
            Self::Ahead(ms) => runtime::system().now_ms() + ms,
            Self::StoppedAt(ms) => ms.load(Relaxed),
            _ => runtime::system().now_ms(),
        }
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        match self {
            Self::SleepingFrom(from_ms) if ms >= *from_ms => Box::pin(std::future::pending()),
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
        let counted = match self {
            Self::Counting(tasks) => Some(tasks.clone()),
            _ => None,
        };
        runtime::system().spawn(Box::pin(async {
            task.await;
            drop(counted);
        }));
    }
}
