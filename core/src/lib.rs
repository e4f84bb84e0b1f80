#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod bid;
mod client;
mod error;
mod fencing;
#[doc(hidden)]
pub mod http;
mod json;
#[doc(hidden)]
pub mod limits;
mod mode;
mod notify;
#[doc(hidden)]
pub mod platform;
#[doc(hidden)]
pub mod queue;
pub mod redis;
#[doc(hidden)]
pub mod runtime;
mod sorted_map;
pub mod sql;
mod status;
pub mod store;
#[cfg(all(feature = "tls", not(target_arch = "wasm32")))]
#[cfg(any(feature = "redis", feature = "postgres", feature = "mysql"))]
mod tls;

pub use client::{Batch, Guard, Lease, LocalRequest, Locks, Names, Options};
pub use error::{Error, ErrorKind, Result};
pub use fencing::{Fencing, Query};
pub use mode::Mode;
#[doc(hidden)]
pub use notify::Notify;
#[doc(hidden)]
pub use runtime::Runtime;

/// For fields that are left out of JSON unless they are set.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whole milliseconds, rounded up.
fn millis(duration: std::time::Duration) -> u64 {
    let fraction_ms = duration.subsec_nanos().div_ceil(1_000_000);
    (duration.as_secs().saturating_mul(1000)).saturating_add(fraction_ms.into())
}
