//! Stock, reservations and orders as pure decisions, and the strategies that run them.
//!
//! Every write goes one way:
//!
//! ```text
//! command -> its keys -> exclude or gather -> load -> decide -> guarded commit -> release
//! ```
//!
//! A workload supplies the keys, the load and the decision. A [`Strategy`] keeps other writers away,
//! or gathers writes into batches. That gives order and speed, and the commit gives safety: it fails
//! whole if a version that it read has moved. The clock, randomness, the database and the lock
//! stores are all injected through [`Service`].
//!
//! Each module below uses only those above it.

pub mod limits;

mod value;

mod observer;
mod settings;

mod sql;

mod workload;

mod pipeline;

mod health;
mod lock_home;
mod strategy;
pub mod sweep;

mod lane;

mod lab;

mod service;

mod read;

pub use lab::{NewSandbox, Observation, Sandbox, SandboxCaps, SandboxToken, Sandboxes};
pub use lab::{Span, Trace, Traced};
pub use lock_home::LockHome;
pub use observer::{Step, Subject};
pub use read::{After, Event, EventQuery, Events};
pub use read::{AuditQuery, Discrepancy, DiscrepancyKind, Figure, MovementQuery, SkuMovement};
pub use service::{Backends, LaneReply, LaneRequest, LaneServer, SendError, Service};
pub use settings::{DatabaseKind, Needs, Settings, Strategy, Tenant};
pub use sql::Database;
pub use strategy::{LockStore, Stores};
pub use value::{Code, Cursor, DatabaseError, Error, Limit, Page, PageQuery, Result, Status};
pub use value::{Count, Decimal, Id, Metadata, Quantity, Ticket, Time, Ttl, Whole};
pub use value::{Delta, Prefix, Shortage};
pub use value::{bearer_token, bounded_list, idempotency_key, optional, read_json};
pub use workload::orders::api::*;
pub use workload::reservations::api::*;
pub use workload::stock::api::*;
pub use workload::{Answer, Command};
