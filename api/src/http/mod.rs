//! HTTP with no route in it: bodies in, replies out, and the room that both take.

mod admission;
pub mod cors;
pub mod parse;
mod problem;
mod reply;
pub mod upload;

pub use admission::{Admission, Pool, SMALL_BYTES, SMALL_REPLY_BYTES};
pub use parse::target;
pub use problem::{PROBLEM_JSON, problem};
pub use reply::{Content, JSON, LoggedWrite, Reply, Served, to_json};

/// Lets axum hold a value that is not `Send`, on the one thread that wasm32 has.
#[cfg(target_arch = "wasm32")]
pub use send_wrapper::SendWrapper as Sendable;

#[cfg(not(target_arch = "wasm32"))]
pub type Sendable<T> = Box<T>;
