//! Fencepost's HTTP API. It parses, lets callers in, calls the service and maps its errors.
//!
//! A [`Host`] supplies the databases, lanes and locks, and hands each request to [`Api::serve`].
//!
//! Each module below uses only those above it.

mod host;
mod vars;

mod http;

mod deployment;

mod route;

mod lab;
mod reference;
mod routes;

mod app;
mod sweep;

mod serve;

pub use host::{Connection, Host, Lanes, LockQueues, Peer};
pub use http::{SMALL_BYTES, SMALL_REPLY_BYTES, Served, problem, target};
pub use routes::locks::LockStatus;
pub use serve::{Api, is_loopback_name};
pub use vars::{Vars, misconfigured, missing};
