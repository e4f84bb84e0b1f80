//! What the manual's Rust takes for granted. A snippet's own imports come before these.

pub use std::time::Duration;

pub use fencepost::{Locks, Options, redis::Redis, store::Fair};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

pub const invoice: u32 = 42;

pub async fn pay(_invoice: u32, _fence: Option<u64>) -> std::io::Result<()> {
    Ok(())
}
