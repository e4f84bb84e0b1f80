//! The clock, timers, randomness and background tasks, injected so that one client runs under
//! tokio, in a Worker, in a browser and in a seeded simulation.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::future::{Either, select};

use crate::platform::{BoxFuture, MaybeSend, MaybeSync};

#[cfg_attr(target_arch = "wasm32", path = "js.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "tokio.rs")]
mod system;

/// What the client needs from its surroundings.
pub trait Runtime: MaybeSend + MaybeSync {
    /// Milliseconds since the Unix epoch. Never goes back, and counts time spent suspended.
    fn now_ms(&self) -> u64;

    /// Ends after about `ms` milliseconds. Dropping the future clears its timer.
    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()>;

    /// Random bits. Owner ids are made of them, so outside simulations they must not repeat.
    fn random(&self) -> u64;

    /// Runs a task in the background: a renewal, or the clean-up after a dropped future.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Whether tasks and connections belong to one request and may vanish with it, as in a
    /// Cloudflare Worker. Callers then share no connection and never count on each other.
    fn is_request_scoped(&self) -> bool {
        false
    }
}

/// The runtime of this target: tokio natively, the JavaScript host on wasm32.
pub fn system() -> Arc<dyn Runtime> {
    Arc::new(system::System)
}

impl dyn Runtime + '_ {
    /// The future's output, or `None` if `ms` milliseconds pass first.
    pub async fn timeout<T>(&self, ms: u64, future: impl Future<Output = T>) -> Option<T> {
        // The timer is made only if the future is not ready at once.
        first(async { Some(future.await) }, async {
            self.sleep(ms).await;
            None
        })
        .await
    }

    /// A random number from `low` to `high`, both included.
    pub fn between(&self, low: u64, high: u64) -> u64 {
        low + self.random() % high.saturating_sub(low).saturating_add(1)
    }

    /// 96 random bits, in hexadecimal.
    pub fn unique_id(&self) -> String {
        format!("{:016x}{:08x}", self.random(), self.random() >> 32)
    }
}

/// The output of whichever future ends first. Ties go to `preferred`, which keeps runs repeatable.
pub async fn first<T>(preferred: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    let (Either::Left((output, _)) | Either::Right((output, _))) =
        select(pin!(preferred), pin!(other)).await;
    output
}

/// A clock that advances by the larger of monotonic and wall-clock time: the first stops while
/// the machine sleeps, and the second can be set back.
struct SteadyClock {
    /// The most that the wall clock has been seen ahead of the monotonic one.
    offset_ms: AtomicU64,
}

static CLOCK: SteadyClock = SteadyClock {
    offset_ms: AtomicU64::new(0),
};

impl SteadyClock {
    fn read(&self, wall_ms: u64, monotonic_ms: u64) -> u64 {
        let offset_ms = wall_ms.saturating_sub(monotonic_ms);
        monotonic_ms + self.offset_ms.fetch_max(offset_ms, Relaxed).max(offset_ms)
    }
}

fn system_random() -> u64 {
    getrandom::u64().expect("the host provides randomness")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_counts_a_suspension_and_ignores_a_step_back() {
        let clock = SteadyClock {
            offset_ms: 0.into(),
        };
        assert_eq!(clock.read(5_000, 0), 5_000);
        assert_eq!(clock.read(65_010, 10), 65_010);
        assert_eq!(clock.read(1_000, 30), 65_030);
    }
}
