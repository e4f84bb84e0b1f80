//! HTTP as plain data: what comes in, what goes out, and the conversions to the host's objects.

pub mod cors;
mod incoming;
mod lines;
pub mod parse;
mod problem;
mod reply;

pub use incoming::{Incoming, Source, read_body};
pub use lines::{LineWriter, lines};
pub use problem::{PROBLEM_JSON, Problem};
pub use reply::{Body, JSON, Reply, to_json};
