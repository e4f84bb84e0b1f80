#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod bell;
mod client;
mod error;
pub mod http;
pub mod limits;
mod mail;
pub mod platform;
pub mod queue;
pub mod redis;
pub mod runtime;
pub mod sql;
pub mod store;

pub use bell::Bell;
pub use client::{Guard, Lease, LocalRequest, Locks, Mode, Names, Options};
pub use error::{Error, ErrorKind, Result};
pub use runtime::Runtime;

/// Whole milliseconds, rounded up.
fn millis(duration: std::time::Duration) -> u64 {
    let ms = duration.as_nanos().div_ceil(1_000_000);
    ms.try_into().unwrap_or(u64::MAX)
}
