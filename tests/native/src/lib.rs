//! Real servers, and faults between them, for the tests that cross crates.
//!
//! The servers come from `PATH`, where `scripts/test` puts them. Each listens on a free loopback
//! port and ends with the test process, however that ends.

mod background;
mod databases;
pub mod locks;
mod process;
mod proxy;
mod redis;
mod script;
mod sql_over_http;

use std::time::{Duration, Instant};

pub use databases::Database;
pub use proxy::{Fault, Gate, Proxy, Seen};
pub use redis::{RedisServer, TOKEN, http_client};
pub use script::{Script, from_root};
pub use sql_over_http::SqlOverHttp;

/// Waits for a condition.
///
/// # Panics
/// After a minute, naming `what` it waited for.
pub async fn until(what: &str, mut is_met: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_met().await {
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
