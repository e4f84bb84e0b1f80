//! The clock, timers, randomness and background tasks, injected so that one client runs under
//! tokio, in a Worker, in a browser and in a seeded simulation.

use std::sync::Arc;

#[cfg(target_arch = "wasm32")]
pub(crate) use self::callback::CallbackId;
#[cfg(target_arch = "wasm32")]
pub use self::callback::{Callback, settled};
pub use self::race::first;
#[cfg(target_arch = "wasm32")]
pub(crate) use self::system::is_request_scoped;
use crate::platform::{BoxFuture, MaybeSend, MaybeSync};

#[cfg(target_arch = "wasm32")]
mod callback;
mod clock;
mod race;
#[cfg_attr(target_arch = "wasm32", path = "js.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "tokio.rs")]
mod system;

/// What the client needs from its surroundings.
pub trait Runtime: MaybeSend + MaybeSync {
    /// Milliseconds since the Unix epoch. Never goes back, and counts time spent suspended.
    fn now_ms(&self) -> u64;

    /// How far `now_ms` is ahead of the wall clock, because that was set back. Take it off a
    /// reading that another process will compare with its own.
    fn ahead_ms(&self) -> u64 {
        0
    }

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
    /// A random number from `low` to `high`, both included.
    pub fn between(&self, low: u64, high: u64) -> u64 {
        low + self.random() % high.saturating_sub(low).saturating_add(1)
    }

    /// 96 random bits, in hexadecimal.
    pub fn unique_id(&self) -> String {
        format!("{:016x}{:08x}", self.random(), self.random() >> 32)
    }
}
